"""Ranks predictions by a description such as `Backpack Hat -LongSleeve`."""

import heapq
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lgnet.base.console import marked, note
from lgnet.base.errors import ImageError, LGNetError, find_name
from lgnet.inference.image_paths import names_files
from lgnet.inference.prediction_files import Records
from lgnet.inference.predictor import Prediction
from lgnet.vision.contact_sheet import BOX_COLOURS, Line, Tile, draw_sheet
from lgnet.vision.images import decode, read_bytes

Query = dict[str, bool]  # whether each attribute is wanted


@dataclass(frozen=True)
class Match:
    image: str
    score: float
    prediction: Prediction
    passes: bool  # whether the model's decisions agree with every term


def split_words(words: Sequence[str], attributes: Sequence[str]) -> tuple[list[str], str]:
    """A command line's inputs and its description. The first word is an input, and the last is not."""
    count = 1
    while count < len(words) - 1 and names_files(words[count]):
        if _named(words[count].lstrip("+-"), attributes):
            if os.path.exists(words[count]):
                note(f"Taking '{words[count]}' as an attribute. For the files, write ./{words[count]}")
            break
        count += 1
    return list(words[:count]), " ".join(words[count:])


def _named(term: str, attributes: Sequence[str]) -> list[str]:
    """The attribute of this name, or else those with this value, as `red` is that of `top colour=red`."""
    term = term.casefold()
    whole = [name for name in attributes if name.casefold() == term]
    return whole or [name for name in attributes if name.casefold().partition("=")[2] == term]


def parse_query(description: str, attributes: Sequence[str]) -> Query:
    """Names in any letter case, apart by spaces or commas. A minus negates; double quotes keep spaces."""
    query: Query = {}
    words = re.findall(r'([-+]?)(?:"([^"]+)"|([^\s,]+))', description)
    while words:
        sign, texts = words[0][0], [quoted or bare for _, quoted, bare in words]
        # The longest run of words that is a name, so that most names with spaces need no quotes.
        longest = next(
            (n for n, (later, quoted, _) in enumerate(words) if n and (later or quoted)), len(words)
        )
        count = next((n for n in range(longest, 1, -1) if _named(" ".join(texts[:n]), attributes)), 1)
        term, words = " ".join(texts[:count]), words[count:]
        name, *others = _named(term, attributes) or [attributes[find_name(term, attributes)]]
        if others:
            raise LGNetError(f"'{term}' could be {' or '.join([name, *others])}. Write the whole name.")
        if query.setdefault(name, sign != "-") != (sign != "-"):
            raise LGNetError(f"The description asks both for and against '{name}'.")
    if not query:
        raise LGNetError(f"The description is empty. Choose from: {', '.join(attributes)}.")
    return query


def rank(records: Records, query: Query, top: int) -> list[Match]:
    """The best matches. The score is the chance that all terms hold, were they independent."""

    def match(image: str, prediction: Prediction) -> Match:
        if missing := query.keys() - prediction.attributes.keys():
            raise LGNetError(f"The prediction for {image} has no attribute '{min(missing)}'.")
        if not all(
            prediction[name].visible for name in query
        ):  # what cannot be seen is not known to be absent
            return Match(image, 0.0, prediction, False)
        chances = (
            prediction[name].probability if wanted else 1 - prediction[name].probability
            for name, wanted in query.items()
        )
        passes = all(prediction[name].present == wanted for name, wanted in query.items())
        return Match(image, math.prod(chances), prediction, passes)

    return heapq.nsmallest(top, (match(*record) for record in records), key=lambda m: (-m.score, m.image))


def draw_matches(matches: Sequence[Match], query: Query, output: Path, title: str) -> None:
    colours = {name: BOX_COLOURS[number % len(BOX_COLOURS)] for number, name in enumerate(query)}
    tiles = []
    for place, match in enumerate(matches, 1):
        try:
            pixels = decode(read_bytes(Path(match.image)))
        except ImageError as error:
            raise LGNetError(
                f"Cannot draw {match.image}: {error}. Run this where the paths are valid."
            ) from None
        tile = Tile.of(pixels, f"{place}. {Path(match.image).name}")
        tile.lines.append(
            Line(f"score {match.score:.3f}, {'match' if match.passes else 'no match'}", "black")
        )
        for name, colour in colours.items():
            found = match.prediction[name]
            tile.lines.append(Line(f"{marked(name, found.weak)} {found.probability:.2f}", colour))
            if found.box:
                shares = [
                    corner / side for corner, side in zip(found.box, 2 * pixels.shape[1::-1], strict=True)
                ]
                tile.boxes.append((shares, colour))
        tiles.append(tile)
    draw_sheet(tiles, output, title)
