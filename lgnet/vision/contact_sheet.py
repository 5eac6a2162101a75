"""Contact sheets: a grid of images with boxes, heat maps and captions."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lgnet.base.console import note, printable
from lgnet.base.errors import LGNetError
from lgnet.base.user_output import check_output, output_file
from lgnet.vision.images import fitted

BOX_COLOURS = ("#e6194b", "#0a84ff", "#1a9e3f", "#e07b00", "#9a32cd")
SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
_MARK = "LG-Net contact sheet"

# In pixels.
_WIDTH, _HEIGHT, _GAP, _LINE, _TITLE = 150, 260, 14, 14, 34
_CHARACTERS = 24
_MAX_LINES = 24
# Matplotlib's own font first; the others add scripts, where they are installed.
_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Arial Unicode MS",
    "Nirmala UI",
)


class Line(NamedTuple):
    text: str
    colour: str


@dataclass
class Tile:
    """Boxes are (x0, y0, x1, y1) as shares of the image."""

    pixels: np.ndarray
    lines: list[Line]
    boxes: list[tuple[Any, str]] = field(default_factory=list)  # with their colours
    thin_boxes: list[Any] = field(default_factory=list)
    heat: tuple[np.ndarray, Any] | None = None  # a map, and the box that it covers

    @staticmethod
    def of(pixels: np.ndarray, title: str) -> "Tile":
        """Keeps only as many pixels as a sheet shows."""
        return Tile(fitted(pixels, (_HEIGHT, _WIDTH)), [Line(title, "#555555")] if title else [])


def check_picture(path: Path) -> None:
    """Refuses a name that we cannot draw to, or one that holds another picture."""
    if path.suffix.lower() not in SUFFIXES:
        raise LGNetError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    check_output(path, "a sheet that this LG-Net drew", lambda path: _MARK.encode() in path.read_bytes())


def draw_sheet(tiles: Sequence[Tile], path: Path, title: str, columns: int = 8) -> None:
    from matplotlib import font_manager, rc_context  # slow
    from matplotlib.figure import Figure

    captions = [_wrap(tile.lines) for tile in tiles]
    columns = min(columns, len(tiles))
    starts = range(0, len(tiles), columns)
    heights = [_HEIGHT + _GAP + _LINE * max(map(len, captions[start : start + columns])) for start in starts]
    width, height = max(_GAP + columns * (_WIDTH + _GAP), 2 * _GAP + 8 * len(title)), _TITLE + sum(heights)
    installed = {font.name for font in font_manager.fontManager.ttflist}
    style: Any = {
        "font.family": [name for name in _FONTS if name in installed],
        "text.parse_math": False,
        "svg.fonttype": "none",
    }

    with rc_context(style), warnings.catch_warnings(record=True) as caught:
        figure = Figure(figsize=(width / 100, height / 100), dpi=100)
        figure.text(_GAP / width, 1 - 10 / height, printable(title), va="top", size=10)
        for number, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
            row, column = divmod(number, columns)
            left, bottom = _GAP + column * (_WIDTH + _GAP), height - _TITLE - sum(heights[:row]) - _HEIGHT
            tall, wide = tile.pixels.shape[:2]
            _draw_tile(figure.add_axes((left / width, bottom / height, wide / width, tall / height)), tile)
            for position, line in enumerate(caption):
                top = bottom - 3 - position * _LINE
                figure.text(left / width, top / height, line.text, va="top", size=8, color=line.colour)
        form = path.suffix[1:].lower()
        mark: Any = {"pil_kwargs": {"comment": _MARK}} if "jp" in form else {"metadata": {"Creator": _MARK}}
        with output_file(path) as temporary, temporary.open("wb") as file:
            figure.savefig(file, format=form, **mark)
    if any("missing from font" in str(warning.message) for warning in caught):
        note("No installed font has all the letters. Install Noto Sans CJK, or draw an .svg for a browser.")


def _draw_tile(axes: Any, tile: Tile) -> None:
    from matplotlib.colors import CenteredNorm
    from matplotlib.patches import Rectangle

    axes.imshow(tile.pixels, extent=(0, 1, 1, 0), aspect="auto")
    if tile.heat:
        heat, (x0, y0, x1, y1) = tile.heat
        # Centred on zero, or the map of an absent attribute would glow wherever it is least negative.
        colours = {"cmap": "turbo", "norm": CenteredNorm(), "alpha": 0.45}
        axes.imshow(heat, extent=(x0, x1, y1, y0), aspect="auto", interpolation="bilinear", **colours)
    outlines = [(box, "yellow", 0.8) for box in tile.thin_boxes] + [(*entry, 2) for entry in tile.boxes]
    for (x0, y0, x1, y1), colour, thickness in outlines:
        axes.add_patch(
            Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=colour, lw=thickness, clip_on=False)
        )
    axes.set(xlim=(0, 1), ylim=(1, 0))
    axes.set_axis_off()


def _wrap(lines: list[Line]) -> list[Line]:
    wrapped = [
        Line(part, line.colour)
        for line in lines
        for part in textwrap.wrap(printable(line.text), _CHARACTERS, max_lines=3, placeholder="...")
    ]
    return wrapped if len(wrapped) <= _MAX_LINES else [*wrapped[:_MAX_LINES], Line("...", "black")]
