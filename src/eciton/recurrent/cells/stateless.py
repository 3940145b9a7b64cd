"""Cells without internal state."""

from eciton.recurrent.formula import Term, clamp, sigmoid, tanh

T = Term

# Unbounded state, such as the published LSTM's memory, can grow without limit on a long series
# while it stays small on the segments used in training. Only output nodes are unbounded.
STATE_BOUND = 4


def linear(x: T, b: T) -> T:
    return x + b


def simple(x: T, b: T) -> T:
    return tanh(x + b)


def logistic(x: T, b: T) -> T:
    return sigmoid(x + b)


def product(x: T, y: T, bx: T, by: T) -> T:
    return clamp((x + bx) * (y + by), STATE_BOUND)


def total(x: T, b: T) -> T:
    return clamp(x + b, STATE_BOUND)


def gated(x: T, y: T, bx: T, by: T) -> T:
    """The gated linear unit (Dauphin et al., 2017): `y` gates `x`."""
    return clamp(x + bx, STATE_BOUND) * sigmoid((y + by) * 2.0)
