"""Lays out the report's line charts. The template draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 360, 230
LEFT, RIGHT, TOP, BOTTOM = 48, 348, 12, 190

Points = Sequence[tuple[float | None, float | None]]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]  # position and text
    y_ticks: list[tuple[float, str]]
    series: list[tuple[str, str, list[tuple[float, float]]]]  # legend, CSS class, positions


def chart(title: str, x_label: str, y_label: str, series: Sequence[tuple[str, str, Points]]) -> Chart:
    """Points with an undefined coordinate are left out."""
    defined = [[(x, y) for x, y in points if x is not None and y is not None] for _, _, points in series]
    xs, ys = (_ticks([point[axis] for points in defined for point in points]) for axis in (0, 1))

    def place(value: float, ticks: list[float], start: float, end: float) -> float:
        return round(start + (value - ticks[0]) / (ticks[-1] - ticks[0]) * (end - start), 1)

    return Chart(
        title,
        x_label,
        y_label,
        [(place(x, xs, LEFT, RIGHT), f"{x:g}") for x in xs if x_label != "epoch" or x == int(x)],
        [(place(y, ys, BOTTOM, TOP), f"{y:g}") for y in ys],
        [
            (legend, style, [(place(x, xs, LEFT, RIGHT), place(y, ys, BOTTOM, TOP)) for x, y in points])
            for (legend, style, _), points in zip(series, defined, strict=True)
        ],
    )


def _ticks(values: list[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values, default=0), max(values, default=1)
    if high - low < 1e-3:
        low, high = low - 0.5, high + 0.5
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 5.001)
    return [round(step * n, 6) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
