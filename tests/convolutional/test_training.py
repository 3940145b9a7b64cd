import math

import numpy as np
import pytest
import torch

from eciton.convolutional.devices import DeviceContext, limit_torch_threads
from eciton.convolutional.examples import BatchSampler, ImageDataset
from eciton.convolutional.final_training import FinalTraining
from eciton.convolutional.inference import ImagePredictor, is_significantly_worse
from eciton.convolutional.recipes import THESIS_RECIPES, TrainingRecipe
from eciton.convolutional.training import DivergedError, ImageTrainer
from tests.convolutional.reference_design import REFERENCE_DESIGN
from tests.shapes import make_diagonal_images, make_stripe_images

CPU = DeviceContext(torch.device("cpu"))
SMALL_RECIPE = TrainingRecipe(filters=2, batch=16)


def build_dataset(images, labels):
    return ImageDataset(images[..., None], labels, labels.max() + 1)


def train_network(steps=2, recipe=SMALL_RECIPE, device_context=CPU, seconds=math.inf):
    trainer = ImageTrainer(
        REFERENCE_DESIGN,
        build_dataset(*make_stripe_images()),
        recipe,
        device_context,
        np.random.default_rng(0),
    )
    list(trainer.run_cycle(steps, seconds))
    return trainer.finalize_network()


def flatten_weights(result):
    return torch.cat([values.flatten() for values in result.network.state_dict().values()])


@pytest.mark.slow
def test_trainer_learns_without_using_global_generator():
    rng_state = torch.get_rng_state()
    result = train_network(40, SMALL_RECIPE.with_changes(filters=4))
    assert result.step_count == 40
    assert (
        ImagePredictor(result.network)
        .compute_scores(build_dataset(*make_stripe_images(seed=1)))
        .accuracy
        > 0.9
    )
    assert torch.equal(torch.get_rng_state(), rng_state)


CHANGES = {
    **{"cells": 2, "filters": 3, "images": 30, "batch": 8, "optimizer": "adam", "clip": 0.01},
    **{"weight_decay": 1, "peak_rate": 0.1, "base_rate": 0.01, "peak_at": 0.5, "flips": True},
    **{"dropout": (0, 0, 0, 0.5), "shift": 1, "cutout": 0.5, "mixup": 1, "cutmix": 1},
    **{"standardise": False, "recalibrate": False},
}


@pytest.fixture(scope="module")
def default_weights():
    actual = flatten_weights(train_network())
    assert torch.equal(actual, flatten_weights(train_network()))
    return actual


@pytest.mark.slow
@pytest.mark.parametrize("key", CHANGES)
def test_trainer_each_setting_changes_weights(key, default_weights):
    assert not torch.equal(
        flatten_weights(train_network(recipe=SMALL_RECIPE.with_changes(**{key: CHANGES[key]}))),
        default_weights,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", THESIS_RECIPES)
def test_thesis_recipe_scales_pixels_to_unit_range(name):
    scaling = train_network(
        1, THESIS_RECIPES[name].with_changes(batch=8, cells=1, filters=2)
    ).network.scaling
    assert scaling(torch.tensor([0, 255]).view(1, 1, 2, 1)).flatten().tolist() == [0, 1]


def test_run_cycle_stops_at_time_limit():
    assert train_network(10**6, seconds=0).step_count == 1


@pytest.mark.slow
def test_trainer_divergence_and_memory_limit_raise():
    with pytest.raises(DivergedError):
        train_network(20, SMALL_RECIPE.with_changes(peak_rate=1e30))
    with pytest.raises(MemoryError, match="smaller batch"):
        train_network(device_context=DeviceContext(CPU.device, memory_limit_bytes=10_000))


@pytest.mark.parametrize(("balance", "fraction"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_batch_sampler_oversamples_rare_classes(balance, fraction):
    labels = (np.arange(200) < 20).astype(np.int64)
    sampler = BatchSampler(labels, 50, balance, np.random.default_rng(0))
    assert labels[[sampler.sample_batch() for _ in range(80)]].mean() == pytest.approx(
        fraction, abs=0.02
    )


def test_batch_sampler_epoch_has_each_image_once():
    sampler = BatchSampler(np.arange(30) % 3, 20, 0.5, np.random.default_rng(0))
    first, second = (
        np.concatenate([sampler.sample_batch() for _ in range(3)]).reshape(2, 30).tolist()
    )
    assert sorted(first) == sorted(second) == list(range(30))
    assert first != second


@pytest.mark.slow
@pytest.mark.parametrize(
    ("generate_images", "flips"), [(make_stripe_images, True), (make_diagonal_images, False)]
)
def test_final_training_flips_only_flip_invariant_data(generate_images, flips):
    full_dataset = build_dataset(*generate_images(240))
    training, validation = (
        full_dataset.take_first_rows(180),
        full_dataset.slice_rows(slice(180, None)),
    )
    final_training = FinalTraining(
        REFERENCE_DESIGN,
        training,
        SMALL_RECIPE.with_changes(filters=4, flips=None, epochs=4),
        CPU,
        0,
    )
    result = final_training.train_network(validation, full_dataset, math.inf, lambda _: True)
    assert (result.recipe.flips, result.image_count, result.step_count) == (flips, 240, 60)
    assert (
        ImagePredictor(result.network)
        .compute_scores(build_dataset(*generate_images(seed=1)))
        .accuracy
        > 0.9
    )


@pytest.mark.slow
@pytest.mark.parametrize("thread_count", [1, 2, 3])
def test_predictor_multithreaded_batches_preserve_order(thread_count):
    network = train_network().network
    pixels = np.random.default_rng(0).integers(256, size=(67, 80, 80, 1), dtype=np.uint8)
    pixels //= np.arange(1, 68, dtype=np.uint8)[:, None, None, None]
    with limit_torch_threads(thread_count), torch.no_grad():
        actual = ImagePredictor(network).predict_log_probabilities(pixels)
        assert torch.get_num_threads() == thread_count
        expected = network(torch.tensor(pixels)).log_softmax(1).numpy()
    assert np.ptp(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.slow
def test_compute_scores_matches_manual_calculation(monkeypatch):
    predictor = ImagePredictor(train_network().network)
    probabilities = np.array([[0.5, 0.3, 0.2], [0.6, 0.2, 0.2], [0.1, 0.8, 0.1], [0.7, 0.1, 0.2]])
    monkeypatch.setattr(predictor, "predict_log_probabilities", lambda _: np.log(probabilities))
    scores = predictor.compute_scores(ImageDataset(None, np.array([0, 0, 0, 2]), 3))
    assert (scores.accuracy, scores.by_class) == (0.5, [pytest.approx(2 / 3), None, 0])
    assert scores.balanced_accuracy == pytest.approx(1 / 3)
    assert scores.loss == pytest.approx(-np.log(0.5 * 0.6 * 0.1 * 0.2) / 4)


@pytest.mark.parametrize(
    ("lost", "gained", "worse"), [(0, 0, False), (3, 0, False), (4, 0, True), (55, 45, False)]
)
def test_is_significantly_worse_requires_two_standard_errors(lost, gained, worse):
    correct = np.repeat([False, True, True], [lost, gained, 10])
    assert (
        is_significantly_worse(correct, np.repeat([True, False, True], [lost, gained, 10])) == worse
    )
