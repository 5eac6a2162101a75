"""Ranks predictions by a description such as `Backpack Hat -LongSleeve`."""

import heapq
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lgnet.drawing import BOX_COLOURS, Line, Tile, draw_sheet
from lgnet.errors import ImageError, LGNetError, find_name
from lgnet.images import decode, read_bytes
from lgnet.predictor import Prediction
from lgnet.records import Records

Query = dict[str, bool]  # whether each attribute is wanted


@dataclass(frozen=True)
class Match:
    image: str
    score: float
    prediction: Prediction


def parse_query(description: str, attributes: Sequence[str]) -> Query:
    """Names in any letter case, apart by spaces or commas. A minus negates; double quotes keep spaces."""
    query: Query = {}
    for sign, quoted, bare in re.findall(r'([-+]?)(?:"([^"]+)"|([^\s,]+))', description):
        name = attributes[find_name(quoted or bare, attributes)]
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
        chances = (
            prediction[name].probability if wanted else 1 - prediction[name].probability
            for name, wanted in query.items()
        )
        return Match(image, math.prod(chances), prediction)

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
        tile.lines.append(Line(f"score {match.score:.3f}", "black"))
        for name, colour in colours.items():
            found = match.prediction[name]
            tile.lines.append(Line(f"{name} {found.probability:.2f}", colour))
            if found.box:
                shares = [
                    corner / side for corner, side in zip(found.box, 2 * pixels.shape[1::-1], strict=True)
                ]
                tile.boxes.append((shares, colour))
        tiles.append(tile)
    draw_sheet(tiles, output, title)
