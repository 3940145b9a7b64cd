"""Run several strategies on one dataset, over several seeds and with equal budgets."""

import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from eciton.api.forecaster import Forecaster
from eciton.api.frames import TableData, to_source_list
from eciton.errors import InputError
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.run import ForecastRun
from eciton.forecasting.search import prepare_forecast_run
from eciton.recurrent.strategies import get_recurrent_strategy
from eciton.reports.comparison import write_comparison_report
from eciton.runs.directory import RunDirectory
from eciton.runs.driver import RunDriver
from eciton.runs.manifest import FORMAT_VERSION, ComparisonManifest, RunKind
from eciton.runs.migrations import migrate_comparison_options
from eciton.runs.run import PathArgument
from eciton.search.settings import parse_setting_pairs


def compare(
    forecaster: Forecaster,
    data: TableData,
    strategies: Sequence[str],
    out: PathArgument,
    *,
    seeds: int = 5,
    against: str = "random",
    validation: TableData | None = None,
    test: TableData | None = None,
    announce: Callable[[str, int], None] | None = None,
) -> pl.DataFrame:
    """Compare search strategies, and return a frame with one row per strategy variant.

    Args:
        forecaster: Provides the forecasting options, the budget of each run and the first seed.
        data: The data, as for `Forecaster.fit`.
        strategies: Strategy names, each with optional settings, as in
            "ants:jumping=false,elite=20".
        out: The output directory. Runs that it already contains are reused.
        seeds: The number of runs of each variant.
        against: The reference strategy of the rank test.
        validation: Data for model selection, as for `Forecaster.fit`.
        test: Data for the final score only, as for `Forecaster.fit`.
        announce: Called with the variant's label and the seed when a run starts.
    """
    if seeds < 1:
        raise InputError(f"seeds cannot be {seeds}: pass at least 1.")
    if forecaster.cluster is not None:
        raise InputError("A comparison runs on this machine. Remove the cluster.")
    shared = forecaster.parse_options()
    names = [strategies] if isinstance(strategies, str) else strategies
    variants = _build_variant_options(shared, [*names, against])
    sources = map(to_source_list, (data, validation, test))
    dataset = PreparedDataset.from_options(shared, *sources, trends=True)
    directory = _open_or_create_directory(Path(out), dataset, shared)

    runs: dict[str, list[ForecastRun]] = {label: [] for label in variants}
    # Seeds are the outer loop, so that varying machine load affects all strategies equally.
    for seed in range(shared.seed, shared.seed + seeds):
        for label, options in variants.items():
            options = options.model_copy(update={"seed": seed})
            path = directory.path / "runs" / label.replace(":", ",") / f"seed-{seed}"
            if not path.exists():
                if announce:
                    announce(label, seed)
                _run_variant(dataset, options, path)
            runs[label].append(_load_stored_run(path, options))
    return write_comparison_report(runs, _parse_strategy_variant(against)[0], dataset, directory)


def _parse_strategy_variant(variant: str) -> tuple[str, str, dict[str, str]]:
    """Return (label, strategy, settings). A comma separates settings only before a `key=`."""
    name, _, pairs = "".join(variant.split()).partition(":")
    settings = parse_setting_pairs(re.split(r",(?=[\w-]+=)", pairs) if pairs else [])
    return f"{name}:{pairs}" if pairs else name, name, settings


def _build_variant_options(
    shared: ForecastOptions, variants: Sequence[str]
) -> dict[str, ForecastOptions]:
    """Return options by label. A setting in `shared` applies to each strategy that has it."""
    options, unused_keys = {}, set(shared.settings)
    for label, name, overrides in map(_parse_strategy_variant, variants):
        keys = get_recurrent_strategy(name).get_setting_fields()
        inherited = {key: value for key, value in shared.settings.items() if key in keys}
        unused_keys -= set(inherited)
        settings = inherited | overrides
        # A comparison ranks held-out scores, which a refit would not change.
        options[label] = shared.model_copy(
            update={"strategy": name, "settings": settings, "refit": False}
        )
        options[label].resolve_settings()
    if unused_keys:
        raise InputError(
            f"None of the strategies has the setting {min(unused_keys)!r}. "
            "`eciton strategies` lists those that they have."
        )
    return options


def _open_or_create_directory(
    path: Path, dataset: PreparedDataset, shared: ForecastOptions
) -> RunDirectory:
    values = shared.model_dump(mode="json", exclude={"strategy", "seed", "quantiles", "refit"})
    values["data"] = dataset.compute_digest(dataset.training, *dataset.held_out.values())
    directory = RunDirectory(path)
    if not directory.has_manifest:
        manifest = ComparisonManifest(
            format=FORMAT_VERSION, kind=RunKind.COMPARISON, shared_options=values
        )
        with RunDirectory.create_directory(path, manifest):
            return directory
    stored_values = migrate_comparison_options(directory.read_comparison_manifest().shared_options)
    if changed := [key for key in values if stored_values.get(key) != values[key]]:
        raise InputError(
            f"{path} holds a comparison that differs in: {', '.join(changed)}. Repeat its data and "
            "options to resume it, or choose a new directory."
        )
    return directory


def _run_variant(dataset: PreparedDataset, options: ForecastOptions, path: Path) -> None:
    """Create the run at `path` atomically, so that an existing run is always complete."""
    prepare_run = partial(prepare_forecast_run, dataset, with_report=False)
    # One untimed candidate, so that no budget includes compilation or fitting the baselines.
    warm_up = options.model_copy(update={"budget": None, "evaluations": 1})
    RunDriver(time.monotonic()).start_run(partial(prepare_run, warm_up))
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="unfinished-", dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory) / "run"
        run = RunDriver(time.monotonic()).start_run(partial(prepare_run, options), temporary_path)
        if run.summary.interrupted:
            raise KeyboardInterrupt
        temporary_path.rename(path)


def _load_stored_run(path: Path, options: ForecastOptions) -> ForecastRun:
    run = ForecastRun.from_directory(path)
    if run.manifest.options["settings"] != options.dump_settings():
        raise InputError(f"{path} was run with other default settings. Choose a new directory.")
    return run
