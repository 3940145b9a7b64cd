import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils.validation import check_is_fitted

import eciton
from eciton import DataWarning, ImageClassifier, InputError
from eciton.convolutional.chromosome import decode_design
from eciton.convolutional.design import select_operations
from eciton.convolutional.problem import ImageProblem
from eciton.convolutional.symmetry import canonicalize_design
from eciton.convolutional.training import ImageTrainer
from eciton.discrete.strategies import STRATEGIES
from tests.convolutional.reference_design import REFERENCE_DESIGN
from tests.shapes import CLASS_NAMES, make_stripe_images, save_class_directories

STORED = Path(__file__).parents[1] / "stored" / "format-1-classifier" / "run"
TINY_SETTINGS = {"nodes": 1, "filters": 2, "final_filters": 2, "final_epochs": 0.5, "batch": 16}


def create_tiny_classifier(settings=None, **options):
    options = {"evaluations": 2, "epochs": 0.5, "workers": 2, "device": "cpu"} | options
    return ImageClassifier(settings=TINY_SETTINGS | (settings or {}), **options)


def create_fixed_classifier(**options):
    return ImageClassifier(design=REFERENCE_DESIGN, epochs=0.2, settings={"filters": 2}, **options)


def get_journal_scores(classifier):
    return [entry.score for entry in classifier.run_.journal]


@pytest.fixture(scope="module")
def fitted():
    images, labels = make_stripe_images(150)
    settings = {"filters": 4, "final_filters": 4, "final_epochs": 8, "nodes": 2}
    return create_tiny_classifier(settings, evaluations=3, epochs=2).fit(
        images, np.array(CLASS_NAMES)[labels]
    )


@pytest.mark.slow
def test_predict_returns_original_class_labels(fitted):
    images, labels = make_stripe_images(60, seed=1)
    probabilities, names = fitted.predict_proba(images), np.array(CLASS_NAMES)[labels]
    assert fitted.score(images, names) == (fitted.predict(images) == names).mean() > 0.9
    assert fitted.classes_.tolist() == CLASS_NAMES
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert fitted.predict_proba(images[7]) == pytest.approx(probabilities[7:8], abs=1e-5)
    assert fitted.predict_proba(images / 255) == pytest.approx(probabilities, abs=1e-6)


@pytest.mark.slow
def test_summary_is_consistent_with_journal(fitted):
    summary, journal = fitted.summary_, fitted.run_.journal
    assert (summary["evaluations"], len(journal), summary["failures"]) == (3, 3, 0)
    assert summary["winner"] == np.argmin(get_journal_scores(fitted))
    assert summary["weights"] == journal[summary["winner"]].size
    # The validation images were added to the final training, so they cannot score the model.
    assert summary["validation"] is None
    assert summary["training_images"] + summary["test"]["images"] == 150
    assert summary["epochs"] == pytest.approx(8, abs=0.1)
    assert fitted.run_.iterations[-1]["best"] == pytest.approx(1 / min(get_journal_scores(fitted)))


def test_saved_run_predicts_identically(fitted, tmp_path):
    fitted.save(tmp_path / "run")
    loaded, images = eciton.load(tmp_path / "run"), make_stripe_images(9, seed=2)[0]
    assert np.array_equal(loaded.predict_proba(images), fitted.predict_proba(images))
    assert (loaded.summary_, loaded.design_) == (fitted.summary_, fitted.design_)
    assert loaded.run_.journal == fitted.run_.journal


@pytest.mark.parametrize("pattern", ["models/*.safetensors", "models/*.json", "summary.json"])
def test_load_corrupt_run_is_rejected(pattern, tmp_path):
    (path,) = shutil.copytree(STORED, tmp_path / "run").glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="corrupt"):
        eciton.load(tmp_path / "run")


def test_load_format_1_run_matches_stored_predictions():
    loaded = eciton.load(STORED)
    expected = json.loads((STORED.parent / "predictions.json").read_bytes())
    assert loaded.predict_proba(expected["images"]) == pytest.approx(
        np.array(expected["probabilities"]), abs=1e-4
    )
    assert len(loaded.run_.journal) == loaded.run_.iterations[-1]["evaluations"] == 3


