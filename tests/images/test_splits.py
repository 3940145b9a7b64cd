import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from eciton.images.splits import SplitRole, assign_stratified_splits, compute_stratified_order

HELD_OUT_ROLES = [SplitRole.VALIDATION, SplitRole.TEST]
SIZES = st.lists(st.integers(1, 200), min_size=2, max_size=8).map(np.array)
RNGS = st.integers(0, 99).map(np.random.default_rng)


def make_labels(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def count_split_images(sizes, rng):
    """Return the image counts with shape [classes, splits]."""
    labels = make_labels(sizes)
    roles = assign_stratified_splits(labels, np.arange(len(labels)), HELD_OUT_ROLES, rng)
    return np.bincount(3 * labels + roles, minlength=3 * len(sizes)).reshape(-1, 3)


@given(SIZES, RNGS)
def test_assign_splits_is_stratified_partition(sizes, rng):
    counts = count_split_images(sizes, rng)
    assert (counts.sum(axis=1) == sizes).all()
    assert (np.abs(counts[:, 1:] - 0.15 * sizes[:, None]) < 1).all()
    assert ((counts > 0) == (sizes[:, None] > np.arange(3))).all()


def test_assign_splits_limits_held_out_count():
    counts = count_split_images(np.array([90_000, 9_997, 3]), np.random.default_rng(0))
    assert counts[:, 1:].sum(axis=0).tolist() == [10_000, 10_000]
    assert np.abs(counts[:, 1] - [9_000, 1_000, 1]).max() <= 1


@given(SIZES, RNGS)
def test_assign_splits_groups_duplicates_and_trains_every_class(sizes, rng):
    labels = make_labels(sizes)
    images = labels * 10 + rng.integers(0, 12, len(labels))  # some occur in two classes
    _, first, inverse = np.unique(images, return_index=True, return_inverse=True)
    roles = assign_stratified_splits(labels, first[inverse], HELD_OUT_ROLES, rng)
    assert len(set(zip(images, roles, strict=True))) == len(first)
    assert set(labels[roles == SplitRole.TRAINING]) == set(labels)


@given(SIZES, RNGS)
def test_stratified_order_every_prefix_is_proportional(sizes, rng):
    labels = make_labels(sizes)
    order = compute_stratified_order(labels, rng)
    assert sorted(order) == list(range(len(labels)))
    assert sorted(labels[order[: len(sizes)]]) == list(range(len(sizes)))
    actual = np.eye(len(sizes))[labels[order]].cumsum(axis=0)
    expected = np.outer(np.arange(1, len(labels) + 1), sizes / len(labels))
    assert (np.abs(actual - expected) <= 1 + len(sizes) * sizes / len(labels)).all()
