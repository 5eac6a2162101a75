"""Asks how to read the columns that are not clear, with a line to paste for each answer."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lgnet.base.console import printable
from lgnet.base.errors import LGNetError
from lgnet.config.settings import Dataset


class Answer(NamedTuple):
    condition: str
    setting: str
    values: tuple[str, ...] = ()  # empty for a setting that takes the column's name


IGNORE = Answer("it is not an attribute", "ignore")
ATTRIBUTE = Answer("it is an attribute", "attributes")
CATEGORIES = Answer("each value is a category", "categorical")
CHOICES = Answer("a cell lists several choices", "multiple")
PEOPLE = Answer("it says who is in the image", "person_column")


class Unclear(Exception):
    """A column can be read in several ways. The likeliest answer comes first."""

    def __init__(self, cause: str, *answers: Answer) -> None:
        self.cause, self.answers = cause, (*answers, IGNORE) if IGNORE not in answers else answers


def meaning(*pairs: str) -> Answer:
    """An answer by `coding`, from pairs such as `-1=no`."""
    said = (
        f"{value or 'an empty cell'} means {what}" for value, _, what in (p.rpartition("=") for p in pairs)
    )
    return Answer(" and ".join(said), "coding", pairs)


def sample(values: Iterable[str]) -> str:
    shown = sorted(values, key=lambda value: (len(value), value))
    return ", ".join([*(value[:30] for value in shown[:5]), *(["..."] if len(shown) > 5 else [])])


def ask(file: Path, unclear: dict[str, Unclear], settings: Dataset) -> LGNetError:
    """Columns with the same answers share their lines. A line holds what its setting lists already."""
    by_answers = defaultdict(list)
    for name, question in unclear.items():
        by_answers[question.answers].append(name)
    lines = [f"{file} has columns that can be read in more than one way."]
    for answers, names in by_answers.items():
        lines += [f"  Column '{name}' {unclear[name].cause}." for name in names]
        for condition, setting, values in answers:
            present = getattr(settings, setting) or (["*"] if setting == ATTRIBUTE.setting else [])
            value = names[0] if setting == PEOPLE.setting else [*present, *(values or names)]
            lines.append(f"    If {condition}:  {setting}: {json.dumps(value, ensure_ascii=False)}")
    used = dict.fromkeys(f"`{answer.setting}`" for answers in by_answers for answer in answers)
    lines.append(
        f"Paste the line that holds ({', '.join(used)}) under the dataset in params.yaml, beside its root. "
        "Where two lines have the same key, join their lists."
    )
    return LGNetError("\n".join(map(printable, lines)))
