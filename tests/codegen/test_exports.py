"""Every export gives the forecasts and intervals of `predict --every-row`."""

import ast
import builtins
import math
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import eciton
from eciton.api.exporting import export_forecaster
from eciton.codegen.runtime import shell
from eciton.codegen.targets.inlining import inline_modules
from eciton.codegen.targets.python import render_definitions
from eciton.errors import InputError
from eciton.recurrent.cells import CELLS, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome
from tests.codegen.plants import (
    COLUMN_NAMES,
    TIME_FORMATTERS,
    Case,
    build_all_cells_genome,
    create_untrained_case,
    write_plant_csv,
)
from tests.codegen.runners import RUNNERS, CModel, OnnxModel, iterate_numeric_series, run_compiler

STORED_DIRECTORY = Path(__file__).parents[1] / "stored/format-1"
SPECIAL_NAMES = ['a"; */ x /* \\', "=b??/", "{0} '''\"\"\" %s", "温度\\N", "é-x", "è-x"]
SPECIAL_LABELS = '*/ "x" \\ ??/ y', "<b>&amp;\\", "two\nlines", "üf"


def build_one_edge_genome(shape):
    return Genome.from_arrays(
        shape, [0], np.ones((1, MAX_CELL_PARAMETERS)), [1], [shape.input_count], [0], [0.5]
    )


