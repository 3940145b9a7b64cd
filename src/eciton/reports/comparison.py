"""Write the tables and the progress plot of a strategy comparison."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.run import ForecastRun
from eciton.forecasting.summary import ForecastSummary
from eciton.runs.directory import RunDirectory
from eciton.utils.arrays import Float64Array
from eciton.utils.atomic_files import open_atomically

# Heading and format of each column.
_COLUMN_FORMATS = {
    "strategy": ("Strategy", "`{}`"),
    "validation": ("Validation", "{:.3f}"),
    "test": ("Test", "{:.3f}"),
    "spread": ("Spread", "{:.3f}"),
    "p": ("p", "{:.3f}"),
    "weights": ("Weights", "{:,.0f}"),
    "candidates": ("Candidates", "{:,.0f}"),
    "ms_per_candidate": ("ms/candidate", "{:.1f}"),
    "seconds": ("Seconds", "{:.1f}"),
}


def write_comparison_report(
    runs: dict[str, list[ForecastRun]],
    against: str,
    dataset: PreparedDataset,
    directory: RunDirectory,
) -> pl.DataFrame:
    """Write the files for `runs`, which maps each variant's label to its runs; return the table.

    `against` is the label of the rank test's reference strategy.
    """
    records = pl.DataFrame([_build_run_record(label, run) for label in runs for run in runs[label]])
    error_column = pl.col(dataset.reported_role.value)
    reference_errors = records.filter(strategy=against).select(error_column).to_series()
    means = records.group_by("strategy", maintain_order=True).agg(
        pl.exclude("seed").cast(pl.Float64).mean(), spread=error_column.std(), errors=error_column
    )
    p_values = [mannwhitneyu(errors, reference_errors).pvalue for errors in means["errors"]]
    table = (
        means.with_columns(p=pl.Series(p_values))
        .with_columns(pl.when(pl.col("strategy") != against).then("p"))
        .select(*_COLUMN_FORMATS)
    )
    directory.write_file("runs.csv", records.write_csv().rstrip())
    directory.write_file("table.csv", table.write_csv().rstrip())
    directory.write_file("table.md", format_markdown_table(table))
    with open_atomically(directory.path / "progress.png") as file:
        _plot_progress(runs, dataset).savefig(file, format="png", dpi=110)
    return table


def format_markdown_table(table: pl.DataFrame) -> str:
    lines = [[heading for heading, _ in _COLUMN_FORMATS.values()]]
    templates = {key: template for key, (_, template) in _COLUMN_FORMATS.items()}
    lines += [
        ["" if row[key] is None else templates[key].format(row[key]) for key in templates]
        for row in table.iter_rows(named=True)
    ]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    padded = (
        [name.ljust(widths[0]), *map(str.rjust, values, widths[1:], strict=True)]
        for name, *values in lines
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def _build_run_record(label: str, run: ForecastRun) -> dict[str, object]:
    summary = run.summary
    return {
        "strategy": label,
        "seed": run.manifest.options["seed"],
        "validation": _compute_relative_error(summary, "validation"),
        "test": _compute_relative_error(summary, "test"),
        "weights": summary.weights,
        "candidates": summary.evaluations,
        "ms_per_candidate": 1000 * sum(e.seconds for e in run.journal) / summary.evaluations,
        "seconds": summary.seconds,
    }


def _compute_relative_error(summary: ForecastSummary, role: str) -> float | None:
    """Return MSE relative to the last-value baseline, averaged over non-constant targets."""
    if (errors := getattr(summary, role)) is None:
        return None
    baseline_mse = summary.baselines[role]["last_value"].mse
    ratios = [mse / baseline_mse[name] for name, mse in errors.mse.items() if baseline_mse[name]]
    return float(np.mean(ratios)) if ratios else None


def compute_running_best_scores(run: ForecastRun, times: Float64Array) -> Float64Array:
    """Return the best score at each of `times` (elapsed seconds); inf before the first result."""
    journal = run.journal
    scores = [np.inf, *(np.inf if entry.score is None else entry.score for entry in journal)]
    result_counts = np.searchsorted([entry.elapsed for entry in journal], times, side="right")
    return np.minimum.accumulate(scores)[result_counts]


def _plot_progress(runs: dict[str, list[ForecastRun]], dataset: PreparedDataset) -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    baseline_loss = (
        float(np.nanmean(np.square(dataset.validation.targets, dtype=np.float64))) or 1.0
    )
    end_time = max(run.summary.seconds for variant_runs in runs.values() for run in variant_runs)
    times = np.linspace(0, end_time, 300)
    for index, (label, variant_runs) in enumerate(runs.items()):
        curves = [compute_running_best_scores(run, times) for run in variant_runs]
        median = np.median(curves, axis=0) / baseline_loss
        color, dashes = colormaps["tab10"](index % 10), ("-", "--", ":")[index // 10 % 3]
        axes.step(times, median, where="post", label=label, color=color, linestyle=dashes)
    axes.set_xlabel("Seconds")
    axes.set_ylabel("Best validation loss relative to the last-value baseline\n(median over seeds)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    return figure
