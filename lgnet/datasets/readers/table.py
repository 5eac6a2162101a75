"""A user's own table: an image column, optional split and person columns, and one column per attribute."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError, suggestion
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.attributes import matches
from lgnet.datasets.readers.split_files import located
from lgnet.datasets.tables import roles
from lgnet.datasets.tables.boxes import read_boxes
from lgnet.datasets.tables.cells import SPLIT_WORDS, is_number, parse_coding, person_id, token
from lgnet.datasets.tables.columns import Column, Reading
from lgnet.datasets.tables.header import Table, read_table
from lgnet.datasets.tables.questions import CATEGORIES, Unclear, ask, meaning
from lgnet.store.index import UNKNOWN


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    table = read_table(file, settings, file.name)
    annotations = annotate(table, settings)
    annotations.images = located(annotations.images, root, file)
    return annotations


def annotate(table: Table, settings: Dataset) -> Annotations:
    header, rows = table.header, table.rows
    if not rows:
        raise LGNetError(f"{table.file} has a header but no rows.")
    for name in filter(
        None, (*settings.ignore, *settings.categorical, *settings.multiple, settings.person_column)
    ):
        if not any(matches(column, name) for column in header):
            raise LGNetError(f"{table.file} has no column '{name}'. {suggestion(name, filter(None, header))}")
    if _listed(header[table.image], settings.ignore):
        raise LGNetError(f"`ignore` lists the image column of {table.file}.")
    annotations = Annotations([row[table.image] for row in rows], table.origins, [], np.empty(0))
    annotations.problems = [
        (number, f"{len(row)} cells under a header of {len(header)}")
        for number, row in enumerate(rows)
        if any(row[len(header) :])
    ]

    readings, columns = _set_apart(table, settings)
    readings |= read_boxes(columns, annotations)
    readings |= _read_split(table.file, columns, annotations, settings)
    readings |= _read_people(columns, annotations, settings)
    columns = {number: column for number, column in columns.items() if number not in readings}
    readings |= _read_attributes(table, columns, settings)

    labels, guessed = [], []
    for number, reading in sorted(readings.items()):
        annotations.readings.append(f"Column '{header[number] or number + 1}': {reading.description}")
        annotations.attributes += reading.attributes
        annotations.problems += reading.problems
        if reading.exclusive:
            annotations.groups.append(reading.attributes)
        if reading.labels is not None:
            labels.append(reading.labels)
            own = columns[number].guessed
            guessed.append(np.broadcast_to(False if own is None else own[:, None], reading.labels.shape))
            annotations.readings[-1] += "" if own is None else f". {own.sum():,} cells are model-made."
    if not annotations.attributes:
        hint = suggestion(settings.attributes[0], filter(None, header)) if settings.attributes else ""
        cause = f"{table.file} has no column with labels. {hint}".strip()
        raise LGNetError("\n  ".join([cause, *annotations.readings]))
    annotations.labels, annotations.guessed = np.hstack(labels), np.hstack(guessed)
    return annotations


def _set_apart(table: Table, settings: Dataset) -> tuple[dict[int, Reading], dict[int, Column]]:
    """The columns that need no look at their values, and the others."""
    coding = parse_coding(settings.coding)
    if table.headerless and any("0" in row for row in table.rows):
        coding = {"-1": UNKNOWN} | coding  # as in every published list that has 0 for no
    readings, columns = {table.image: Reading("the image")}, {}
    for number, name in enumerate(table.header):
        if number == table.image:
            continue
        cells = [row[number] for row in table.rows]
        if not name or name.startswith("Unnamed: "):
            # Row numbers, as pandas and R write them, may come before the images.
            if number > table.image and any(cells):
                raise LGNetError(f"{table.file}: Column {number + 1} has values but no name.")
        elif _listed(name, settings.ignore):
            readings[number] = Reading("left out by `ignore`")
        else:
            columns[number] = Column(name, cells, coding)
    return readings, columns


def _read_split(
    file: Path, columns: dict[int, Column], annotations: Annotations, settings: Dataset
) -> dict[int, Reading]:
    named = [number for number, column in columns.items() if roles.key(column.name) in roles.SPLIT]
    alike = [
        number
        for number, column in columns.items()
        if 2 * sum(column.counts[word] for word in SPLIT_WORDS) > sum(column.known.values())
    ]
    found = [number for number in alike if number in named] or alike or named
    readings = dict.fromkeys([*alike, *found], Reading("left out, as the splits come from elsewhere"))
    if not found or settings.split != "given" or not any(columns[found[0]].cells):
        return readings
    if len(found) > 1:
        first, *others = (columns[number].name for number in found)
        unclear = dict.fromkeys(others, Unclear(f"holds splits, and so does '{first}'"))
        raise ask(file, unclear, settings)
    cells = columns[found[0]].cells
    names = {cell: token(cell) for cell in set(cells)}
    annotations.splits = np.array([SPLIT_WORDS.get(names[cell], 0) for cell in cells])
    problems = [
        (number, f"the split is {names[cell]!r}, not train, val or test")
        for number, cell in enumerate(cells)
        if names[cell] not in SPLIT_WORDS
    ]
    return readings | {found[0]: Reading("the split", problems=problems)}


def _read_people(
    columns: dict[int, Column], annotations: Annotations, settings: Dataset
) -> dict[int, Reading]:
    def may_name_people(column: Column) -> bool:
        says_yes_or_no = roles.key(column.name) == "person" and column.known and not column.others
        return not says_yes_or_no and not _listed(column.name, (*settings.categorical, *settings.multiple))

    found = [n for n, c in columns.items() if roles.role(c.name) == "person" and may_name_people(c)]
    # A person holds more images together than one of that person's tracks, so it comes first.
    found.sort(key=lambda number: (not columns[number].known, "track" in roles.key(columns[number].name)))
    if settings.person_column:
        found = [n for n, c in columns.items() if matches(c.name, settings.person_column)] + found
    if not found:
        return {}
    cells = columns[found[0]].cells
    ids = {cell: person_id(cell) for cell in set(cells)}
    annotations.people = [ids[cell] for cell in cells]
    readings = dict.fromkeys(found, Reading("left out, as another column says who is in the image"))
    return readings | {found[0]: Reading(f"who is in the image ({len(set(ids.values()) - {''}):,} people)")}


def _read_attributes(table: Table, columns: dict[int, Column], settings: Dataset) -> dict[int, Reading]:
    wanted = [pattern.partition("=")[0] for pattern in settings.attributes]
    readings, unclear, pairs = {}, {}, {}
    for number, column in columns.items():
        name = column.name
        stem = name.partition("=")[0]
        numbered = table.headerless and bool(column.others) and all(map(is_number, column.known))
        try:
            if wanted and "published" not in wanted and not _listed(stem, wanted):
                readings[number] = Reading("left out by `attributes`")
            elif _listed(name, settings.multiple):
                readings[number] = column.choices()
            elif _listed(name, settings.categorical) or (numbered and "-1" not in column.known):
                readings[number] = column.categories()
            else:
                chosen = column.guessed is not None or _listed(
                    stem, [one for one in wanted if "*" not in one]
                )
                readings[number] = column.read(chosen or table.headerless or roles.key(name) == "person")
                if readings[number].exclusive and len(column.known) == 2:
                    pairs[name] = tuple(sorted(column.known))
        except Unclear as question:
            if column.guessed is None:
                unclear[name] = question
            else:  # `lgnet label` has written categories
                readings[number] = column.categories()
    # The same two words in many columns are likely yes and no in a language that we lack.
    repeats = Counter(pairs.values())
    for name, (one, other) in pairs.items():
        if repeats[one, other] > 2:
            answers = meaning(f"{one}=yes", f"{other}=no"), meaning(f"{one}=no", f"{other}=yes"), CATEGORIES
            unclear[name] = Unclear(f"holds {one} and {other}, as other columns do", *answers)
    if unclear:
        raise ask(table.file, unclear, settings)
    return readings


def _listed(name: str, patterns: Sequence[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)
