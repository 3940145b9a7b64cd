"""The reliability suite: searches that are killed, or that run for a long time."""

from harness.tables import Table
from harness.targets import Target

SOAK = Table(
    "soak",
    "python benchmarks/soak.py",
    "Searches",
    {"Runs": "{run_count}", "Kills": "{kill_count}", "Runs that differ": "{mismatch_count}"},
    (Target("the number of runs that differ", "mismatch_count", "at most", 0, tolerance=0),),
)
LONG_RUN = Table(
    "long_run",
    "python benchmarks/long_run.py",
    "Measure",
    {
        "CPU ms per candidate: early, late": "{early_milliseconds:.0f}, {late_milliseconds:.0f}",
        "Mean weights: early, late": "{early_weights:.0f}, {late_weights:.0f}",
        "Slowdown": "{slowdown:.1f}",
        "Peak memory, MB": "{peak_megabytes:.0f}",
        "Growth of the peak after the first tenth, MB": "{growth_megabytes:.0f}",
        "Run directory, MB": "{directory_megabytes:.0f}",
        "Seconds for `eciton resume --evaluations 1`": "{resume_seconds:.1f}",
    },
    (
        Target("the slowdown", "slowdown", "at most", 1.5),
        Target("the growth of memory, in MB,", "growth_megabytes", "at most", 10),
        Target("the size of the run directory, in MB,", "directory_megabytes", "at most", 100),
        Target("the time to resume, in seconds,", "resume_seconds", "at most", 5),
    ),
    is_transposed=True,
)

TABLES = SOAK, LONG_RUN
