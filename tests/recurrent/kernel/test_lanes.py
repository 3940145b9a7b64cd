import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eciton.recurrent.kernel.lanes import pack_lanes


@given(st.lists(st.integers(1, 900), min_size=1, max_size=50), st.sampled_from([4, 16, 64]))
def test_pack_lanes_scores_each_row_once_after_history(lengths, window):
    bounds = np.cumsum([0, *lengths])
    rows = np.arange(bounds[-1], dtype=np.float32)[None]
    lanes = pack_lanes(rows, rows, bounds[:-1], bounds[1:], window)
    is_scored = ~np.isnan(lanes.targets)
    np.testing.assert_array_equal(np.sort(lanes.targets[is_scored]), rows[0])
    np.testing.assert_array_equal(lanes.inputs[is_scored], lanes.targets[is_scored])
    assert lanes.target_counts.sum() == bounds[-1]
    assert not lanes.continues[0].any()

    for lane in range(lanes.continues.shape[1]):
        resets = np.flatnonzero(lanes.continues[:, lane] == 0)[1:] * window
        segments = np.split(lanes.inputs[..., lane].ravel(), resets)
        for segment, mask in zip(
            segments, np.split(is_scored[..., lane].ravel(), resets), strict=True
        ):
            if mask.any():
                history = segment[: np.flatnonzero(mask)[-1] + 1]
                series = np.searchsorted(bounds, history, side="right")
                assert (np.diff(history) == 1).all()
                assert len(set(series)) == 1
                assert history[0] in bounds or mask.argmax() >= 32


def test_pack_lanes_rejects_unaligned_window():
    rows = np.zeros((1, 9), np.float32)
    with pytest.raises(ValueError, match="multiple of 4"):
        pack_lanes(rows, rows, np.array([0]), np.array([9]), 6)
