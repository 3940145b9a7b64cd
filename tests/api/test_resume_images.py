import json

import numpy as np
import pytest

import eciton
from eciton import ImageClassifier, InputError
from eciton.classification.final_training import FinalModelSelector
from eciton.convolutional.problem import ImageProblem
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.training import ImageTrainer
from tests.convolutional.reference_design import REFERENCE_DESIGN
from tests.resuming import (
    disable_save_throttling,
    fit_until_killed,
    get_untimed_journal,
    make_interrupter,
)
from tests.shapes import make_stripe_images

pytestmark = pytest.mark.slow

IMAGES, LABELS = make_stripe_images()
SETTINGS = {"nodes": 1, "filters": 2, "final_filters": 2, "final_epochs": 6, "batch": 16}
OPTIONS = {"evaluations": 8, "epochs": 1, "workers": 2, "device": "cpu"}


def make_options(**changes):
    return OPTIONS | {"settings": SETTINGS | {"rungs": 2}} | changes


def assert_same_results(resumed, expected):
    assert get_untimed_journal(resumed) == get_untimed_journal(expected)
    assert np.array_equal(resumed.predict_proba(IMAGES), expected.predict_proba(IMAGES))


@pytest.fixture(scope="module")
def uninterrupted():
    return ImageClassifier(**make_options()).fit(IMAGES, LABELS)


@pytest.fixture
def steps(monkeypatch):
    """A list that gains one item per training step."""
    calls, step = [], ImageTrainer.run_step
    monkeypatch.setattr(ImageTrainer, "run_step", lambda *args: calls.append(1) or step(*args))
    return calls


@pytest.mark.parametrize("kill_time", [3.6, 20.3], ids=["searching", "training"])
def test_resume_after_kill_matches_uninterrupted_run(tmp_path, uninterrupted, kill_time):
    np.savez(tmp_path / "stripes.npz", images=IMAGES, labels=LABELS)
    fit_until_killed(
        "ImageClassifier",
        make_options(out=str(tmp_path / "run")),
        tmp_path / "stripes.npz",
        kill_time,
    )
    assert len(eciton.load(tmp_path / "run").predict(IMAGES)) == len(IMAGES)
    assert_same_results(eciton.resume(tmp_path / "run"), uninterrupted)
    assert not list(tmp_path.glob("run/progress/training*"))


def test_final_training_resumes_at_interrupted_step(tmp_path, uninterrupted, steps):
    ImageClassifier(**make_options(out=tmp_path)).fit(IMAGES, LABELS, watch=make_interrupter(8 + 3))
    with pytest.raises(InputError, match="final training is not"):
        eciton.resume(tmp_path, IMAGES, LABELS, evaluations=3)
    steps.clear()
    assert eciton.resume(tmp_path, IMAGES, LABELS, watch=make_interrupter(12)).summary_[
        "interrupted"
    ]
    resumed = eciton.resume(tmp_path, (IMAGES, LABELS))
    assert_same_results(resumed, uninterrupted)
    assert len(steps) == uninterrupted.summary_["steps"] - 3
    assert json.loads(resumed.run_.diagnostics) == json.loads(uninterrupted.run_.diagnostics)


@pytest.mark.parametrize("strategy", ["ga", "cascading-ga", "pso", "subswarm-pso", "thesis"])
def test_resume_matches_uninterrupted_run_for_each_strategy(tmp_path, strategy):
    options = make_options(
        strategy=strategy, evaluations=6, settings=SETTINGS | {"final_epochs": 0.3}
    )
    ImageClassifier(**options, out=tmp_path).fit(IMAGES, LABELS, watch=make_interrupter(3))
    assert_same_results(
        eciton.resume(tmp_path, IMAGES, LABELS), ImageClassifier(**options).fit(IMAGES, LABELS)
    )


def test_fixed_design_stores_interim_models_and_resumes(tmp_path, monkeypatch):
    def on_progress(state):
        if (tmp_path / "summary.json").exists():
            stored_steps.append(eciton.load(tmp_path).summary_["steps"])
        interrupt(state)

    options = {"design": REFERENCE_DESIGN, "epochs": 3, "settings": {"filters": 2, "batch": 16}}
    stored_steps, interrupt, expected = (
        [],
        make_interrupter(6),
        ImageClassifier(**options).fit(IMAGES, LABELS),
    )
    disable_save_throttling(monkeypatch.setattr)
    ImageClassifier(**options, out=tmp_path).fit(IMAGES, LABELS, watch=on_progress)
    assert stored_steps[0] == 1
    assert_same_results(eciton.resume(tmp_path, IMAGES, LABELS), expected)


def test_extension_runs_all_rungs_and_keeps_better_incumbent(tmp_path, uninterrupted, monkeypatch):
    uninterrupted.save(tmp_path)
    with pytest.raises(InputError, match="data is not that of the run"):
        eciton.resume(tmp_path, IMAGES[::-1], LABELS, evaluations=4)
    monkeypatch.setattr(
        "eciton.convolutional.recipes.TrainingRecipe.compute_learning_rate", lambda *_: 0.0
    )
    resumed = eciton.resume(tmp_path, IMAGES, LABELS, evaluations=4)
    added = resumed.run_.journal[len(uninterrupted.run_.journal) :]
    assert [entry.stage for entry in added if entry.duplicate_of is None] == [0, 0, 0, 1]
    assert np.array_equal(resumed.predict_proba(IMAGES), uninterrupted.predict_proba(IMAGES))
    assert eciton.load(tmp_path).summary_["winner"] == uninterrupted.summary_["winner"]


@pytest.mark.parametrize("cause", ["interrupted", "undertrained"])
def test_extension_completes_incomplete_final_training(tmp_path, monkeypatch, cause):
    options = make_options(evaluations=1, settings=SETTINGS, out=tmp_path)
    cycle = ImageTrainer.run_cycle
    monkeypatch.setattr(FinalModelSelector, "_should_replace_model", lambda *_: True)
    with monkeypatch.context() as patch:
        patch.setattr(ImageTrainer, "run_cycle", lambda self, _, *args: cycle(self, 4, *args))
        assert ImageClassifier(**options).fit(IMAGES, LABELS).summary_["steps"] == 4
    monkeypatch.setattr(ImageProblem, "evaluate_design", lambda *_: 1 / 0)  # keeps the best design
    if cause == "interrupted":
        eciton.resume(tmp_path, IMAGES, LABELS, evaluations=1, watch=make_interrupter(8))
    resumed = eciton.resume(
        tmp_path, IMAGES, LABELS, evaluations=1 if cause == "undertrained" else None
    )
    summary = resumed.summary_
    planned_steps = TrainingRecipe(**summary["recipe"]).count_steps(summary["training_images"])
    assert summary["steps"] == planned_steps > 8
