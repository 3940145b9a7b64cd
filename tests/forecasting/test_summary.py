import pytest

from eciton.forecasting.summary import ModelKind


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("network", ModelKind.NETWORK),
        ("team of 12", ModelKind.ENSEMBLE),
        ("last value", ModelKind.BASELINE),
        ("linear, 32 lags, pruned", ModelKind.BASELINE),
    ],
)
def test_model_kind_from_stored_origin_is_recognized(origin, expected):
    assert ModelKind.from_origin(origin) is expected