@pytest.mark.slow
def test_fit_depends_on_seed_not_test_images():
    images, labels = make_stripe_images()
    tests = (
        make_stripe_images(30, seed=1),
        (255 - make_stripe_images(12, 20, 20)[0], np.arange(12) % 2),
    )
    first, second = (
        create_tiny_classifier(evaluations=5).fit(images, labels, test=test) for test in tests
    )
    assert get_journal_scores(first) == get_journal_scores(second)
    assert np.array_equal(first.predict_proba(images), second.predict_proba(images))
    assert first.summary_["test"] != second.summary_["test"]
    assert get_journal_scores(
        create_tiny_classifier(evaluations=5, seed=1).fit(images, labels, test=tests[0])
    ) != get_journal_scores(first)


@pytest.mark.slow
def test_fit_dataset_exceeding_memory_gives_same_model(monkeypatch):
    images, labels = make_stripe_images()
    expected = create_tiny_classifier().fit(images, labels).predict_proba(images)
    monkeypatch.setattr("eciton.images.storage.get_max_array_bytes", lambda: 100)
    assert np.array_equal(
        create_tiny_classifier().fit(images, labels).predict_proba(images), expected
    )


@pytest.mark.slow
def test_fit_explicit_validation_images_are_held_out():
    summary = (
        create_tiny_classifier()
        .fit(*make_stripe_images(), validation=make_stripe_images(30, seed=1))
        .summary_
    )
    assert (summary["training_images"], summary["validation"]["images"]) == (90, 30)
    assert summary["test"] is None


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategy_stops_at_evaluation_limit(strategy):
    classifier = create_tiny_classifier(strategy=strategy, evaluations=7, epochs=0.1).fit(
        *make_stripe_images()
    )
    assert classifier.summary_["evaluations"] == classifier.run_.iterations[-1]["evaluations"] == 7


@pytest.mark.slow
def test_thesis_winner_comes_from_longer_local_phase():
    classifier = create_tiny_classifier(strategy="thesis", evaluations=12, epochs=0.75).fit(
        *make_stripe_images()
    )
    summary, journal = classifier.summary_, classifier.run_.journal
    assert [recipe["epochs"] for recipe in summary["candidate_recipes"]] == [0.75, 1]
    local = [entry for entry in journal if entry.stage == 1]
    assert 0 < len(local) < len(journal)
    assert summary["winner"] == min(local, key=lambda entry: entry.score).number


@pytest.mark.slow
def test_candidate_out_of_memory_is_recorded_as_failure(monkeypatch):
    step, failures = ImageTrainer.run_step, [torch.OutOfMemoryError("CUDA out of memory")]

    def fail_once(self, rate):
        if failures:
            raise failures.pop()
        return step(self, rate)

    monkeypatch.setattr(ImageTrainer, "run_step", fail_once)
    classifier = create_tiny_classifier(evaluations=3, workers=1).fit(*make_stripe_images())
    assert (classifier.summary_["evaluations"], classifier.summary_["failures"]) == (3, 1)
    assert "out of memory" in classifier.run_.journal[0].failure


