import numpy as np
import polars as pl
import pytest

from eciton import Forecaster, InputError


def make_walk(row_count):
    noise = np.random.default_rng(0).normal(size=(2, row_count))
    return pl.DataFrame({"y": noise[0].cumsum(), "price": noise[1]})


def test_fit_above_value_limit_is_rejected():
    expected = r"500,000 rows at a horizon of 1,000 .* limit is 250,000,000. Pass at most 250,000"
    with pytest.raises(InputError, match=expected):
        Forecaster("y", 1000).fit(make_walk(500_000))


@pytest.mark.slow
def test_long_data_is_rejected_except_from_last_row():
    options = {"strategy": "fixed", "evaluations": 1, "epochs": 1, "season": "none"}
    fitted, long_walk = Forecaster("y", 300, **options).fit(make_walk(2200)), make_walk(900_000)
    with pytest.raises(InputError, match="limit is 100,000,000"):
        fitted.predict(long_walk, every_row=True)
    with pytest.raises(InputError, match="limit is 250,000,000"):
        fitted.evaluate(long_walk)
    assert len(fitted.predict(long_walk.with_columns(pl.col("y") / 100))) == 300