FULL_OPTIONS = {
    "target": ["heat", "level"],
    "horizon": 5,
    "known": ["price", "shift"],
    "season": 12,
    "bounds": {"heat": (4.2, 5.9)},
    "quantiles": [0.02, 0.5, 0.8],
}
SMALL_OPTIONS = {
    "target": "heat",
    "known": ["price"],
    "season": 3,
    "build_genome": partial(build_all_cells_genome, copies=1),
}
CASES = {
    "everything": ({"time_format": "offsets"}, FULL_OPTIONS),
    "different scales": (
        {"time_format": "offsets", "scales": (1, 300)},
        FULL_OPTIONS | {"season": 4},
    ),
    "symmetric intervals": (
        {"time_format": "offsets", "scales": (1, 300)},
        FULL_OPTIONS | {"is_calibrated": False},
    ),
    "few inputs": (
        {"time_format": "offsets"},
        FULL_OPTIONS | {"build_genome": partial(build_all_cells_genome, input_nodes=[4, 9, 11])},
    ),
    "one edge": ({"time_format": None}, {"target": "heat", "build_genome": build_one_edge_genome}),
    "one quantile": (
        {"time_format": None},
        {"target": "heat", "quantiles": [0.9], "build_genome": build_one_edge_genome},
    ),
    "no edge": (
        {"time_format": None},
        {"target": "heat", "horizon": 2, "build_genome": Genome.from_linear_model},
    ),
    "no time index": ({"time_format": None}, SMALL_OPTIONS),
    **{
        name: ({"time_format": name}, SMALL_OPTIONS)
        for name in TIME_FORMATTERS
        if name != "offsets"
    },
    "special characters": (
        {"time_format": "offsets", "names": SPECIAL_NAMES, "labels": SPECIAL_LABELS},
        SMALL_OPTIONS | {"target": SPECIAL_NAMES[:2], "known": SPECIAL_NAMES[3::2]},
    ),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plants")
    generated = {
        name: create_untrained_case(
            write_plant_csv(directory / f"{name}.csv", **data_options), **options
        )
        for name, (data_options, options) in CASES.items()
    }
    return generated | {
        "stored": Case(
            eciton.load(STORED_DIRECTORY / "run").run_.model, STORED_DIRECTORY / "data.csv"
        )
    }


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("name", [*CASES, "stored"])
def test_export_forecasts_match_predict(cases, name, run, tmp_path):
    cases[name].assert_matched_by(list(run(cases[name], tmp_path)))


@pytest.mark.slow
def test_cases_cover_every_feature(cases):
    model = cases["everything"].model
    assert model.genome.live_nodes.all()
    assert set(model.genome.cells) == set(range(len(CELLS)))
    assert model.genome.second_port.any()
    kinds = {feature.kind for feature in model.used_features}
    assert kinds == {"measurement", "category", "season", "profile", "calendar"}
    assert cases["one edge"].model.encoding.constant_run_limits["heat"] < 20
    assert {"lead", "unrest", "plain change"} <= set(model.encoding.input_roles)
    assert any(getattr(feature, "sentinel_values", ()) for feature in model.used_features)
    assert cases["different scales"].model.encoding.get_target_feature("heat").initial_scale
    units = [cases[name].model.read_options.step.unit for name in ("months", "weekdays", "numbers")]
    assert units == ["month", "weekday", "unit"]


def read_generated_names(model, format, directory):
    """Return the variables and tables that an export generates, once for feature definition."""
    if format == "python":
        tree = ast.parse(render_definitions(model))
        targets = [node.targets[0] for node in ast.walk(tree) if isinstance(node, ast.Assign)]
        nodes = [node for target in targets for node in getattr(target, "elts", [target])]
        return [node.id for node in nodes if isinstance(node, ast.Name)]
    header, source = (path.read_text() for path in export_forecaster(model, "c", directory))
    members = re.findall(r"^    (?:float|double) (\w+)\[\d+\];", header, re.MULTILINE)
    tables = re.findall(r"^static const \w+ (\w+)\[", source, re.MULTILINE)
    return members + tables + re.findall(r"\*const (\w+) = ", source)


@pytest.mark.parametrize("format", ["c", "python"])
def test_generated_names_describe_roles(cases, format, tmp_path):
    names = read_generated_names(cases["everything"].model, format, tmp_path)
    assert len(names) == len(set(names))
    expected = {"last_values", "input_centers", "output_scales", "lstm_hidden_state"}
    assert expected <= set(names)
    assert [name for name in names if re.search(r"[a-z]\d|_constant(_\d+)?$", name)] == []


@pytest.mark.slow
@pytest.mark.parametrize("format", ["c", "python"])
def test_generated_names_are_independent_of_column_names(format, tmp_path):
    generated_names = []
    for prefix in ("first", "second"):
        columns = [f"{prefix} {name}" for name in COLUMN_NAMES]
        path = write_plant_csv(tmp_path / f"{prefix}.csv", "offsets", names=columns)
        options = SMALL_OPTIONS | {"target": columns[0], "known": [columns[3]]}
        model = create_untrained_case(path, **options).model
        generated_names.append(read_generated_names(model, format, tmp_path / prefix))
    assert "last_values" in generated_names[0]
    assert generated_names[0] == generated_names[1]


def test_generated_python_names_shadow_no_runtime_name(cases, tmp_path):
    runtime = {"__name__": __name__}
    exec(inline_modules(shell), runtime)
    for case in cases.values():
        names = set(read_generated_names(case.model, "python", tmp_path))
        assert names & {*runtime, *dir(builtins), "state", "values", "ahead", "time"} == set()


@pytest.mark.slow
def test_step_invalid_time_leaves_state_unchanged(cases, tmp_path):
    case = cases["months"]
    c_model, onnx_model = CModel(case.model, tmp_path), OnnxModel(case.model, tmp_path)
    time, *row = next(iterate_numeric_series(case, c_model.encode_label))[5]
    c_model.library.model_init(c_model.state)
    c_model.step(time, *row)
    c_state, (_, state, _) = (
        c_model.state.raw,
        onnx_model.step(onnx_model.initial_state, time, *row),
    )
    for invalid_time in (time, time - 1, math.nan, math.inf):
        assert c_model.step(invalid_time, *row)[0] == 1
        assert c_model.state.raw == c_state
        accepted, next_state, results = onnx_model.step(state, invalid_time, *row)
        assert not accepted
        assert np.isnan(results).all()
        np.testing.assert_array_equal(next_state, state)


@pytest.mark.slow
def test_c_export_prefixed_models_link_into_cpp_program(cases, tmp_path):
    program = ""
    for prefix, name in (("a", "special characters"), ("b", "one edge")):
        header, source = export_forecaster(cases[name].model, "c", tmp_path / prefix)
        flags = "-std=c99", "-O2", f"-DMODEL_PREFIX={prefix}_"
        run_compiler("gcc", *flags, "-c", source, "-o", tmp_path / f"{prefix}.o")
        program += f'#define MODEL_PREFIX {prefix}_\n#include "{header}"\n#undef MODEL_PREFIX\n'
    (tmp_path / "main.cpp").write_text(
        program + 'extern "C" int puts(const char *);\n'
        "int main() { a_state a; b_state b; a_init(&a); b_init(&b);\n"
        "for (int i = 0; i < a_inputs; i++) puts(a_input_names[i]); }\n"
    )
    run_compiler("g++", tmp_path / "main.cpp", *tmp_path.glob("*.o"), "-o", tmp_path / "main")
    assert subprocess.check_output(tmp_path / "main").decode().splitlines() == SPECIAL_NAMES


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_dot_export_special_characters_render_unchanged(cases, tmp_path):
    model = cases["special characters"].model
    (path,) = export_forecaster(model, "dot", tmp_path)
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Kfdp", "-Tsvg", path]))
    names = {name.replace("\n", " ") for name in model.encoding.input_names}
    assert names | {cell.name for cell in CELLS} | {"2.75"} <= set(svg.itertext())


def test_export_resampled_model_documents_resampling(cases, tmp_path):
    model = create_untrained_case(cases["everything"].path, **SMALL_OPTIONS, resample="2h").model
    for format in ("c", "python", "onnx"):
        assert b"resampled" in export_forecaster(model, format, tmp_path)[0].read_bytes()


def test_export_invalid_request_raises_input_error(tmp_path):
    forecaster = eciton.load(STORED_DIRECTORY / "run")
    header, source = forecaster.export("c", tmp_path)
    assert f"trained_weights[{forecaster.summary_['weights']}]" in source.read_text()
    assert forecaster.export("c", tmp_path) == [header, source]
    header.write_text("edited")
    for format, directory, message in (
        ("c", tmp_path, "never overwritten"),
        ("c", header, "is a file"),
        ("dot", header / "below", "is a file"),
        ("torch", tmp_path, "Choose from: c, python"),
    ):
        with pytest.raises(InputError, match=message):
            forecaster.export(format, directory)


def test_exporting_import_loads_no_model_library():
    code = "import sys, eciton.api.exporting; print({'torch', 'numba', 'polars'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_c_export_documented_example_runs(tmp_path):
    root = Path(__file__).parents[2]
    model = create_untrained_case(
        root / "examples/heater.csv", build_one_edge_genome, target="outlet_temp"
    ).model
    _, source = export_forecaster(model, "c", tmp_path)
    documentation = (root / "docs/deployment.md").read_text(encoding="utf-8")
    (tmp_path / "main.c").write_text(documentation.split("```c\n")[1].split("```")[0])
    run_compiler("gcc", "-std=c99", tmp_path / "main.c", source, "-o", tmp_path / "main", "-lm")
    assert subprocess.check_output(tmp_path / "main", input=b"0 55\n60 nan\n").count(b"from") == 2


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
@pytest.mark.parametrize(
    "flags",
    [
        ["-U__DBL_MANT_DIG__", "-D__DBL_MANT_DIG__=24"],
        ["-Ddouble=float"],
        ["-fsingle-precision-constant"],
    ],
)
def test_c_export_32_bit_double_fails_to_compile(tmp_path, flags):
    _, source = eciton.load(STORED_DIRECTORY / "run").export("c", tmp_path)
    command = ["gcc", "-std=c99", "-w", "-fsyntax-only", *flags, source]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode != 0
    assert "must have 64 bits" in process.stderr.replace("_", " ")
