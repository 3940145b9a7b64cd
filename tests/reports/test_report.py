import json
import math
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from typer.testing import CliRunner

import eciton
from eciton.api.estimator import render_report
from eciton.cli.main import app
from eciton.convolutional import final_training
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.recipes import TrainingRecipe
from eciton.reports.chart import Mark, build_chart
from eciton.reports.network_drawing import draw_network
from tests.shapes import make_stripe_images

STORED = Path(__file__).parents[1] / "stored"
TARGET, CAUSE, SERIES = '</title><script>"$x_1$', "_温度 & {{7*7}}", "' onload='<img src=x>"
CLASSES = np.array(["<b>across</b>", '"><script>', "مسطح $a$"])
START, ROW_COUNT, MISSING_ROW = np.datetime64("2026-01-01T00:00"), 600, 560
pytestmark = pytest.mark.filterwarnings("ignore:The timestamps have 1 gap")


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text_nodes = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.text_nodes).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text_nodes.append(data)

    @property
    def is_inert(self):
        return not (self.tags & {"script", "img", "link"} or self.attributes & {"src", "onload"})


def read_diagnostics(directory):
    return json.loads((directory / "evidence.json").read_bytes())


def make_plant_frame():
    """The target follows its cause two rows later. One of the test rows is missing."""
    cause, noise = np.random.default_rng(0).normal(size=(2, ROW_COUNT))
    times = (START + np.arange(ROW_COUNT) * 60).astype("datetime64[us]")
    columns = {"time": times, "noise": noise, CAUSE: cause, TARGET: np.roll(cause, 2) + 50}
    return pl.DataFrame(columns).filter(pl.int_range(ROW_COUNT) != MISSING_ROW)


def create_forecaster(**options):
    return eciton.Forecaster(**{"target": TARGET, "evaluations": 4, "workers": 1} | options)


@pytest.fixture(scope="module")
def forecast_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("forecast")
    create_forecaster(horizon=2, refit=False, out=directory).fit(make_plant_frame())
    return directory


@pytest.fixture(scope="module")
def image_run(tmp_path_factory):
    directory, (images, labels) = tmp_path_factory.mktemp("images"), make_stripe_images()
    estimator = eciton.load(STORED / "format-1-classifier/run")
    test = images[:30], CLASSES[labels[:30]]
    estimator.train((images, CLASSES[labels]), test=test, epochs=2, filters=2, out=directory)
    return directory


@pytest.mark.slow
def test_forecast_report_shows_scores_and_escapes_names(forecast_run):
    page, summary = ParsedPage(forecast_run / "report.html"), eciton.load(forecast_run).run_.summary
    assert page.is_inert
    assert f"Forecast of {TARGET}" in page.text
    assert CAUSE in page.text
    assert summary.verdicts[TARGET] in page.text
    assert f"this model {summary.test.mse[TARGET]:.4g} {summary.test.mae[TARGET]:.4g}" in page.text
    kind = summary.model_origin.replace("team", "ensemble")
    assert f"{summary.model} (selected) {kind} {summary.weights:,}" in page.text


@pytest.mark.slow
def test_excerpt_matches_predictions_at_same_timestamps(forecast_run):
    (excerpt,), frame = read_diagnostics(forecast_run)["excerpts"], make_plant_frame()
    timestamps = pl.DataFrame({"time": pl.Series(excerpt["times"]).str.to_datetime()})
    observed = timestamps.join(frame, "time", "left", maintain_order="left")[TARGET]
    assert excerpt["truth"] == pytest.approx(observed.to_list())
    assert (len(observed), observed.null_count()) == (121, 1)

    forecasts = eciton.load(forecast_run).predict(frame, every_row=True)
    for step, lines in excerpt["forecasts"].items():
        expected = timestamps.join(
            forecasts.filter(step=int(step)), "time", "left", maintain_order="left"
        )
        for suffix, line in zip(("", "_lo", "_hi"), lines, strict=True):
            indices = [index for index, value in enumerate(line) if value is not None]
            assert len(indices) == 91 - int(step)
            assert [line[index] for index in indices] == pytest.approx(
                expected[TARGET + suffix][indices].to_list()
            )


