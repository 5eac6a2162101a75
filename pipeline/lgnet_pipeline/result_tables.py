"""A table of results for the terminal, a spreadsheet, a README and a paper."""

import csv
import io
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from lgnet.base.console import percent, print_table
from lgnet.base.files import write_text
from lgnet.evaluation.paired import Difference


class Spread(NamedTuple):
    """A score's mean and standard deviation over seeds."""

    value: float | None
    sd: float | None

    @staticmethod
    def of(values: list[float | None]) -> "Spread":
        known = [value for value in values if value is not None]
        return Spread(
            statistics.mean(known) if known else None, statistics.stdev(known) if len(known) > 1 else None
        )

    def __str__(self) -> str:
        return percent(self.value) if self.sd is None else f"{self.value:.1f} ± {self.sd:.1f}"


@dataclass(frozen=True)
class ResultTable:
    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Spread | Difference]]

    def print(self) -> None:
        print_table(["row", *self.columns], self._text(), self.title)

    def save(self, stem: Path) -> None:
        """The CSV holds plain numbers, each in a column of its own."""
        for suffix, form, head in ((".md", "github", "{}\n\n"), (".tex", "latex_booktabs", "% {}\n")):
            table = tabulate(self._text(), ["row", *self.columns], form, disable_numparse=True)
            table = table.replace("±", r"$\pm$") if suffix == ".tex" else table
            write_text(stem.with_suffix(suffix), head.format(self.title) + table + "\n")
        fields = next(iter(self.rows.values()))[0]._fields
        header = [
            column if field == "value" else f"{column} {field}" for column in self.columns for field in fields
        ]
        numbers = [
            [name, *(None if value is None else round(value, 3) for cell in cells for value in cell)]
            for name, cells in self.rows.items()
        ]
        text = io.StringIO()
        csv.writer(text).writerows([["row", *header], *numbers])
        write_text(stem.with_suffix(".csv"), text.getvalue())

    def _text(self) -> list[list[str]]:
        return [[name, *map(str, cells)] for name, cells in self.rows.items()]
