"""Progress, notes and tables in the terminal. Only results go to standard output."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

T = TypeVar("T")


def progress(label: str, total: int | None, done: int = 0, hidden: bool = False) -> tqdm:
    """A bar with a rate and the time left. It updates rarely when it goes to a log."""
    interval = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=" images",
        mininterval=interval,
        maxinterval=2 * interval,
        disable=hidden,
    )


def counted(items: Iterable[T], bar: tqdm) -> Iterator[T]:
    for item in items:
        yield item
        bar.update()


def note(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def printable(text: str) -> str:
    """`text` with control characters and undecodable bytes escaped."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def marked(attribute: str, weak: bool) -> str:
    """An attribute's name, as people are shown it."""
    return f"{attribute} (weak)" if weak else attribute


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Cells are plain text, never markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    if title:
        console.print(Text(printable(title), style="bold"))
    console.print(table, "")
