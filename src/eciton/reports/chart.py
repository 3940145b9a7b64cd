"""Charts as SVG paths in a 100 x 100 view box, which the page scales.

Labels are HTML outside the SVG, so they keep their font size on any screen and render in any
writing system.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eciton.utils.arrays import Float64Array

ChartValues = ArrayLike | Sequence[float | None]  # None or NaN breaks a line
Ticks = Sequence[tuple[float, str]]
_AXIS_MARGIN_FRACTION = 0.04


class Mark(NamedTuple):
    kind: Literal["line", "dots", "band"]
    style: str  # a CSS class in style.css
    label: str  # for the legend, or empty
    x: ChartValues
    y: ChartValues
    upper: ChartValues = ()  # the upper edge of a band
    # Drawn beside the dots. If two labels would overlap, only the later one is drawn.
    point_labels: Sequence[str] = ()


class Chart(NamedTuple):
    """A laid-out chart. Positions are in percent, from the left and from the top."""

    x_label: str
    y_label: str
    x_ticks: Ticks
    y_ticks: Ticks
    paths: list[tuple[Mark, str]]
    point_labels: list[tuple[float, float, str]]


class _Axis:
    def __init__(self, arrays: Sequence[ChartValues], allow_log: bool = False) -> None:
        values = np.concatenate([np.asarray(array, np.float64) for array in arrays])
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
        self._is_integer = bool((values % 1 == 0).all())
        self._is_logarithmic = allow_log and low > 0 and high > 8 * low
        low, high = self._scale_values([low, high]).tolist()
        margin = _AXIS_MARGIN_FRACTION * (high - low) or 0.1 * abs(high) or 0.5
        self._low, self._high = low - margin, high + margin

    def compute_positions(self, values: ChartValues) -> Float64Array:
        span = self._high - self._low
        fractions: Float64Array = (self._scale_values(values) - self._low) / span
        return (100 * fractions).round(2)

    def compute_ticks(self) -> Ticks:
        if self._is_logarithmic:
            mantissas = (1, 2, 5) if self._high - self._low < 2 else (1,)
            powers = range(math.floor(self._low), math.ceil(self._high))
            values = [mantissa * 10.0**power for power in powers for mantissa in mantissas]
            return [(value, f"{value:,.7g}") for value in values]
        min_step = max((self._high - self._low) / 6, self._is_integer)
        power = math.floor(math.log10(min_step))
        step = next(n * 10.0**power for n in (1, 2, 5, 10) if n * 10.0**power >= min_step)
        values = [n * step for n in range(int(self._low // step), int(self._high // step) + 1)]
        magnitude = math.floor(math.log10(max(-self._low, self._high)))
        decimals = max(-math.floor(math.log10(step)), 0)
        spec = f",.{decimals}f" if -5 < magnitude < 6 else f".{max(magnitude - power + 1, 1)}g"
        return [(value, format(value, spec)) for value in values]

    def position_ticks(self, ticks: Ticks) -> list[tuple[float, str]]:
        positions = self.compute_positions([value for value, _ in ticks]).tolist()
        pairs = zip(positions, ticks, strict=True)
        return [(position, text) for position, (_, text) in pairs if 0 <= position <= 100]

    def _scale_values(self, values: ChartValues) -> Float64Array:
        array = np.asarray(values, np.float64)
        return np.log10(array) if self._is_logarithmic else array


def build_chart(
    marks: Sequence[Mark],
    x_label: str,
    y_label: str,
    *,
    log_x: bool = False,
    x_ticks: Ticks | None = None,
    y_includes: Sequence[float] = (),
) -> Chart:
    """Lay out `marks` on shared axes.

    `log_x` applies only if the x values are positive and span more than a factor of 8. The y axis
    is extended to contain `y_includes`.
    """
    x_axis = _Axis([mark.x for mark in marks], log_x)
    y_axis = _Axis([y_includes, *(values for mark in marks for values in (mark.y, mark.upper))])
    paths = []
    labels: list[tuple[float, float, str]] = []
    for mark in marks:
        x, y = x_axis.compute_positions(mark.x), 100 - y_axis.compute_positions(mark.y)
        upper = 100 - y_axis.compute_positions(mark.upper)
        paths.append((mark, _build_svg_path(mark.kind, x, y, upper)))
        points = list(zip(x.tolist(), y.round(2).tolist(), mark.point_labels, strict=False))
        for left, top, text in reversed(points):
            if all(abs(left - x0) > 3 * len(text) or abs(top - y0) > 6 for x0, y0, _ in labels):
                labels.append((left, top, text))
    x_ticks = x_axis.position_ticks(x_ticks or x_axis.compute_ticks())
    y_ticks = [
        (round(100 - position, 2), text)
        for position, text in y_axis.position_ticks(y_axis.compute_ticks())
    ]
    return Chart(x_label, y_label, x_ticks, y_ticks, paths, labels)


def _build_svg_path(kind: str, x: Float64Array, y: Float64Array, upper: Float64Array) -> str:
    finite_indices = np.flatnonzero(np.isfinite(y))
    points = [f"{x[index]:g} {y[index]:g}" for index in range(len(x))]
    if kind == "dots":
        return "".join(dict.fromkeys(f"M{points[index]}h0" for index in finite_indices))
    subpaths = []
    for segment in np.split(finite_indices, np.flatnonzero(np.diff(finite_indices) > 1) + 1):
        vertices = [points[index] for index in segment]
        if kind == "band":
            vertices += [f"{x[index]:g} {upper[index]:g}" for index in segment[::-1]]
        if vertices:
            # The zero-length stroke "h0" renders an isolated point as a dot.
            subpaths.append(f"M{'L'.join(vertices)}h0")
    return "".join(subpaths)
