"""The gated cells of EXAMM (Ororbia, ElSaid and Desell, 2019)."""

from eciton.recurrent.cells.stateless import STATE_BOUND
from eciton.recurrent.formula import Term, clamp, sigmoid, tanh

T = Term


def ugrnn(x: T, h: T, wg: T, ug: T, bg: T, wc: T, uc: T, bc: T) -> T:
    gate = sigmoid(wg * x + ug * h + bg)
    candidate = tanh(wc * x + uc * h + bc)
    return candidate + gate * (h - candidate)


def mgu(x: T, h: T, wg: T, ug: T, bg: T, wc: T, uc: T, bc: T) -> T:
    gate = sigmoid(wg * x + ug * h + bg)
    candidate = tanh(wc * x + bc + uc * h * gate)
    return h + gate * (candidate - h)


def gru(x: T, h: T, wz: T, uz: T, bz: T, wr: T, ur: T, br: T, wc: T, uc: T, bc: T) -> T:
    update = sigmoid(wz * x + uz * h + bz)
    reset = sigmoid(wr * x + ur * h + br)
    candidate = tanh(wc * x + bc + uc * h * reset)
    return candidate + update * (h - candidate)


def lstm(
    x: T, c: T, wi: T, ui: T, bi: T, wo: T, uo: T, bo: T, wg: T, ug: T, bg: T, wc: T, bc: T
) -> tuple[T, T]:
    input_gate = sigmoid(wi * x + ui * c + bi)
    output_gate = sigmoid(wo * x + uo * c + bo)
    forget_gate = sigmoid(wg * x + ug * c + (bg + 1))
    memory = clamp(forget_gate * c + input_gate * tanh(wc * x + bc), STATE_BOUND)
    return output_gate * memory, memory


def delta(x: T, h: T, v: T, alpha: T, beta1: T, beta2: T, bc: T, br: T) -> T:
    recurrent = v * h
    candidate = tanh((alpha + 2) * recurrent * x + (beta1 + 1) * recurrent + (beta2 + 1) * x + bc)
    return tanh(candidate + sigmoid(x + br) * (h - candidate))
