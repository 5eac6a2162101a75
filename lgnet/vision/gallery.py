"""A page of crops with captions, in one file without scripts."""

import base64
from collections.abc import Iterable
from html import escape
from pathlib import Path

import numpy as np

from lgnet.base.console import printable
from lgnet.base.files import write_text
from lgnet.base.user_output import check_output
from lgnet.vision.crops import encode
from lgnet.vision.images import fitted

Figure = tuple[np.ndarray, list[str]]  # the first line stands out

_SIZE = (168, 120)
_HEAD = """<!doctype html>
<meta name="generator" content="LG-Net gallery 1">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
  body { font: 15px/1.4 system-ui, sans-serif; color: #1c2430; background: #fff; margin: 16px 24px; }
  h2 { font-size: 1.05em; border-bottom: 1px solid #d5dae1; } p { max-width: 78ch; }
  div { display: flex; flex-wrap: wrap; gap: 10px; }
  figure { margin: 0; width: 120px; font-size: 12px; overflow-wrap: anywhere; } img { display: block; }
</style>
"""


def check_gallery(path: Path) -> None:
    check_output(
        path, "a page that LG-Net made", lambda path: b'content="LG-Net gallery' in path.read_bytes()
    )


def write_gallery(
    path: Path, title: str, advice: str, sections: Iterable[tuple[str, Iterable[Figure]]]
) -> None:
    parts = [_HEAD, f"<title>{_text(title)}</title>\n<h1>{_text(title)}</h1>\n<p>{_text(advice)}</p>\n"]
    for heading, figures in sections:
        parts += [f"<h2>{_text(heading)}</h2>\n<div>\n", *map(_figure, figures), "</div>\n"]
    write_text(path, "".join(parts))


def _figure(figure: Figure) -> str:
    pixels, (first, *lines) = figure
    small = fitted(pixels, _SIZE)
    data, caption = base64.b64encode(encode(small, ".jpg")).decode(), "<br>".join(map(_text, lines))
    image = f'<img src="data:image/jpeg;base64,{data}" alt="">'
    return f"<figure>{image}<figcaption><b>{_text(first)}</b><br>{caption}</figcaption></figure>\n"


def _text(text: str) -> str:
    return escape(printable(text))
