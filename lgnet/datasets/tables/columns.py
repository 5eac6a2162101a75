"""Reads one column as what it clearly is: yes or no, one category, or several choices. Otherwise it asks."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.datasets.tables.cells import (
    BLANKS,
    GUESS,
    MEANINGS,
    SEPARATORS,
    TICKS,
    choices,
    is_guess,
    is_number,
    is_unknown,
    token,
)
from lgnet.datasets.tables.questions import (
    ATTRIBUTE,
    CATEGORIES,
    CHOICES,
    IGNORE,
    PEOPLE,
    Unclear,
    meaning,
    sample,
)
from lgnet.datasets.tables.roles import role
from lgnet.store.index import UNKNOWN

MAX_CATEGORIES = 100

_ANY_JOINT = r"[,;|、+/&#]| and "
_SERIAL = re.compile(r"[^\W\d][-_ #]?\d|\d[-/.:]\d+[-/.:]\d|\d:\d")  # cam1, P07, a date or a time
_CODINGS: dict[tuple[str, ...], list[tuple[str, ...]]] = {
    ("-1", "1"): [("-1=no",), ("-1=unknown",)],
    ("-1", "0", "1"): [("-1=unknown",), ("-1=no", "0=unknown")],
    ("-1", "0"): [("-1=unknown",)],
    ("-1",): [("-1=no",), ("-1=unknown",)],
    ("1", "2"): [("1=no", "2=yes"), ("1=yes", "2=no")],
    ("0", "1", "2"): [("2=unknown",), ("0=unknown", "1=no", "2=yes")],
}


@dataclass
class Reading:
    """A column as attributes. One that is left out has none."""

    description: str
    attributes: list[str] = field(default_factory=list)
    labels: np.ndarray | None = None  # (rows, attributes)
    exclusive: bool = False
    problems: list[tuple[int, str]] = field(default_factory=list)


class Column:
    def __init__(self, name: str, cells: Sequence[str], coding: dict[str, int]) -> None:
        guesses = {cell: cell[: -len(GUESS)] for cell in set(cells) if is_guess(cell)}
        self.guessed = np.array([cell in guesses for cell in cells]) if guesses else None
        if guesses:  # `lgnet label` leaves empty what it is not sure of
            cells = [guesses.get(cell, cell) or "?" for cell in cells]
        self.name, self.cells, self._coding = name, cells, coding
        self._tokens = {cell: token(cell) for cell in set(cells)}
        self.counts: Counter[str] = Counter()
        for cell, count in Counter(cells).items():
            self.counts[self._tokens[cell]] += count
        # A coding such as 1=no must not turn a plain 0/1 column upside down.
        plain = all(value in MEANINGS for value in self.counts)
        coded = not plain or all(value in coding or is_unknown(value) for value in self.counts)
        self._meanings = MEANINGS | coding if coded else MEANINGS
        self.known = {
            value: count
            for value, count in self.counts.items()
            if not is_unknown(value) and self._meanings.get(value) != UNKNOWN
        }

    @cached_property
    def others(self) -> dict[str, int]:
        """The known values that say neither yes nor no."""
        return {value: count for value, count in self.known.items() if value not in self._meanings}

    def read(self, chosen: bool) -> Reading:
        """`chosen` says that the user has named it as an attribute. Single bad cells become problems."""
        if not self.known:
            return Reading("left out, as it holds no labels")
        named = "attribute" if chosen else role(self.name)
        answers = {self._meanings[value] for value in self.known if value not in self.others}
        if named == "record" and (self.others or len(answers) < 2) and set(self.known) != {"x"}:
            return Reading("left out, as it is about the image's origin or labelling")
        if named == "record":
            raise Unclear("may be about the image, not the person", IGNORE, ATTRIBUTE)
        rare = sum(self.others.values()) <= max(1, 0.05 * sum(self.known.values()))
        if any(map(is_number, self.others)) and not (rare and len(answers) == 2 and not self._has_code()):
            return self._numbers(named)
        if set(self.others) <= TICKS and not ("x" in self.others and (1 in answers or len(self.others) > 1)):
            return self._yes_or_no(dict.fromkeys(self.others, 1))
        if len(answers) == 2 or (answers and rare and not set(self.others) <= TICKS):
            return self._yes_or_no({})
        return self._words(named)

    def categories(self) -> Reading:
        return self._classes(lambda value: [value], sorted(self.known), exclusive=True)

    def choices(self, separators: str = _ANY_JOINT) -> Reading:
        names = {part for value in self.known for part in choices(value, separators)}
        names -= {"none", "nothing", "no"}
        return self._classes(lambda value: choices(value, separators), sorted(names), exclusive=False)

    def _has_code(self) -> bool:
        return bool({"-1", "2"} & set(self.others))

    def _numbers(self, named: str) -> Reading:
        if named != "attribute" and 1 < len(self.known) == len(self.cells):
            return Reading("left out, as it numbers the rows")
        numbers = tuple(sorted(filter(is_number, self.known)))
        codings = [meaning(*pairs) for pairs in _CODINGS.get(numbers, [])]
        few = [CATEGORIES] if len(self.known) <= MAX_CATEGORIES else []
        raise Unclear(
            f"holds the numbers {sample(numbers)}", *(codings + few if codings else [*few, IGNORE, PEOPLE])
        )

    def _yes_or_no(self, ticks: dict[str, int]) -> Reading:
        meanings = self._meanings | ticks
        yes, no = (sum(n for value, n in self.known.items() if meanings.get(value) == v) for v in (1, 0))
        blanks = [blank for blank in BLANKS if blank in self.counts]
        if yes and blanks and 5 * no <= min(yes, sum(self.counts[blank] for blank in blanks)):
            # Only the positives were marked. Were the rest unknown, a model would always say yes.
            if not ticks and not any(blank in self._coding for blank in blanks):
                answers = (meaning(*(f"{blank}={what}" for blank in blanks)) for what in ("no", "unknown"))
                raise Unclear("says yes or nothing, and hardly ever no", *answers)
            meanings |= {blank: self._coding.get(blank, 0 if ticks else UNKNOWN) for blank in blanks}
        values = {cell: meanings.get(value, UNKNOWN) for cell, value in self._tokens.items()}
        labels = np.array([values[cell] for cell in self.cells], np.int8)
        unknown, no, yes = np.bincount(labels + 1, minlength=3).tolist()
        bad = dict.fromkeys(self.others.keys() - ticks, "not 0/1, yes/no or true/false (see `coding`)")
        description = f"yes or no ({yes:,} yes, {no:,} no, {unknown:,} unknown)"
        return Reading(description, [self.name], labels[:, None], problems=self._problems(bad))

    def _words(self, named: str) -> Reading:
        """Categories are a few short words that recur, and that most rows have."""
        parts: Counter[str] = Counter()
        for value, count in self.known.items():
            parts.update(dict.fromkeys(choices(value), count))
        listed = any(len(choices(value)) != 1 or value[0] in "[{" for value in self.known)
        as_it_is = CHOICES if listed else CATEGORIES
        held, filled = sample(self.known), sum(self.known.values())
        if len(parts) > MAX_CATEGORIES:
            raise Unclear(f"holds {len(parts):,} different values ({held})", IGNORE, PEOPLE)
        if named != "attribute" or all(_SERIAL.search(part) for part in parts):
            raise Unclear(f"looks like names or numbers ({held})", IGNORE, PEOPLE, as_it_is)
        if len(parts) > min(16, max(5, filled / 4)) or any(len(part.split()) > 3 for part in parts):
            raise Unclear(
                f"holds {len(parts)} values, and may be names or notes ({held})", IGNORE, PEOPLE, as_it_is
            )
        if 2 * self.counts[""] > len(self.cells):
            raise Unclear(f"is mostly empty, and may be notes ({held})", IGNORE, as_it_is)
        if len(parts) == 1:
            raise Unclear(f"holds only {held}", IGNORE, meaning(f"{held}=yes", "=no"))
        return self._unmixed(parts, listed)

    def _unmixed(self, parts: Counter[str], listed: bool) -> Reading:
        """Words that pass for categories may still hide ticks, joined values or typos."""
        held, setting = sample(self.known), (CHOICES if listed else CATEGORIES).setting
        if ticks := sorted(part for part in parts if part in TICKS or self._meanings.get(part) == 1):
            if "x" in parts and len(parts) == 2:
                [other] = parts.keys() - {"x"}
                answers = [meaning("x=no", f"{other}=yes"), meaning("x=yes", f"{other}=no")]
            else:
                rest = (f"{value}=unknown" for value in sorted(self.others.keys() - ticks))
                answers = [meaning(*(f"{tick}=yes" for tick in ticks), *rest, "=no")]
            raise Unclear(f"holds {held}", *answers, CATEGORIES)
        for part in parts:
            pieces, words = choices(part, _ANY_JOINT), part.split()
            if len(pieces) > 1 and any(piece in parts for piece in pieces):
                raise Unclear(f"holds '{part}', which may be one value or several", CHOICES, CATEGORIES)
            if len(words) > 1 and all(word in parts for word in words):
                raise Unclear(f"holds '{part}', which would need a comma to be several values", CATEGORIES)
        reading = self.choices(SEPARATORS) if listed else self.categories()
        if typos := _typos(parts):
            causes = {
                value: f"a likely typo of '{typos[part]}' (`{setting}` keeps it)"
                for value in self.known
                for part in choices(value)
                if part in typos
            }
            kept = sorted({name.removeprefix(f"{self.name}=") for name in reading.attributes} - typos.keys())
            reading = self._classes(choices, kept, exclusive=not listed)
            reading.problems = self._problems(causes)
        return reading

    def _classes(self, split: Callable[[str], list[str]], names: list[str], exclusive: bool) -> Reading:
        if len(names) > MAX_CATEGORIES:
            raise LGNetError(
                f"Column '{self.name}' has {len(names):,} categories, over the limit of {MAX_CATEGORIES}. "
                "List it under the dataset's `ignore`."
            )
        numbers = {value: number for number, value in enumerate(self.known)}
        table = np.full((len(numbers) + 1, len(names)), UNKNOWN, np.int8)  # the last row is for unknown cells
        for value, number in numbers.items():
            held = split(value)
            table[number] = [name in held for name in names]
        labels = table[[numbers.get(self._tokens[cell], -1) for cell in self.cells]]
        description = f"{'one' if exclusive else 'any'} of {', '.join(names)}"
        return Reading(description, [f"{self.name}={name}" for name in names], labels, exclusive)

    def _problems(self, causes: dict[str, str]) -> list[tuple[int, str]]:
        return [
            (row, f"'{self.name}' is {cell!r}, {causes[self._tokens[cell]]}")
            for row, cell in enumerate(self.cells if causes else ())
            if self._tokens[cell] in causes
        ]


def _typos(counts: Counter[str]) -> dict[str, str]:
    """Rare words that are a letter or two away from a common one, each with that word."""

    def alike(rare: str, common: str) -> bool:
        if abs(len(rare) - len(common)) > 1 or re.search(r"\d", rare):
            return False
        return sorted(rare) == sorted(common) or difflib.SequenceMatcher(None, rare, common).ratio() >= 0.75

    return {
        rare: common
        for common, many in reversed(counts.most_common())
        for rare, few in counts.items()
        if 3 * few <= many and few <= max(2, many / 20) and alike(rare, common)
    }
