import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eciton.convolutional.augmentation import augment_batch
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.training import compute_mixed_loss

RAMP = torch.arange(7 * 9, dtype=torch.uint8).view(1, 7, 9, 1).expand(300, 7, 9, 1)
# Alternating black and white images, so that mixing always combines opposite colours.
SOLID = (torch.arange(400) % 2 * 255).to(torch.uint8).view(-1, 1, 1, 1).expand(400, 8, 12, 3)


def apply_augmentation(pixels, seed=0, **settings):
    return augment_batch(pixels, TrainingRecipe(**settings), np.random.default_rng(seed))


def test_augment_default_recipe_changes_nothing():
    pixels, mix_fractions = apply_augmentation(RAMP)
    assert torch.equal(pixels, RAMP)
    assert mix_fractions is None


def test_augment_flips_mirror_half_of_images():
    pixels = apply_augmentation(RAMP, flips=True).pixels
    is_flipped, is_unchanged = ((pixels == other).all((1, 2, 3)) for other in (RAMP.flip(2), RAMP))
    assert (is_flipped ^ is_unchanged).all()
    assert 120 < is_flipped.sum() < 180


def test_augment_shift_covers_all_offsets_and_replicates_border():
    padded = np.pad(RAMP[0, :, :, 0], 2, "edge")
    crops = {padded[y : y + 7, x : x + 9].tobytes() for y in range(5) for x in range(5)}
    assert {image.numpy().tobytes() for image in apply_augmentation(RAMP, shift=2).pixels} == crops


def test_augment_cutout_masks_one_bounded_box():
    pixels, mix_fractions = apply_augmentation(SOLID, cutout=0.5)
    is_masked = (pixels == 127.5).all(3)
    heights, widths = is_masked.any(2).sum(1), is_masked.any(1).sum(1)
    assert torch.equal(is_masked.sum((1, 2)), heights * widths)
    assert (heights.min(), heights.max(), widths.min(), widths.max()) == (2, 4, 3, 6)
    assert mix_fractions is None


@pytest.mark.slow
@given(st.sampled_from(["cutmix", "mixup"]), st.integers(0, 99))
def test_augment_mix_fractions_match_mixed_pixels(method, seed):
    pixels, mix_fractions = apply_augmentation(SOLID, seed, **{method: 1})
    mixed_fractions = (pixels.float() - SOLID).abs().mean((1, 2, 3)) / 255
    assert mixed_fractions.tolist() == pytest.approx(mix_fractions.tolist(), abs=1e-5)
    assert mix_fractions.std() > 0.1
    assert (len(pixels.unique()) == 2) == (method == "cutmix")


def test_augment_mixing_rate_matches_recipe():
    mixed = [
        apply_augmentation(SOLID[:4], seed, cutmix=0.2, mixup=0.3).mix_fractions
        for seed in range(1000)
    ]
    assert 440 < sum(fractions is not None for fractions in mixed) < 560


def test_mixed_loss_weights_both_labels():
    probabilities = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6]])
    loss = compute_mixed_loss(
        probabilities.log(), torch.tensor([0, 1, 2]), torch.tensor([0.25, 0, 1])
    )
    expected = 0.75 * np.log(0.5) + 0.25 * np.log(0.25) + np.log(0.8) + np.log(0.2)
    assert loss.item() == pytest.approx(-expected / 3)
