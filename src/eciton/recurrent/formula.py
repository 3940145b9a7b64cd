"""Expression graphs, from which both the code and the gradient of a formula are derived."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

TermOperation = Literal[
    "variable", "constant", "add", "subtract", "multiply", "tanh", "sigmoid", "clamp", "if_inside"
]

# tanh(x) ≈ x·P(x²)/Q(x²) on [-7, 7], a minimax fit with an absolute error below 2e-6 everywhere.
_TANH_LIMIT = 7.0
_TANH_NUMERATOR = (3.99374419e-06, 0.00229267534, 0.123217058, 1.0)
_TANH_DENOMINATOR = (0.000143936761, 0.0211498823, 0.45654368, 1.0)


@dataclass(frozen=True, eq=False)
class Term:
    """A node of an expression graph. Terms compare by identity."""

    operation: TermOperation
    operands: tuple[Term, ...] = ()
    constant: float = 0.0

    def __add__(self, other: Term | float) -> Term:
        return Term("add", (self, _to_term(other)))

    def __sub__(self, other: Term) -> Term:
        return Term("subtract", (self, other))

    def __rsub__(self, other: float) -> Term:
        return _to_term(other) - self

    def __mul__(self, other: Term | float) -> Term:
        return Term("multiply", (self, _to_term(other)))


def _to_term(value: Term | float) -> Term:
    return value if isinstance(value, Term) else Term("constant", constant=value)


def create_variable() -> Term:
    return Term("variable")


def tanh(term: Term) -> Term:
    return Term("tanh", (term,))


def sigmoid(term: Term) -> Term:
    return Term("sigmoid", (term,))


def clamp(term: Term, limit: float) -> Term:
    """Return `term` limited to the range ±`limit`."""
    return Term("clamp", (term, _to_term(limit)))


def sort_terms_topologically(results: Iterable[Term]) -> list[Term]:
    """Return each term that `results` depend on once, with operands before their users."""
    ordered: dict[Term, None] = {}

    def visit_term(term: Term) -> None:
        if term not in ordered:
            for operand in term.operands:
                visit_term(operand)
            ordered[term] = None

    for result in results:
        visit_term(result)
    return list(ordered)


class ArithmeticBackend(ABC):
    """A backend for `evaluate_terms`. It gives the kernel and the exports the same tanh."""

    @abstractmethod
    def constant(self, value: float) -> Any: ...

    @abstractmethod
    def add(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def subtract(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def multiply(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def divide(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def clamp(self, x: Any, limit: Any) -> Any: ...

    def tanh(self, x: Any) -> Any:
        x = self.clamp(x, self.constant(_TANH_LIMIT))
        square = self.multiply(x, x)
        numerator = self.multiply(x, self._evaluate_polynomial(_TANH_NUMERATOR, square))
        return self.divide(numerator, self._evaluate_polynomial(_TANH_DENOMINATOR, square))

    def sigmoid(self, x: Any) -> Any:
        half = self.constant(0.5)
        return self.add(half, self.multiply(half, self.tanh(self.multiply(half, x))))

    def _evaluate_polynomial(self, coefficients: Sequence[float], x: Any) -> Any:
        result = self.constant(coefficients[0])
        for coefficient in coefficients[1:]:
            result = self.add(self.multiply(result, x), self.constant(coefficient))
        return result


def evaluate_terms(
    results: Iterable[Term], known_values: Mapping[Term, Any], backend: object
) -> dict[Term, Any]:
    """Compute `results` from `known_values`, calling the method of `backend` for each operation."""
    values = dict(known_values)
    for term in sort_terms_topologically(results):
        if term not in values:
            arguments = [values[operand] for operand in term.operands] or [term.constant]
            values[term] = getattr(backend, term.operation)(*arguments)
    return values


# Maps a term and its gradient to the contribution to the gradient of each operand.
_CHAIN_RULE: dict[TermOperation, Callable[[Term, Term], tuple[Term, ...]]] = {
    "add": lambda _, gradient: (gradient, gradient),
    "subtract": lambda _, gradient: (gradient, gradient * -1.0),
    "multiply": lambda term, gradient: (gradient * term.operands[1], gradient * term.operands[0]),
    "tanh": lambda term, gradient: (gradient * (1 - term * term),),
    "sigmoid": lambda term, gradient: (gradient * (term * (1 - term)),),
    "clamp": lambda term, gradient: (
        Term("if_inside", (gradient, term, term.operands[1])),
        _to_term(0),
    ),
}


def compute_gradients(seeds: Mapping[Term, Term]) -> dict[Term, Term]:
    """Return the gradient of the loss at every term, by reverse-mode differentiation.

    `seeds` maps each result term to the gradient of the loss at that term.
    """
    gradients = dict(seeds)
    for term in reversed(sort_terms_topologically(seeds)):
        if term.operands:
            contributions = _CHAIN_RULE[term.operation](term, gradients[term])
            for operand, contribution in zip(term.operands, contributions, strict=True):
                previous = gradients.get(operand)
                gradients[operand] = contribution if previous is None else previous + contribution
    return gradients
