"""Ranks predictions by a description such as `Backpack or HandBag, Hat, -LongSleeve`."""

import heapq
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from lgnet.base.console import marked, note, print_table
from lgnet.base.errors import ImageError, LGNetError, find_name
from lgnet.inference.image_paths import names_files
from lgnet.inference.prediction_files import Records, read_records
from lgnet.inference.results import Person, Prediction
from lgnet.vision.contact_sheet import BOX_COLOURS, Line, Tile, draw_sheet
from lgnet.vision.crops import cut, split_name
from lgnet.vision.images import decode, read_bytes

Clause = dict[str, bool]  # whether each attribute is wanted. One of them is enough.
Query = list[Clause]  # all must hold


@dataclass(frozen=True)
class Match:
    image: str
    score: float
    prediction: Prediction
    passes: bool  # whether the model's decisions agree with the description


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
    """Names in any letter case, apart by spaces or commas. A minus negates; double quotes keep spaces.

    `or` joins the terms on either side of it.
    """
    query: Query = []
    joins = False
    words = re.findall(r'([-+]?)(?:"([^"]+)"|([^\s,]+))', description)
    while words:
        sign, texts = words[0][0], [quoted or bare for _, quoted, bare in words]
        # The longest run of words that is a name, so that most names with spaces need no quotes.
        longest = next(
            (n for n, (later, quoted, _) in enumerate(words) if n and (later or quoted)), len(words)
        )
        count = next((n for n in range(longest, 1, -1) if _named(" ".join(texts[:n]), attributes)), 1)
        term, words = " ".join(texts[:count]), words[count:]
        if term.casefold() in ("or", "|") and not _named(term, attributes):
            if joins or sign or not (query and words):
                raise LGNetError("'or' must stand between two attributes, as in: HandBag or Backpack")
            joins = True
            continue
        name, *others = _named(term, attributes) or [attributes[find_name(term, attributes)]]
        if others:
            raise LGNetError(f"'{term}' could be {' or '.join([name, *others])}. Write the whole name.")
        query, joins = query if joins else [*query, {}], False
        if query[-1].setdefault(name, sign != "-") != (sign != "-"):
            raise LGNetError(f"The description asks both for and against '{name}'.")
    if not query:
        raise LGNetError(f"The description is empty. Choose from: {', '.join(attributes)}.")
    if both := [name for name in terms(query) if {name: True} in query and {name: False} in query]:
        raise LGNetError(f"The description asks both for and against '{both[0]}'.")
    return [clause for number, clause in enumerate(query) if clause not in query[:number]]


def terms(query: Query) -> list[str]:
    return list(dict.fromkeys(name for clause in query for name in clause))


def rank(records: Records, query: Query, top: int) -> list[Match]:
    """The best matches. The score is the chance that the description holds, were the terms independent."""
    names = set(terms(query))

    def match(image: str, prediction: Prediction) -> Match:
        if missing := names - prediction.attributes.keys():
            raise LGNetError(f"The prediction for {image} has no attribute '{min(missing)}'.")
        score, passes = 1.0, True
        for clause in query:
            # What cannot be seen is not known to be absent.
            seen = [(prediction[name], wanted) for name, wanted in clause.items() if prediction[name].visible]
            score *= 1 - math.prod(1 - a.probability if wanted else a.probability for a, wanted in seen)
            passes = passes and any(found.present == wanted for found, wanted in seen)
        return Match(image, score, prediction, passes)

    return heapq.nsmallest(top, (match(*record) for record in records), key=lambda m: (-m.score, m.image))


def read_saved(path: Path) -> tuple[Records, list[str]]:
    """Saved predictions and their attributes. A track's thumbnails count from the table's folder."""
    records = (
        (os.path.join(path.parent, image) if isinstance(found, Person) else image, found)
        for image, found in read_records(path)
    )
    if path.stat().st_size < 4 or (first := next(records, None)) is None:  # it may hold a byte order mark
        raise LGNetError(f"{path} holds no predictions.")
    return chain([first], records), list(first[1].attributes)


def print_matches(matches: Sequence[Match], query: Query) -> None:
    names, first = terms(query), matches[0].prediction

    def track(found: Prediction) -> list[object]:
        return [found.number, f"{found.first:.1f} to {found.last:.1f}"] if isinstance(found, Person) else []

    rows = [
        [
            place,
            f"{match.score:.3f}",
            *(f"{match.prediction[name].probability:.2f}" for name in names),
            "yes" if match.passes else "no",
            *track(match.prediction),
            match.image,
        ]
        for place, match in enumerate(matches, 1)
    ]
    shown = [marked(name, first[name].weak) for name in names]
    print_table(
        ["rank", "score", *shown, "match", *(["person", "seconds"] if track(first) else []), "image"], rows
    )
    if not any(match.passes for match in matches):
        note(
            "No match: none of these images passes the thresholds for every term. They are only the nearest."
        )


def draw_matches(matches: Sequence[Match], query: Query, output: Path, title: str) -> None:
    colours = {name: BOX_COLOURS[number % len(BOX_COLOURS)] for number, name in enumerate(terms(query))}
    tiles = []
    for place, match in enumerate(matches, 1):
        file, part = split_name(match.image)
        try:
            pixels = cut(decode(read_bytes(Path(file))), part)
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
                corners = np.subtract(found.box, 2 * part[:2] if part else 0)
                shares = corners / (2 * pixels.shape[1::-1])
                tile.boxes.append((shares, colour))
        tiles.append(tile)
    draw_sheet(tiles, output, title)
