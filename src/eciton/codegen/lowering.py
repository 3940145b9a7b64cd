"""Lowers a forecast model to two routines, which every target renders and calls in the same way.

The absent-rows routine takes the `last_time` and `time`, and counts the rows absent between them;
-1 rejects `time`. For up to MAX_FILLED_GAP_ROWS absent rows, the advance routine runs once each
with every argument NaN. It then runs on the row itself, with `restart` 1 after a longer gap.
"""

import hashlib
from typing import Any

from eciton.codegen import ir
from eciton.codegen.absent_rows import build_absent_rows_routine
from eciton.codegen.forecasts import build_forecasts
from eciton.codegen.inputs import build_inputs
from eciton.codegen.ir import DType, Routine
from eciton.codegen.network import NetworkLowering
from eciton.codegen.readings import ColumnFeature, StepInputs
from eciton.codegen.timestamp_interface import describe_time_index
from eciton.tables.table import normalize_name
from eciton.tables.value_parsing import MISSING_MARKERS
from eciton.timeseries.features.columns import CategoricalFeature
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.timeline import MAX_FILLED_GAP_ROWS


class CompiledModel:
    """The routines of `model`, and the description of their interface."""

    def __init__(self, model: ForecastModel) -> None:
        read_options = model.read_options
        self.model, self.frequency = model, read_options.step
        features_by_name = {
            feature.name: feature
            for feature in model.encoding.columns
            if isinstance(feature, ColumnFeature)
        }
        self.columns = [features_by_name[name] for name in model.required_columns]
        future_columns = model.encoding.get_future_columns(model.genome.live_nodes)
        self.future_covariates = [
            column for column in self.columns if column.name in future_columns
        ]
        # Defaults are excluded, so that a field added later does not invalidate saved states.
        model_json = model.model_dump_json(exclude_defaults=True)
        self.fingerprint = hashlib.sha256(model_json.encode()).hexdigest()[:16]

        # The segment offset is the number of rows since the last restart.
        last_offset = ir.create_state("last_segment_offset", 1, -1.0)
        offset = ir.select_if_equal(ir.create_argument("restart"), 1, 0, last_offset + 1)
        last_offset.next_value = offset.set_name("segment_offset")
        step_inputs = StepInputs(self.columns, self.future_covariates, read_options.missing, offset)
        network = NetworkLowering(model.genome, build_inputs(model, step_inputs, offset), offset)
        outputs = network.outputs.to_dtype(DType.FLOAT64).set_name("network_outputs")
        self.advance_routine = Routine(build_forecasts(model, step_inputs, outputs, offset))
        self.is_resampled = read_options.resample is not None
        self.absent_rows_routine = (
            build_absent_rows_routine(self.frequency, self.is_resampled) if self.frequency else None
        )

    @property
    def interface(self) -> dict[str, Any]:
        """What a caller must know, as JSON data. The keys are also those of the ONNX metadata."""
        read_options, encoding = self.model.read_options, self.model.encoding
        all_formats = read_options.number_formats
        number_formats = {
            name: all_formats[normalize_name(name)].model_dump(mode="json")
            for name in self.model.required_columns
            if all_formats and normalize_name(name) in all_formats
        }
        custom_markers = {marker.strip().lower() for marker in read_options.missing}
        return {
            "fingerprint": self.fingerprint,
            "columns": [column.name for column in self.columns],
            "labels": {
                column.name: list(column.labels)
                for column in self.columns
                if isinstance(column, CategoricalFeature)
            },
            "known": [column.name for column in self.future_covariates],
            "targets": list(encoding.targets),
            "horizon": encoding.horizon,
            "quantiles": list(self.model.quantiles),
            "clock": describe_time_index(read_options),
            "longest_bridge": MAX_FILLED_GAP_ROWS,
            "series": read_options.series if read_options.series_columns else None,
            "missing": sorted(MISSING_MARKERS | custom_markers),
            "decimal": read_options.decimal or ".",
            "number_formats": None if all_formats is None else number_formats,
        }

    @property
    def timing_documentation(self) -> str:
        """A paragraph on timestamps and gaps, for the documentation inside an export."""
        if self.frequency is None:
            return "The model has no time index. Step once for every row, including missing rows."
        if self.frequency.unit == "unit":
            time_unit = "the value of the numeric time index"
        elif self.model.read_options.utc:
            time_unit = "seconds since 1970 in UTC"
        else:
            time_unit = "seconds since 1970 in the training data's local time, read as if UTC"
        text = (
            f"Rows are {self.frequency} apart. A time is {time_unit}. "
            f"Up to {MAX_FILLED_GAP_ROWS} absent rows count as rows of missing values. "
            "A longer gap restarts the network, but keeps the last values."
        )
        if self.is_resampled:
            text += " The training data was resampled: pass each step's mean, already on that grid."
        return text
