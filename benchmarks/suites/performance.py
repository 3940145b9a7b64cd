"""The performance suite: time and memory."""

from harness.tables import Table
from harness.targets import Target

MIN_PROJECTED_WORKERS = 1000
ENTRY_POINTS = {
    "search": "Search",
    "resume": "`resume`",
    "predict": "`predict`",
    "every_row": "`--every-row`",
    "evaluate": "`evaluate`",
    "train": "`train`",
    "export": "`export`",
    "report": "`report`",
    "models": "`models`",
}

KERNEL = Table(
    "kernel",
    "python benchmarks/kernel.py",
    "Trainer",
    {"Weights": "{weights:,}", "Rows": "{row_count:,}", "ns per weight and row": "{ns:.3f}"},
)
KERNEL_RATIOS = Table(
    "kernel_ratios",
    KERNEL.command,
    "Ratio",
    {
        "Speed-up over PyTorch at about 700 weights, at the slowest length": "{speed_up:.1f}",
        "Speed-up over PyTorch at over 5,000 weights": "{large_speed_up:.1f}",
        "Cost at the slowest length over that at the fastest": "{length_ratio:.2f}",
    },
    (
        Target("the speed-up at about 700 weights", "speed_up", "at least", 5),
        Target("the slowest length over the fastest", "length_ratio", "at most", 1.25),
    ),
    is_transposed=True,
)
SEARCH_THROUGHPUT = Table(
    "search_throughput",
    "python benchmarks/search_throughput.py DATA",
    "Measure",
    {
        "ANTS candidates per second, two workers over one (median of three pairs)": "{scaling:.2f}",
        "EXAMM candidates per CPU second (5 epochs, 2,000 candidates)": "{examm_rate:.0f}",
    },
    (
        Target("the speed-up from a second worker", "scaling", "at least", 1.7),
        Target("EXAMM's rate", "examm_rate", "at least", 60),
    ),
    is_transposed=True,
)
SEARCH_OVERHEAD = Table(
    "search_overhead",
    SEARCH_THROUGHPUT.command,
    "Strategy",
    {"CPU time spent proposing and recording": "{overhead:.0%}"},
    (Target("the largest fraction", "overhead", "at most", 0.2),),
)
EXPORTED_C = Table(
    "exported_c",
    "python benchmarks/exported_c.py",
    "Measure",
    {
        "µs per step": "{microseconds:.2f}",
        "Bytes of code": "{code_bytes:,}",
        "Bytes of constants": "{constant_bytes:,}",
        "Bytes of state": "{state_bytes:,}",
        "Bytes of stack, at most": "{stack_bytes:,}",
    },
    (Target("the time per step, in µs,", "microseconds", "at most", 2),),
    is_transposed=True,
)
SCALING = Table(
    "scaling",
    "python benchmarks/scaling.py",
    "Operation",
    {
        "Small file": "{small_seconds:.2f} s, {small_megabytes:,.0f} MB",
        "Large file": "{large_seconds:.2f} s, {large_megabytes:,.0f} MB",
        "Time ratio": "{time_ratio:.1f}",
        "Memory ratio": "{memory_ratio:.1f}",
    },
    (
        Target("Eciton's largest time ratio", "time_ratio", "at most", 12, "* every *"),
        Target("Eciton's largest memory ratio", "memory_ratio", "at most", 12, "* every *"),
    ),
)
ENTRY_POINT_LATENCY = Table(
    "entry_point_latency",
    "python benchmarks/entry_point_latency.py",
    "Data",
    {
        header: f"{{{key}_command:.1f}} / {{{key}_method:.1f}}"
        for key, header in ENTRY_POINTS.items()
    },
    (Target("the number of budget overruns without a warning", "silent_overruns", "at most", 0),),
)
START_UP = Table(
    "start_up",
    "python benchmarks/start_up.py",
    "Operation",
    {
        "`eciton --help`": "{help:.2f}",
        "`predict` on 500 rows": "{predict:.2f}",
        "Compilation, in the first forecast on a machine": "{compilation:.1f}",
    },
    (
        Target("the time of `--help`", "help", "at most", 0.3),
        Target("the time of `predict`", "predict", "at most", 1.5),
        Target("the time of compilation", "compilation", "at most", 15),
    ),
    is_transposed=True,
)
CLUSTER = Table(
    "cluster",
    "python benchmarks/cluster.py DATA",
    "Strategy",
    {
        "Candidates per second: local": "{local_rate:.1f}",
        "Dask": "{dask_rate:.1f}",
        "Ratio": "{rate_ratio:.2f}",
        "Worker utilisation: local, Dask": "{local_utilization:.0%}, {dask_utilization:.0%}",
        "Test MSE: local, Dask": "{local_mse:.4g}, {dask_mse:.4g}",
        "CPU time per result": "{result_milliseconds:.0f} ms",
        "Projected workers": "{projected_workers:,.0f}",
    },
    (
        Target("the smallest ratio", "rate_ratio", "at least", 0.8),
        Target("the smallest projection", "projected_workers", "at least", MIN_PROJECTED_WORKERS),
    ),
)
IMAGE_TRAINING = Table(
    "image_training",
    "python benchmarks/image_training.py",
    "Network",
    {
        "Images per second: PyTorch": "{reference_rate:.0f}",
        "Eciton": "{eciton_rate:.0f}",
        "Ratio": "{ratio:.2f}",
        "Relative output difference": "{output_difference:.1e}",
    },
    (
        Target("the smallest ratio in float32", "ratio", "at least", 2, "*, float32"),
        Target("the largest output difference", "output_difference", "at most", 1e-9),
    ),
)
IMAGE_GPU = Table(
    "image_gpu",
    "python benchmarks/image_gpu.py",
    "Measure",
    {
        "ms per step: PyTorch": "{reference_step_ms:.1f}",
        "ms per step: Eciton, one candidate": "{single_step_ms:.1f}",
        "ms per step: Eciton, concurrent candidates": "{concurrent_step_ms:.1f}",
        "Seconds to set up and score a candidate": "{fixed_seconds:.2f}",
        "Candidates per hour: PyTorch, Eciton": "{reference_rate:.0f}, {eciton_rate:.0f}",
        "Ratio": "{ratio:.1f}",
        "Hours for 1,300 evaluations: PyTorch, Eciton": "{reference_hours:.1f}, {eciton_hours:.1f}",
        "Hours with `auto`'s three rungs": "{halving_hours:.1f}",
    },
    (Target("the ratio of candidates per hour", "ratio", "at least", 4),),
    is_transposed=True,
)

TABLES = (
    KERNEL,
    KERNEL_RATIOS,
    SEARCH_THROUGHPUT,
    SEARCH_OVERHEAD,
    EXPORTED_C,
    SCALING,
    ENTRY_POINT_LATENCY,
    START_UP,
    CLUSTER,
    IMAGE_TRAINING,
    IMAGE_GPU,
)
