"""The results of a forecasting run, and their files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from eciton.errors import InputError
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.designs import ModelDesign
from eciton.forecasting.summary import ForecastSummary
from eciton.recurrent.problem import FittingMethod
from eciton.runs.directory import RunDirectory
from eciton.runs.manifest import Manifest, RunKind
from eciton.runs.migrations import migrate_forecast_summary
from eciton.runs.run import Run
from eciton.search.object_store import Codec
from eciton.timeseries.baselines.graphs import UNFITTED_BASELINES
from eciton.timeseries.baselines.linear import LinearModel
from eciton.timeseries.model import ForecastModel

_LINEAR_BASELINE_FILE, _DESIGNS_FILE = "linear.json", "designs.json"
_DESIGNS_CODEC = Codec[dict[int, ModelDesign]](dict[int, ModelDesign])


def serialize_designs(designs: Mapping[int, ModelDesign]) -> bytes:
    return _DESIGNS_CODEC.encode_value(dict(designs))


@dataclass(frozen=True)
class ForecastRun(Run[ForecastModel]):
    kind = RunKind.FORECAST

    summary: ForecastSummary
    linear_baseline: LinearModel | None  # for scoring new data
    designs_json: bytes | None  # parsed on demand, since only a refit reads it

    @classmethod
    def read_results(cls, directory: RunDirectory, manifest: Manifest, summary_json: bytes) -> Self:
        ForecastOptions.model_validate(manifest.options)
        summary = ForecastSummary.model_validate(migrate_forecast_summary(json.loads(summary_json)))
        models = {}
        for member in summary.front:
            model_json = directory.read_file(f"models/{member.model}.json")
            models[member.model] = ForecastModel.model_validate_json(model_json)
        baseline = None
        if directory.has_file(_LINEAR_BASELINE_FILE):
            baseline = LinearModel.model_validate_json(directory.read_file(_LINEAR_BASELINE_FILE))
        designs = directory.read_file(_DESIGNS_FILE) if directory.has_file(_DESIGNS_FILE) else None
        return cls(manifest, directory.journal_path, models, summary, baseline, designs)

    def get_design(self, model_id: int | None) -> ModelDesign:
        """Return the design of a model. Before format 4, it is a single member."""
        genome, origin = self.get_model(model_id).genome, self.summary.get_model_origin(model_id)
        if self.designs_json is None:
            is_fitted = origin not in UNFITTED_BASELINES
            method: FittingMethod = "backpropagation" if is_fitted else "none"
            return ModelDesign(members=[genome], fitting_method=method)
        try:
            designs = _DESIGNS_CODEC.decode_value(self.designs_json)
            design = designs[self.summary.model if model_id is None else model_id]
            for member in design.members:
                member.validate_graph()
                if (member.inputs, member.outputs) != (genome.inputs, genome.outputs):
                    raise ValueError("a member does not match its model")
        except (ValueError, LookupError) as error:
            message = f"The run's {_DESIGNS_FILE} is corrupt. Restore the run from a copy."
            raise InputError(message) from error
        return design

    def render_files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {}
        for model_id, model in self.models.items():
            files[f"models/{model_id}.json"] = model.model_dump_json()
        if self.linear_baseline:
            files[_LINEAR_BASELINE_FILE] = self.linear_baseline.model_dump_json()
        if self.designs_json:
            files[_DESIGNS_FILE] = self.designs_json
        return files
