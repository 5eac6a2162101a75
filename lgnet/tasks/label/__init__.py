"""`lgnet label`: a first table of labels, made by a model, for people to correct."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from lgnet.base.console import note, print_table, printable
from lgnet.base.errors import ImageError, LGNetError
from lgnet.base.threads import cores, ordered_map
from lgnet.config.settings import Dataset
from lgnet.datasets.splits import TEST, Pool, draw, shares_to_draw
from lgnet.datasets.twins import sketch, twin_groups
from lgnet.inference.image_paths import expand
from lgnet.store.index import UNKNOWN
from lgnet.store.seen import file_digest
from lgnet.tasks.label.labellers import Answers, ByModel, ByName
from lgnet.tasks.label.table import LabelTable
from lgnet.vision.gallery import Figure, check_gallery, write_gallery
from lgnet.vision.images import decode, read_bytes

MAX_IMAGES = 500_000
_YES, _RARE_YES, _NO = 0.6, 0.3, 0.2  # between yes and no, a cell stays unknown
_SHOWN = 10


def label(labeller: ByName | ByModel, inputs: Sequence[str], output: Path) -> None:
    check_gallery(sheet := output.with_suffix(".html"))
    output.parent.mkdir(parents=True, exist_ok=True)
    table, asked = LabelTable(output), {Path(name).resolve(): Path(name) for name in expand(inputs)}
    if len(asked) > MAX_IMAGES:
        raise LGNetError(f"{len(asked):,} images are over the limit of {MAX_IMAGES:,} for one table.")
    marks, failures = _examine({path: path for path in table.rows} | asked)
    if not marks.keys() & asked:
        raise LGNetError("None of the inputs could be read.")
    rows = {path: table.add(asked.get(path, path)) for path in marks}

    own = [table.own_labels(question, [*rows.values()]) for question in labeller.questions]
    teaches = np.any([(labels != UNKNOWN).any(1) for labels in own], axis=0) & labeller.learns
    if teaches.any() or table.has_splits:
        teaches &= _complete_splits(table, [*rows.values()], [*marks.values()]) != TEST
    used = teaches | [path in asked for path in rows]
    images = list(compress(rows, used))
    own = [np.where(teaches[:, None], labels, UNKNOWN)[used] for labels in own]

    wanted, summary = np.array([path in asked for path in images]), []
    sections: list[tuple[str, Iterator[Figure]]] = []
    answers, images = labeller.answer(images, own), list(compress(images, wanted))
    lines = [table.line(rows[path]) for path in images]
    for found in answers:
        probabilities = found.probabilities[wanted]
        picks = _picks(found, probabilities)
        free = np.array(table.fill(found.question, [rows[path] for path in images], picks.tolist()))
        made = {value: (free & (picks == value)).sum() for value in found.question.values or ("yes", "no")}
        counts = ", ".join(f"{count:,} {value}" for value, count in made.items() if count)
        summary.append(
            [found.title, counts or "none", f"{(free & (picks == '')).sum():,}", f"{(~free).sum():,}"]
        )
        sections += _sections(found, probabilities, np.where(free, picks, "?"), images, lines)
    table.save()
    advice = (
        f"These labels are model-made, and some are wrong. To correct or confirm one, type your own answer "
        f"into its row of {output.name}. Run `lgnet label` again, and it learns from your answers."
    )
    write_gallery(sheet, f"Model-made labels in {output.name}", advice, sections)
    print_table(["column", "model-made", "unsure", "your own"], summary)
    note(f"Wrote {output}. Look through {sheet}, and correct what is wrong.")
    if failed := len(failures & asked.keys()):
        raise LGNetError(f"{failed:,} of {len(asked):,} inputs could not be read.")


def _examine(images: dict[Path, Path]) -> tuple[dict[Path, bytes], set[Path]]:
    """The digest and sketch of each image that can be read, and the others."""

    def mark(path: Path) -> bytes | ImageError:
        try:
            return file_digest(data := read_bytes(path)) + sketch(decode(data))
        except ImageError as error:
            return error

    marks = {}
    for (path, name), found in zip(images.items(), ordered_map(mark, images, cores(), 64), strict=True):
        if isinstance(found, ImageError):
            note(printable(f"{name}: {found}"))
        else:
            marks[path] = found
    return marks, images.keys() - marks.keys()


def _complete_splits(table: LabelTable, rows: list[int], marks: list[bytes]) -> np.ndarray:
    """Test labels must teach no labeller, so the splits have to be settled before it learns."""
    given, both = table.splits(rows), np.frombuffer(b"".join(marks), np.uint8).reshape(len(marks), -1)
    if not table.has_splits:
        note("Added a column `split`, so that your labels for test images do not teach the model-made ones.")
    digests, twins = both[:, :8].copy().view("<u8").ravel(), twin_groups(both[:, 8:].copy())
    splits = draw(
        Pool(digests, table.people(rows), twins, given, given), shares_to_draw(None, Dataset()), Dataset()
    )
    table.fill_splits(rows, splits)
    return splits


def yes_or_no(probabilities: np.ndarray) -> np.ndarray:
    """(N,) 1, 0 or UNKNOWN.

    A rare thing that is hard to see never gets a high probability, yet training needs positives. So the bar
    for yes sinks until it lets through most of the positives that the probabilities add up to.
    """
    known = np.nan_to_num(probabilities)
    bar = np.clip(np.quantile(known, 1 - 0.6 * known.mean()), _RARE_YES, _YES)
    return np.select([probabilities >= bar, probabilities <= _NO], [1, 0], UNKNOWN)


def _picks(found: Answers, probabilities: np.ndarray) -> np.ndarray:
    if not found.question.values:
        return np.array(["no", "yes", ""])[yes_or_no(probabilities[:, 0])]
    likeliest = np.array(found.question.values)[probabilities.argmax(1)]
    return np.where(probabilities.max(1) >= _YES, likeliest, "")


def _sections(
    found: Answers, probabilities: np.ndarray, picks: np.ndarray, images: list[Path], lines: list[int]
) -> Iterator[tuple[str, Iterator[Figure]]]:
    """For each answer, crops from the likeliest to the least likely."""

    def figures(rows: np.ndarray) -> Iterator[Figure]:
        for row in rows:
            best = probabilities[row].argmax()
            guess = f"{found.question.values[best]} " if found.question.values else ""
            yield (
                decode(read_bytes(images[row])),
                [f"{guess}{probabilities[row, best]:.2f}", f"row {lines[row]}", images[row].name],
            )

    chances = probabilities.max(1)
    for value in (*(found.question.values or ("yes",)), "", *(() if found.question.values else ("no",))):
        rows = np.flatnonzero((picks == value) & ~np.isnan(chances))
        rows = rows[np.argsort(-chances[rows], kind="stable")]
        if len(rows):
            shown = np.unique(
                np.linspace(0, len(rows) - 1, _SHOWN if value else 2 * _SHOWN).round().astype(int)
            )
            yield f"{found.title}: {value or 'unsure'} ({len(shown)} of {len(rows):,})", figures(rows[shown])
