"""Diagram primitives: boxes and connectors. x is in percent of the width, and y in pixels."""

from typing import NamedTuple


class Box(NamedTuple):
    left: float
    width: float
    center_y: float
    style: str
    text: str
    detail: str = ""

    @property
    def right(self) -> float:
        return self.left + self.width


class Connector(NamedTuple):
    path: str
    style: str
    stroke_width: float = 1.5


class Drawing(NamedTuple):
    height: float
    boxes: list[Box]
    connectors: list[Connector]
    caption: str


def build_bezier_path(
    start: tuple[float, float], end: tuple[float, float], start_offset: float, end_offset: float
) -> str:
    """Return a cubic SVG path whose control points are offset in x from `start` and `end`."""
    (x0, y0), (x1, y1) = start, end
    return f"M{x0:g} {y0:g}C{x0 + start_offset:g} {y0:g} {x1 + end_offset:g} {y1:g} {x1:g} {y1:g}"