def test_importances_rank_cause_above_noise(forecast_run):
    importances = dict(read_diagnostics(forecast_run)["importances"])
    assert importances[CAUSE] > 1
    assert abs(importances.get("noise", 0)) < importances[CAUSE] / 10


@pytest.mark.slow
def test_importances_ignore_test_rows(forecast_run, tmp_path):
    changed = make_plant_frame().with_columns(pl.col(CAUSE) * (1 + (pl.int_range(pl.len()) > 520)))
    create_forecaster(horizon=2, out=tmp_path).fit(changed)
    assert (
        read_diagnostics(tmp_path)["importances"] == read_diagnostics(forecast_run)["importances"]
    )


@pytest.mark.slow
def test_report_many_targets_and_series_stays_bounded(tmp_path):
    names = [f"y{index}" for index in range(20)]
    walks = np.random.default_rng(0).normal(size=(20, 3000)).cumsum(axis=1)
    frame = pl.DataFrame(dict(zip(names, walks, strict=True)))
    frame = frame.with_columns(unit=pl.Series([f"{SERIES}{row // 30}" for row in range(3000)]))
    fitted = create_forecaster(target=names, series="unit", horizon=2, evaluations=1, epochs=1).fit(
        frame
    )
    page = ParsedPage(fitted.report(tmp_path))
    assert page.is_inert
    assert f"Series {SERIES}" in page.text
    assert "14 more targets" in page.text
    outputs = [box for box in draw_network(fitted.run_.model).boxes if box.style == "output"]
    assert (len(outputs), outputs[-1].text, outputs[-1].detail) == (18, "3 others", "6 steps")


def test_chart_line_breaks_at_missing_value():
    mark = Mark("line", "observed", "", range(5), [0, 1, None, 3, 4])
    chart = build_chart([mark], "", "")
    assert chart.paths[0][1] == "M3.7 96.3L26.85 73.15h0M73.15 26.85L96.3 3.7h0"
    assert [text for _, text in chart.y_ticks] == ["0", "1", "2", "3", "4"]


@pytest.mark.parametrize("y_values", [(1e-9, 3e-9), (1e12, 1.0001e12), (-0.3, 0.2), (7, 7), (0, 0)])
def test_chart_ticks_are_distinct_at_any_scale(y_values):
    texts = [
        text for _, text in build_chart([Mark("line", "", "", [0, 1], y_values)], "", "").y_ticks
    ]
    assert 0 < len(set(texts)) == len(texts) <= 7


@pytest.mark.slow
@pytest.mark.parametrize("fixture_name", ["forecast_run", "image_run"])
def test_report_regenerated_from_directory_is_identical(fixture_name, request, tmp_path):
    directory = request.getfixturevalue(fixture_name)
    eciton.load(directory).save(tmp_path)
    original_bytes = (directory / "report.html").read_bytes()
    assert (tmp_path / "report.html").read_bytes() == original_bytes
    (tmp_path / "report.html").unlink()
    assert CliRunner().invoke(app, ["report", str(tmp_path)]).exit_code == 0
    assert (tmp_path / "report.html").read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("name", "heading"), [("format-1", "The network"), ("format-1-classifier", "The cells")]
)
def test_report_renders_without_diagnostics(name, heading, tmp_path):
    estimator = eciton.load(STORED / name / "run")
    page = ParsedPage(estimator.report(tmp_path / "old.html"))
    assert heading in page.text_nodes
    assert f"A network of {estimator.run_.summary.weights:,} weights" in page.text


def test_report_failure_preserves_run(monkeypatch, tmp_path):
    monkeypatch.setattr("eciton.reports.forecast_page.render_forecast_page", lambda _: 1 / 0)
    with pytest.warns(RuntimeWarning, match="The run is complete, but its report is not"):
        create_forecaster(evaluations=1, out=tmp_path).fit(make_plant_frame())
    assert eciton.load(tmp_path).predict(make_plant_frame()).height == 1


