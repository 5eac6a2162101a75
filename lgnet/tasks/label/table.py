"""The table that `lgnet label` fills. It writes only into cells that are empty or were a model's."""

import csv
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from lgnet.base.errors import ImageError, LGNetError
from lgnet.base.spreadsheets import as_text
from lgnet.base.user_output import output_file
from lgnet.config.settings import Dataset
from lgnet.datasets.attributes import same_names
from lgnet.datasets.image_names import ImageFolder
from lgnet.datasets.tables import roles
from lgnet.datasets.tables.cells import GUESS, MEANINGS, SPLIT_WORDS, TICKS, is_guess, person_id, token
from lgnet.datasets.tables.header import Table, read_table
from lgnet.store.index import NO_SPLIT, SPLITS, UNKNOWN
from lgnet.tasks.label.questions import Question


class LabelTable:
    def __init__(self, path: Path) -> None:
        self._path, self._before = path, self._content(path)
        blank = Table(path, ["image"], 0, [], [])
        self._table = table = read_table(path, Dataset(), path.name) if self._before.strip() else blank
        if long := [
            origin
            for row, origin in zip(table.rows, table.origins, strict=True)
            if any(row[len(table.header) :])
        ]:
            raise LGNetError(f"{long[0]} has more cells than the header.")
        table.rows = [row[: len(table.header)] for row in table.rows]
        self.rows: dict[Path, int] = {}  # by the image's real path
        folder = ImageFolder(path.parent)
        for number, row in enumerate(table.rows):
            file = path.parent / row[table.image]
            with suppress(ImageError):
                file = file if os.path.isfile(file) else path.parent / folder.resolve(row[table.image])
                if (first := self.rows.setdefault(file.resolve(), number)) != number:
                    raise LGNetError(f"{table.origins[number]} has the same image as {table.origins[first]}.")

    def add(self, image: Path) -> int:
        """The image's row, which is new if need be."""
        if (real := image.resolve()) not in self.rows:
            name = Path(
                os.path.relpath(image.parent.resolve() / image.name, self._path.parent.resolve())
            ).as_posix()
            self.rows[real] = len(self._table.rows)
            self._table.rows.append([""] * len(self._table.header))
            self._table.rows[-1][self._table.image] = name if as_text(name) == name else f"./{name}"
        return self.rows[real]

    def own_labels(self, question: Question, rows: list[int]) -> np.ndarray:
        """(rows, attributes) of what the user has filled in."""
        cells = [
            token(cell) if not is_guess(cell) else ""
            for cell in self._cells(self._find(question.column), rows)
        ]
        if set(cells) & TICKS:
            raise LGNetError(
                f"Column '{question.column}' has ticks, so its empty cells may mean no. Write yes and no."
            )
        if not question.values:
            return np.array([MEANINGS.get(cell, UNKNOWN) for cell in cells], np.int8).reshape(-1, 1)
        labels = np.array(cells, str)[:, None] == np.array(question.values)
        return np.where(labels.any(1, keepdims=True), labels, UNKNOWN).astype(np.int8)

    def fill(self, question: Question, rows: list[int], answers: list[str]) -> list[bool]:
        """An empty answer leaves the cell unknown. Returns which cells were the model's to fill."""
        column = self._column(question.column)
        free = [not cell or is_guess(cell) for cell in self._cells(column, rows)]
        for row, answer, is_free in zip(rows, answers, free, strict=True):
            if is_free:
                self._table.rows[row][column] = answer and f"{answer} {GUESS}"
        return free

    def people(self, rows: list[int]) -> list[str]:
        named = (number for number, name in enumerate(self._table.header) if roles.role(name) == "person")
        people = [person_id(cell) for cell in self._cells(next(named, None), rows)]
        return [""] * len(rows) if all(person in MEANINGS for person in people) else people

    def splits(self, rows: list[int]) -> np.ndarray:
        cells = self._cells(self._split_column(), rows)
        return np.array([SPLIT_WORDS.get(token(cell), NO_SPLIT) for cell in cells], int)

    @property
    def has_splits(self) -> bool:
        return self._split_column() is not None

    def fill_splits(self, rows: list[int], splits: np.ndarray) -> None:
        column = self._split_column()
        column = self._column("split") if column is None else column
        for row, split in zip(rows, splits.tolist(), strict=True):
            self._table.rows[row][column] = self._table.rows[row][column] or SPLITS[split]

    def line(self, row: int) -> int:
        """The number that a spreadsheet shows, once the table is saved."""
        return len(self._table.titles) + row + 2

    def save(self) -> None:
        if self._content(self._path) != self._before:
            raise LGNetError(
                f"{self._path} has changed meanwhile, so it was kept. Run this again, which is quick."
            )
        table = self._table
        with output_file(self._path) as path, path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=table.separator).writerows([*table.titles, table.header, *table.rows])

    @staticmethod
    def _content(path: Path) -> bytes:
        return path.read_bytes() if path.exists() else b""

    def _split_column(self) -> int | None:
        table = self._table
        alike = (
            column
            for column in range(len(table.header))
            if 2 * sum(token(row[column]) in SPLIT_WORDS for row in table.rows[:20]) > len(table.rows[:20])
        )
        return next(alike, roles.find(table.header, roles.SPLIT))

    def _find(self, name: str) -> int | None:
        return same_names([name], self._table.header).get(0)

    def _column(self, name: str) -> int:
        if (column := self._find(name)) is not None:
            return column
        self._table.header.append(name)
        for row in self._table.rows:
            row.append("")
        return len(self._table.header) - 1

    def _cells(self, column: int | None, rows: list[int]) -> list[str]:
        return ["" if column is None else self._table.rows[row][column] for row in rows]
