"""The report's line charts, as SVG."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Line(NamedTuple):
    label: str
    colour: str
    style: str  # in Matplotlib's notation
    points: Sequence[tuple[float | None, float | None]]


def chart(title: str, x_label: str, y_label: str, lines: Sequence[Line]) -> str:
    """An `<svg>` element. A training machine may lack Matplotlib, and gets a sentence in its place."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        return f"<p>Install Matplotlib to see this chart: {title}.</p>"
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": title, "font.size": 9}):
        figure = Figure((3.7, 2.7), layout="constrained")
        axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
        for label, colour, style, points in lines:
            axes.plot(
                *np.array(points, float).T, style, color=colour, label=label, ms=11 if style == "*" else 5
            )
        axes.locator_params(axis="x", integer=x_label == "epoch")
        axes.grid(axis="y", color="#e8ebef")
        axes.legend(frameon=False, fontsize=8)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]