def test_corrupt_diagnostics_break_only_the_report(forecast_run, tmp_path):
    directory = shutil.copytree(forecast_run, tmp_path / "run")
    (directory / "evidence.json").write_text("{")
    assert eciton.load(directory).predict(make_plant_frame()).height == 2
    with pytest.raises(eciton.InputError, match="corrupt"):
        eciton.load(directory).report()


@pytest.mark.slow
def test_forecast_report_imports_only_jinja_lazily(forecast_run, tmp_path):
    print_modules = "print(*{'jinja2', 'matplotlib', 'torch'} & set(sys.modules))"
    code = (
        f"run = eciton.load(sys.argv[1]); {print_modules}; run.report(sys.argv[2]); {print_modules}"
    )
    command = [sys.executable, "-c", f"import sys, eciton; {code}", forecast_run, tmp_path]
    assert subprocess.check_output(command, text=True).splitlines() == ["", "jinja2"]


def test_confusion_matrix_counts_test_predictions(image_run):
    (images, labels), classifier = make_stripe_images(), eciton.load(image_run)
    pairs = list(zip(CLASSES[labels[:30]], classifier.predict(images[:30]), strict=True))
    names, diagnostics = classifier.run_.summary.classes, read_diagnostics(image_run)
    counts = {
        (names[observed], names[predicted]): n
        for observed, predicted, n in diagnostics["confusion"]
    }
    assert counts == {pair: pairs.count(pair) for pair in pairs}
    assert diagnostics["curve"][-1][0] == classifier.run_.summary.steps
    page = ParsedPage(image_run / "report.html")
    assert page.is_inert
    assert all(name in page.text_nodes for name in CLASSES)
    assert "The search" not in page.text_nodes


def test_report_hundred_classes_shows_heat_map_and_errors(image_run):
    run, classes = eciton.load(image_run).run_, [f"kind {index}" for index in range(100)]
    test = run.summary.test.model_copy(update={"by_class": [1.0] * 100})
    summary = run.summary.model_copy(update={"classes": classes, "test": test})
    confusion = [(index, index, 9) for index in range(100)] + [(7, 70, 3)]
    diagnostics = json.dumps({"confusion": confusion})
    page = render_report(replace(run, summary=summary, diagnostics=diagnostics))
    assert page.count("<rect") == 101
    assert "kind 7 kind 70 3 of 12" in " ".join(re.sub("<.*?>", " ", page).split())


@pytest.mark.slow
def test_learning_curve_validation_leaves_training_unchanged(monkeypatch):
    design = eciton.load(STORED / "format-1-classifier/run").run_.model.network.spec.design
    images, labels = make_stripe_images()
    dataset = ImageDataset(images[..., None], labels, 3)
    cpu = DeviceContext(torch.device("cpu"), 1e9)
    recipe = TrainingRecipe(cells=1, filters=2, batch=16, epochs=2, flips=False)
    results = []
    for validation_interval in (2, math.inf):
        monkeypatch.setattr(final_training, "_MIN_STEPS_PER_VALIDATION", validation_interval)
        training = final_training.FinalTraining(design, dataset.take_first_rows(80), recipe, cpu, 0)
        trained = training.train_network(
            dataset.slice_rows(slice(86, 90)), dataset.take_first_rows(80), math.inf, id
        )
        validation_steps = [
            point.step for point in training.learning_curve if point.accuracy is not None
        ]
        weights = [tensor.tolist() for tensor in trained.network.state_dict().values()]
        results.append((validation_steps, weights))
    assert [validation_steps for validation_steps, _ in results] == [[2, 4, 6, 8, 10], []]
    assert results[0][1] == results[1][1]


def test_report_baseline_model_is_not_called_network(tmp_path):
    walk = pl.DataFrame({"level": np.random.default_rng(0).normal(size=400).cumsum()})
    estimator = eciton.Forecaster("level", evaluations=2).fit(walk)
    text = ParsedPage(estimator.report(tmp_path)).text
    assert "A baseline model (last value) of" in text
    assert "ahead. No network of the search clearly beat it. On the test rows" in text
