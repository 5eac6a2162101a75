"""Turns one column of a table into binary attributes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lgnet.errors import LGNetError
from lgnet.index import UNKNOWN

MAX_CATEGORIES = 100

# Spreadsheets save booleans in their own language.
_YES = ("1", "yes", "y", "true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина")
_NO = ("0", "no", "n", "false", "falsch", "faux", "falso", "onwaar", "ложь")
_UNKNOWN = ("", "?", "-", "unknown", "na", "n/a", "#n/a", "nan", "null")
_MEANINGS = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0) | dict.fromkeys(_UNKNOWN, UNKNOWN)


@dataclass
class Column:
    attributes: list[str]
    labels: np.ndarray  # (rows, attributes)
    problems: list[tuple[int, str]] = field(default_factory=list)


def token(cell: str) -> str:
    """A cell without what does not change its meaning: letter case, extra spaces, the zeros of 1.00."""
    text = unicodedata.normalize("NFKC", cell).casefold().replace("\u2212", "-").replace("\0", "")
    return re.sub(r"^\+?(-?\d+)(\.0*|,0{1,2})?(e\+?0+)?$", r"\1", " ".join(text.split()))


def person_id(cell: str) -> str:
    """Empty where the cell says that the person is not known."""
    return "" if token(cell) in (*_UNKNOWN, "-1") else token(cell)


def parse_coding(pairs: Sequence[str]) -> dict[str, int]:
    coding = {}
    for pair in pairs:
        value, _, meaning = pair.rpartition("=")
        if "=" not in pair or token(meaning) not in _MEANINGS:
            raise LGNetError(f"`coding` takes VALUE=yes, VALUE=no or VALUE=unknown, not {pair!r}.")
        coding[token(value)] = _MEANINGS[token(meaning)]
    return coding


def read_column(name: str, cells: Sequence[str], coding: dict[str, int], categorical: bool) -> Column:
    """Raises where the column as a whole is ambiguous. Single bad cells become problems."""
    tokens = {cell: token(cell) for cell in set(cells)}
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        counts[tokens[cell]] += count
    # A coding such as 1=no must not turn a plain 0/1 column upside down.
    plain = set(counts) <= set(_MEANINGS) and not set(counts) <= {*coding, *_UNKNOWN}
    meanings = _MEANINGS if plain else _MEANINGS | coding
    known = {value: count for value, count in counts.items() if meanings.get(value) != UNKNOWN}
    others = {value: count for value, count in known.items() if value not in meanings}
    answers = {meanings[value] for value in known if value in meanings}

    if others and not categorical:
        numbers = sorted(value for value in known if re.fullmatch(r"-?\d+([.,]\d+)?", value))
        codes = [value for value in numbers if value in others]
        rare = sum(others.values()) <= max(1, 0.05 * sum(known.values()))
        if codes and not (rare and len(answers) == 2 and not {"-1", "2"} & set(codes)):
            listed = ", ".join(numbers[:5]) + ", ..." * (len(numbers) > 5)
            example = "[-1=no] or [-1=unknown]" if "-1" in codes else "[1=no, 2=yes] or [2=unknown]"
            raise LGNetError(
                f"Column '{name}' holds {listed}, which is ambiguous. Say what the values mean with the "
                f"dataset's `coding`, such as {example}, or list the column under `categorical` or `ignore`."
            )
        categorical = len(answers) < 2 and not (answers and rare)
        if categorical and (len(known) < 2 or len(known) > max(10, sum(known.values()) / 2)):
            raise LGNetError(
                f"Column '{name}' holds {len(known)} different values, such as {min(others)!r}, and does not "
                "look like categories. List it under the dataset's `ignore` or `categorical`, or say what "
                "its values mean with `coding`, such as [x=yes, =no]."
            )

    if categorical:
        categories = sorted(known)
        if len(categories) > MAX_CATEGORIES:
            raise LGNetError(
                f"Column '{name}' has {len(categories):,} categories, over the limit of {MAX_CATEGORIES}. "
                "List it under the dataset's `ignore`."
            )
        numbering = {value: number for number, value in enumerate(categories)}
        chosen = np.array([numbering.get(tokens[cell], UNKNOWN) for cell in cells])[:, None]
        labels = np.where(chosen == UNKNOWN, UNKNOWN, chosen == np.arange(len(categories))).astype(np.int8)
        return Column([f"{name}={value}" for value in categories], labels)

    values = {cell: meanings.get(value, UNKNOWN) for cell, value in tokens.items()}
    problems = [
        (row, f"'{name}' is {cell!r}, not 0/1, yes/no or true/false (see `coding` and `categorical`)")
        for row, cell in enumerate(cells if others else ())
        if tokens[cell] in others
    ]
    return Column([name], np.array([values[cell] for cell in cells], np.int8)[:, None], problems)