@pytest.mark.slow
def test_fit_all_diverging_stops_early_and_empties_directory(tmp_path):
    with pytest.raises(InputError, match=r"All 8 candidates failed.*(not finite|loss was)"):
        create_tiny_classifier({"peak_rate": 1e35}, evaluations=500, epochs=1, out=tmp_path).fit(
            *make_stripe_images()
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_failed_final_training_falls_back_to_candidate(monkeypatch):
    monkeypatch.setattr("eciton.classification.job.get_usable_memory", lambda: 10**7)
    summary = create_tiny_classifier({"final_filters": 256}).fit(*make_stripe_images()).summary_
    assert summary["filters"] == 2
    assert "final training failed" in summary["notes"][-1]


@pytest.mark.slow
def test_worse_final_training_falls_back_to_candidate():
    settings = {"filters": 4, "final_filters": 1, "final_epochs": 0.01}
    summary = create_tiny_classifier(settings, epochs=5).fit(*make_stripe_images(240)).summary_
    assert (summary["filters"], summary["validation"]["accuracy"] > 0.9) == (4, True)
    assert "did worse" in summary["notes"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("in_final_training", [False, True])
def test_fit_interrupt_stores_a_model(in_final_training, tmp_path):
    def raise_interrupt(state):
        if (state.final_training_progress is not None) == in_final_training:
            raise KeyboardInterrupt

    create_tiny_classifier({"final_epochs": 1000}, out=tmp_path).fit(
        *make_stripe_images(), watch=raise_interrupt
    )
    summary = eciton.load(tmp_path).summary_
    assert (summary["interrupted"], summary["evaluations"]) == (True, 2 if in_final_training else 1)


@pytest.mark.slow
def test_train_time_budget_truncates_with_warning(fitted):
    summary = fitted.train(*make_stripe_images(), filters=2, epochs=1e5, budget=1.5).summary_
    assert 0 < summary["epochs"] < 1e5
    assert "The budget left the final training only" in summary["notes"][0]


@pytest.mark.slow
def test_fit_recipe_exceeding_budget_truncates_with_warning():
    summary = (
        create_tiny_classifier(evaluations=None, budget=0.1, epochs=1e5)
        .fit(*make_stripe_images())
        .summary_
    )
    assert "too short to train even one candidate" in summary["notes"][0]
    assert "final training had no time" in summary["notes"][1]


@pytest.mark.slow
def test_exit_during_final_training_keeps_search_result(tmp_path):
    def raise_exit(state):
        if state.final_training_progress:
            raise SystemExit

    with pytest.raises(SystemExit):
        create_tiny_classifier(out=tmp_path).fit(*make_stripe_images(), watch=raise_exit)
    loaded = eciton.load(tmp_path)
    assert (loaded.summary_["interrupted"], len(loaded.predict(make_stripe_images(4)[0]))) == (
        True,
        4,
    )


@pytest.mark.slow
def test_successive_halving_selects_only_fully_trained_candidates():
    classifier = create_tiny_classifier({"rungs": 2}, evaluations=8, epochs=1.6).fit(
        *make_stripe_images()
    )
    summary, journal = classifier.summary_, classifier.run_.journal
    assert [entry.stage for entry in journal] == [0] * 6 + [1] * 2
    assert summary["search_steps"] == 6 * 2 + 2 * 7
    assert {summary["winner"], *classifier.front_["model"]} <= {6, 7}


@pytest.mark.slow
def test_pareto_front_models_are_stored_and_usable(tmp_path):
    images, labels = make_stripe_images()
    search = create_tiny_classifier(
        strategy="random", evaluations=10, out=tmp_path / "run"
    )  # varied sizes
    search.fit(images, labels, validation=make_stripe_images(30, seed=1))
    classifier = eciton.load(tmp_path / "run")
    journal, front = (
        [e for e in classifier.run_.journal if e.duplicate_of is None],
        classifier.front_,
    )
    nondominated = [
        e for e in journal if not any(o.size <= e.size and o.score < e.score for o in journal)
    ]
    assert front["model"].to_list() == [
        e.number for e in sorted(nondominated, key=lambda e: e.size)
    ]
    assert len(front) > 1
    for model, weights, *_, loss in front.rows():
        assert classifier.run_.get_model(model).network.weight_count == weights
        evaluation = classifier.evaluate(*make_stripe_images(30, seed=1), model=model)
        assert evaluation["loss"] == pytest.approx(loss, 0.05)
    smallest = front["model"][0]
    retrained = classifier.train(images, labels, model=smallest, filters=2, epochs=0.2)
    assert retrained.summary_["weights"] == front["weights"][0] < classifier.summary_["weights"]


@pytest.mark.slow
def test_max_weights_limits_and_is_fully_used():
    settings = {"filters": 8, "final_filters": 16}
    classifier = create_tiny_classifier(settings, evaluations=4, max_weights=900, epochs=0.1).fit(
        *make_stripe_images()
    )
    summary = classifier.summary_
    assert max(summary["weights"], *(entry.size for entry in classifier.run_.journal)) <= 900
    assert (summary["failures"], "--max-weights allows" in summary["notes"][0]) == (0, True)
    wider = classifier.train(*make_stripe_images(), filters=summary["filters"] + 1, epochs=0.1)
    limited = classifier.train(*make_stripe_images(), epochs=0.1)
    assert wider.summary_["weights"] > 900 >= limited.summary_["weights"]
    with pytest.raises(InputError, match=r"even as 1@1 it has \d+ weights"):
        create_tiny_classifier(max_weights=10).fit(*make_stripe_images())


@pytest.mark.slow
def test_oversized_designs_are_repaired_without_failures():
    classifier = create_tiny_classifier(
        {"nodes": 3}, evaluations=4, max_weights=800, epochs=0.1
    ).fit(*make_stripe_images())
    assert classifier.summary_["failures"] == 0
    assert 0 < max(entry.size for entry in classifier.run_.journal) <= 800


@pytest.mark.slow
def test_truncated_candidate_is_excluded_from_pareto_front(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("eciton.search.loop._MIN_FIRST_RESULT_SECONDS", 0)
        patch.setattr(ImageProblem, "evaluate_design", evaluate_after_stop_request)
        create_tiny_classifier(evaluations=None, budget=0.1, workers=1, out=tmp_path).fit(
            *make_stripe_images()
        )
    classifier = eciton.resume(tmp_path, make_stripe_images(), evaluations=2)
    assert [entry.stage for entry in classifier.run_.journal] == [-1, 0, 0]
    assert 0 not in [member["model"] for member in classifier.summary_["front"]]


def evaluate_after_stop_request(problem, design, evaluate=ImageProblem.evaluate_design):
    problem._stop_event.wait()
    return evaluate(problem, design)


@pytest.mark.slow
def test_cells_grow_halfway_and_use_configured_kernels(tmp_path):
    settings = {"grow_to": 2, "kernel_sizes": "7,9,11"}
    classifier = create_tiny_classifier(settings, evaluations=8, epochs=0.1, out=tmp_path).fit(
        *make_stripe_images()
    )
    operations = select_operations({7, 9, 11})
    designs = [decode_design(entry.choices, operations) for entry in classifier.run_.journal]
    assert [len(design.normal.nodes) for design in designs] == [1] * 4 + [2] * 4
    assert ("1x11_11x1" in repr(designs), "1x3_3x1" in repr(designs)) == (True, False)
    assert eciton.load(tmp_path).design_ == canonicalize_design(
        designs[classifier.summary_["winner"]]
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_training_learns_and_predictions_match_cpu():
    settings = {"filters": 4, "final_filters": 4, "final_epochs": 30, "nodes": 3}
    classifier = create_tiny_classifier(settings, device="cuda", evaluations=4).fit(
        *make_stripe_images(150)
    )
    assert (classifier.summary_["failures"], classifier.summary_["notes"]) == (0, [])
    assert classifier.summary_["test"]["accuracy"] > 0.9
    on_gpu, classifier.device = classifier.predict_proba(make_stripe_images()[0]), "cpu"
    assert on_gpu == pytest.approx(classifier.predict_proba(make_stripe_images()[0]), abs=1e-4)


def test_train_scales_design_on_other_images(fitted):
    images, labels = make_stripe_images(40, 11, 7)
    rgb = np.stack([images, images // 2, 255 - images], axis=-1)
    other = fitted.train(rgb, labels == 0, cells=2, filters=3, epochs=0.5)
    assert other.design_ == fitted.design_
    assert other.run_.model.network.spec[1:4] == ((2, 3), 3, 2)
    assert other.classes_.tolist() == [False, True]
    assert fitted.classes_.tolist() == CLASS_NAMES
    with pytest.raises(InputError, match="Pass the data again"):
        fitted.train(epochs=1)


@pytest.mark.slow
def test_train_stored_data_keeps_search_split(tmp_path):
    classifier = create_tiny_classifier(seed=5, size="6x4").fit(
        save_class_directories(tmp_path, *make_stripe_images())
    )
    retrained = classifier.train(filters=2, epochs=0.5).train(filters=2, epochs=0.5, seed=9)
    assert retrained.run_.manifest.fingerprint == classifier.run_.manifest.fingerprint
    assert retrained.run_.model.pixel_format[:3] == (4, 6, 1)


@pytest.mark.slow
def test_fit_with_design_skips_search():
    classifier = ImageClassifier(design=REFERENCE_DESIGN, epochs=0.5, settings={"filters": 2})
    summary = classifier.fit(*make_stripe_images()).summary_
    assert (classifier.design_, summary["evaluations"], summary["filters"]) == (
        REFERENCE_DESIGN,
        0,
        2,
    )
    with pytest.raises(InputError, match="training failed"):
        classifier.train(*make_stripe_images(), filters=2, epochs=4, settings={"peak_rate": 1e35})


@pytest.mark.slow
def test_forecasting_imports_no_image_libraries():
    code = """
import sys, eciton, eciton.cli.main, eciton.cli.strategy_list
eciton.Forecaster, eciton.ImageClassifier, eciton.load(sys.argv[1])
eciton.decode([0] * 243), eciton.maximize(sum, [2, 2], 3)
print({'torch', 'PIL'} & set(sys.modules))"""
    forecast = STORED.parents[1] / "format-1" / "run"
    assert subprocess.check_output([sys.executable, "-c", code, forecast], text=True) == "set()\n"


def test_evaluate_all_input_forms_score_equally(fitted, tmp_path):
    images, labels = make_stripe_images(30, seed=1)
    names = np.array(CLASS_NAMES)[labels]
    expected = fitted.evaluate(images, names)
    assert expected["accuracy"] == (fitted.predict(images) == names).mean()
    assert (expected["images"], expected["classes"], expected["majority"]) == (
        30,
        CLASS_NAMES,
        1 / 3,
    )
    np.savez(tmp_path / "whole.npz", x=images, y=2 - labels, classes=CLASS_NAMES[::-1])
    np.savez(
        tmp_path / "parts.npz", x_train=images[:3], y_train=names[:3], x_test=images, y_test=names
    )
    directory = save_class_directories(tmp_path / "images", images, labels, CLASS_NAMES)
    for source in (
        [directory],
        *([p] for p in tmp_path.glob("*.npz")),
        [images, names.astype("S")],
    ):
        assert fitted.evaluate(*source)["loss"] == pytest.approx(expected["loss"], abs=1e-5)
        assert fitted.score(*source) == expected["accuracy"]
    single = fitted.evaluate(images[labels == 1], names[labels == 1])
    assert single["by_class"] == [None, expected["by_class"][1], None]
    with pytest.raises(InputError, match="has 0, 1, 2, but the training classes are"):
        fitted.score(images, labels)
    (directory / CLASS_NAMES[0] / "corrupt.png").write_bytes(b"corrupt")
    with pytest.warns(DataWarning, match="corrupt.png"):
        assert fitted.score(directory) == expected["accuracy"]


@pytest.mark.slow
def test_score_matches_classes_like_fit(tmp_path):
    images, labels = make_stripe_images(30)
    numbered = create_fixed_classifier().fit(
        save_class_directories(tmp_path / "images", images, labels, ["0", "1", "2"])
    )
    accuracy = (numbered.predict(images) == labels.astype(str)).mean()
    for equivalent_labels in (labels, labels * 1.0, np.eye(3)[labels], list(torch.tensor(labels))):
        assert numbered.score(images, equivalent_labels) == accuracy > 0
    names = np.array(["z", "\xe9", "a"])
    np.savez(tmp_path / "a.npz", x=images, y=labels, classes=names)
    named = create_fixed_classifier().fit(tmp_path / "a.npz", test=(images, labels))
    accuracy = (named.predict(images) == names[labels]).mean()
    for equivalent_labels in (labels, np.array(["z", "e\u0301", "a"])[labels]):
        assert named.score(images, equivalent_labels) == accuracy > 0


@pytest.mark.slow
@pytest.mark.parametrize("size", [None, 6])
def test_train_detects_changed_images(tmp_path, size):
    directory = save_class_directories(tmp_path / "a", *make_stripe_images(30), CLASS_NAMES)
    options = {"filters": 2, "epochs": 0.2, "size": size}
    classifier = create_fixed_classifier().fit(directory)

    def has_warning(*data):
        warnings = classifier.train(*data, **options).summary_["notes"]
        return any("selected on other" in warning for warning in warnings)

    assert not has_warning()
    assert not has_warning(directory)
    assert not has_warning(*make_stripe_images(30, seed=1))
    next(directory.rglob("*.png")).unlink()
    with pytest.raises(InputError, match=r"have changed.*pass DATA"):
        classifier.train(**options)
    assert has_warning(directory)
    directory.rename(tmp_path / "b")
    with pytest.raises(InputError, match=f"{directory.name}, which has been moved.*RUN DATA"):
        classifier.train(**options)


def test_arguments_accept_numpy_and_torch_values():
    genes = torch.linspace(-1, 1, 243, requires_grad=True)
    assert eciton.decode(genes) == eciton.decode(genes.tolist())
    sizes = [np.int64(8), np.array([8, 8]), (np.int64(8), np.int32(8))]
    assert {ImageClassifier(size=size).parse_options().size for size in sizes} == {(8, 8)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": np.zeros(243)}, r"eciton\.decode"),
        ({"design": [0.5] * 243}, r"eciton\.decode"),
        ({"epochs": np.zeros((30, 30))}, "epochs cannot be this ndarray"),
        ({"device": "x" * 999}, "device cannot be 'xxx"),
    ],
)
def test_huge_argument_gives_short_error(options, message):
    with pytest.raises(InputError, match=message) as error_info:
        ImageClassifier(**options).parse_options()
    assert len(str(error_info.value)) < 150


def test_train_unknown_setting_error_omits_strategy(fitted):
    with pytest.raises(InputError, match="no setting 'nodes'") as error_info:
        fitted.train(*make_stripe_images(), settings={"nodes": 2})
    assert "strategy" not in str(error_info.value)


@pytest.mark.slow
def test_classifier_follows_scikit_learn_conventions(fitted):
    unfitted, (images, labels) = clone(fitted), make_stripe_images(30)
    assert (unfitted.get_params(), is_classifier(unfitted)) == (fitted.get_params(), True)
    assert (unfitted.set_params(seed=3) is unfitted, unfitted.seed, fitted.seed) == (True, 3, 0)
    check_is_fitted(fitted)
    with pytest.raises(NotFittedError):
        check_is_fitted(unfitted)
    assert not hasattr(unfitted, "classes_")
    copied = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(copied.predict_proba(images), fitted.predict_proba(images))
    default_scores, accuracy = (
        cross_val_score(
            create_fixed_classifier(), images, labels, cv=2, scoring=scoring, error_score="raise"
        )
        for scoring in (None, "accuracy")
    )
    assert default_scores.tolist() == accuracy.tolist()


@pytest.mark.slow
def test_predict_series_or_frame_returns_same_type(fitted, tmp_path):
    files = sorted(
        save_class_directories(tmp_path, *make_stripe_images(12), CLASS_NAMES).rglob("*.png")
    )
    paths, expected = [str(file) for file in files], fitted.predict(files).tolist()
    series = pd.Series(paths, index=range(24, 0, -2))
    for images in (series, series.to_frame()):
        for result in (fitted.predict(images), fitted.predict_table(images)["label"]):
            assert (result.tolist(), result.index.equals(series.index)) == (expected, True)
    for images in (pl.Series(paths), pl.DataFrame({"path": paths})):
        for result in (fitted.predict(images), fitted.predict_table(images)["label"]):
            assert (type(result), result.to_list()) == (pl.Series, expected)
    labels = pd.Series([file.parent.name for file in files])
    assert create_fixed_classifier().fit(series.to_frame(), labels).classes_.tolist() == CLASS_NAMES
    assert len(fitted.predict(pd.Series([tmp_path]))) == 12
    files[1].write_bytes(b"corrupt")
    with pytest.warns(DataWarning):
        assert fitted.predict_table(series).index.equals(series.index.delete(1))
