"""The accuracy suite: the errors of the models that the searches select."""

from harness.tables import Table
from harness.targets import Target

MEAN_ROW = "Geometric mean"
IMAGE_ACCURACY_MARGIN = 0.5  # percentage points within which two image searches tie


def _define_lightgbm_table(variant: str, max_ratio: float | None) -> Table:
    targets = ()
    if max_ratio:
        targets = (Target("the mean ratio", "ratio", "at most", max_ratio, MEAN_ROW, 0.015),)
    return Table(
        f"lightgbm_{variant.replace('-', '_')}",
        f"python benchmarks/against_lightgbm.py DATA --variant {variant}",
        "Data, step",
        {
            "LightGBM": "{lightgbm_error:.3f}",
            "Values": "{lightgbm_size:,.0f}",
            "LightGBM seconds": "{lightgbm_seconds:.1f}",
            "Eciton": "{eciton_error:.3f}",
            "Weights": "{eciton_size:,.0f}",
            "Eciton seconds": "{eciton_seconds:.1f}",
            "Ratio": "{ratio:.3f}",
        },
        targets,
    )


LIGHTGBM = {
    variant: _define_lightgbm_table(variant, max_ratio)
    for variant, max_ratio in {
        "default": 0.97,
        "10s": 1.02,
        "300-weights": 0.97,
        "random": None,
    }.items()
}
HARD_SERIES = Table(
    "hard_series",
    "python benchmarks/hard_series.py --budget 3s",
    "Series (rows, horizon)",
    {
        "Ratio to the last value": "{last_value_ratio:.3f}",
        "Ratio to the best baseline": "{best_baseline_ratio:.3f}",
        "Selected models": "{origins}",
    },
    (
        Target(
            "a random walk's largest ratio to the last value",
            "last_value_ratio",
            "at most",
            1.01,
            "A random walk*",
            0.01,
        ),
        Target("the largest ratio to the best baseline", "best_baseline_ratio", "at most", 1.25),
    ),
)
AIRLINE = Table(
    "airline",
    "eciton forecast airline-passengers.csv --target Passengers --horizon 12",
    "Model",
    {"Test MSE": "{mse:,.0f}"},
)
INTERVAL_COVERAGE = Table(
    "interval_coverage",
    "python benchmarks/interval_coverage.py DATA",
    "Data",
    {"Step 1": "{first_step:.1%}", "Step 8": "{last_step:.1%}"},
)
PLANTED_INPUTS = Table(
    "planted_inputs",
    "pytest -s tests/recurrent/strategies/test_planted.py",
    "Strategy",
    {
        "Seeds in which the two inputs have the most pheromone": "{seed_count}",
        "Test loss": "{test_loss:.4f}",
        "One-sided p against `random`": "{p_value:g}",
    },
)
STRATEGY_COMPARISON = {
    name: Table(
        f"strategies_{name}",
        f"python benchmarks/strategy_comparison.py DATA OUTPUT_DIRECTORY --variant {name}",
        "Strategy",
        {
            "Validation": "{validation:.3f}",
            "Test": "{test:.3f}",
            "Spread": "{test_std:.3f}",
            "p": "{p_value:.3f}",
            "Weights": "{weights:,.0f}",
            "ms per candidate": "{milliseconds:.1f}",
        },
    )
    for name in ("coal", "wind")
}
IMAGE_CLASSIFIERS = Table(
    "image_classifiers",
    """\
eciton classify digits --budget 180s --out runs/digits
eciton classify fashion-train.npz --test fashion-test.npz --budget 20m --out runs/fashion
eciton classify vehicles-train.npz --test vehicles-test.npz --recipe grey --epochs 1.5 \\
    --evaluations 24 --set final_epochs=20 --workers 1 --out runs/vehicles
eciton train runs/fashion cifar100-subset-train.npz --test cifar100-subset-test.npz \\
    --cells 2 --filters 16 --epochs 20 --out runs/cifar100
python benchmarks/random_design.py runs/fashion --at-least 0.9""",
    "Data",
    {
        "Candidates": "{candidate_count}",
        "Network": "{network}",
        "Weights": "{weights:,}",
        "Minutes": "{minutes:g}",
        "Test accuracy": "{accuracy:g}% of {test_image_count:,}",
        "A random design": "{random_accuracy:g}%, {random_weights:,} weights",
    },
    (
        Target("the accuracy on digits, in percent,", "accuracy", "at least", 97, "Digits"),
        Target("the accuracy on Fashion-MNIST", "accuracy", "at least", 90, "Fashion-MNIST"),
        Target("the accuracy on the two vehicles", "accuracy", "at least", 95, "Grey airplane*"),
    ),
)
IMAGE_RANKING = Table(
    "image_ranking",
    "python benchmarks/image_ranking.py IMAGES",
    "Estimator",
    {"Spearman's correlation": "{correlation:.2f}"},
)
IMAGE_SEARCH = Table(
    "image_search",
    "python benchmarks/image_search.py IMAGES OUTPUT_DIRECTORY",
    "Search",
    {
        "Training steps": "{steps:,.0f}",
        "Weights": "{weights:,.0f}",
        "Test accuracy by seed": "{seed_accuracies}",
        "Mean": "{accuracy:.1f}",
    },
    (
        Target(
            f"`auto`'s accuracy, against `ga`'s minus {IMAGE_ACCURACY_MARGIN},",
            "accuracy",
            "at least",
            lambda rows: rows["ga"]["accuracy"] - IMAGE_ACCURACY_MARGIN,
            "auto-fifth",
            0.005,
        ),
        Target(
            "`auto`'s step count, against a fifth of `ga`'s,",
            "steps",
            "at most",
            lambda rows: rows["ga"]["steps"] / 5,
            "auto-fifth",
            0,
        ),
    ),
)
NAS_BENCH = Table(
    "nas_bench",
    "python benchmarks/nas_bench.py TABLE",
    "Strategy, evaluations",
    {
        "CIFAR-10": "{cifar10:.2f}",
        "CIFAR-100": "{cifar100:.2f}",
        "ImageNet16": "{imagenet16:.2f}",
        "Mean": "{regret:.2f} ± {standard_error:.2f}",
    },
    (
        Target(
            "`auto`'s regret at 50, against the better of TPE and aging evolution at 100,",
            "regret",
            "at most",
            lambda rows: min(rows[f"{name}, 100"]["regret"] for name in ("tpe", "aging-evolution")),
            "auto, 50",
        ),
    ),
)

TABLES = (
    *LIGHTGBM.values(),
    HARD_SERIES,
    AIRLINE,
    INTERVAL_COVERAGE,
    PLANTED_INPUTS,
    *STRATEGY_COMPARISON.values(),
    IMAGE_CLASSIFIERS,
    IMAGE_RANKING,
    IMAGE_SEARCH,
    NAS_BENCH,
)
