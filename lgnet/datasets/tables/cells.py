"""What a single cell of a table says."""

import json
import re
import unicodedata
from collections.abc import Sequence

from lgnet.base.errors import LGNetError
from lgnet.store.index import UNKNOWN

# People answer, and spreadsheets save booleans, in their own language.
_YES = (
    "1 yes y true wahr vrai verdadero verdadeiro vero waar истина ja oui si sí sì sim да tak evet 是 有 はい"
)
_NO = "0 no n false falsch faux falso onwaar ложь nein nee nej non não нет nie hayir 否 无 無 いいえ ✗ ✘ ❌"
TICKS = frozenset("x✓✔☑✅√")
SEPARATORS = r"[,;|、]"  # those that clearly part several choices
BLANKS = ("", "-")
_UNKNOWN = (*BLANKS, "?", "unknown", "na", "n/a", "#n/a", "nan", "null", "undefined", "__undefined__")
MEANINGS = dict.fromkeys(_YES.split(), 1) | dict.fromkeys(_NO.split(), 0) | dict.fromkeys(_UNKNOWN, UNKNOWN)

GUESS = "(model)"  # ends a cell that `lgnet label` has filled

SPLIT_WORDS = {
    "train": 0,
    "training": 0,
    "val": 1,
    "valid": 1,
    "validation": 1,
    "dev": 1,
    "test": 2,
    "testing": 2,
}


def token(cell: str) -> str:
    """A cell without what does not change its meaning: letter case, extra spaces, the zeros of 1.00."""
    text = unicodedata.normalize("NFKC", cell).casefold().replace("\u2212", "-").replace("\u00d7", "x")
    text = " ".join(text.replace("\0", "").replace("\ufe0f", "").split())
    return re.sub(r"^\+?(-?\d+)(\.0*|,0{1,2})?(e\+?0+)?$", r"\1", text)


def is_guess(cell: str) -> bool:
    return cell[-len(GUESS) :].lower() == GUESS


def is_unknown(value: str) -> bool:
    return value in _UNKNOWN


def is_number(value: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", value))


def person_id(cell: str) -> str:
    """Empty where the cell says that the person is not known."""
    value = token(cell)
    return "" if is_unknown(value) or value == "-1" else value


def choices(value: str, separators: str = SEPARATORS) -> list[str]:
    """The parts of `hat, bag`, of `['hat', 'bag']`, or of Label Studio's `{"choices": ["hat", "bag"]}`."""
    if listed := re.fullmatch(r'(?:\{"choices": ?)?\[(.*)\]\}?', value):
        try:
            return [token(str(part)) for part in json.loads(f"[{listed[1]}]")]
        except (ValueError, RecursionError):
            value = listed[1].replace("'", "")
    return [part for text in re.split(separators, value) if (part := text.strip())]


def parse_coding(pairs: Sequence[str]) -> dict[str, int]:
    coding = {}
    for pair in pairs:
        value, _, meaning = pair.rpartition("=")
        if "=" not in pair or token(meaning) not in MEANINGS:
            raise LGNetError(f"`coding` takes VALUE=yes, VALUE=no or VALUE=unknown, not {pair!r}.")
        coding[token(value)] = MEANINGS[token(meaning)]
    return coding
