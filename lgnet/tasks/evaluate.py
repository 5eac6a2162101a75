"""Scores models and saved predictions on any labelled dataset, matching attributes by name."""

import re
import tempfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from lgnet import __version__
from lgnet.base.console import note, print_table
from lgnet.base.errors import LGNetError, find_name, suggestion
from lgnet.config.params import load_params
from lgnet.datasets.attributes import same_names
from lgnet.datasets.loading import Loaded, listing, load_dataset
from lgnet.evaluation.metrics import Scorer, leading_f1, resample
from lgnet.evaluation.paired import Difference, Outcome, compared_with, differences
from lgnet.evaluation.summary import Results, print_scores
from lgnet.store.index import SPLITS, Index
from lgnet.store.provenance import FORMAT_VERSION
from lgnet.store.seen import Seen
from lgnet.tasks.contenders import Contender


def score_dataset(
    contenders: Sequence[Contender],
    dataset: str | None,
    root: Path | None,
    overrides: Sequence[str],
    split: str | None,
    aliases: dict[str, str],
) -> dict[str, Any]:
    """The first contender's summary, with a second one's under `against`. Both get the same images.

    Without a root, params.yaml here describes the dataset, and the splits are those that this workspace drew.
    """
    if split not in (None, *SPLITS, "all"):
        raise LGNetError(f"There is no split '{split}'. {suggestion(str(split), [*SPLITS, 'all'])}")
    params = load_params(
        None if root else Path("params.yaml"), dataset or ("own" if root else None), overrides
    )
    folders = () if root else (Path("data", params.dataset),)
    with tempfile.TemporaryDirectory(prefix="lgnet-") as scratch:
        loaded = load_dataset(
            params.dataset, root or params.root, params.settings.dataset, Path(scratch), folders
        )
        if loaded.dropped:
            note(listing("Dropped bad rows", loaded.dropped))
        index = loaded.index
        # A test split that was drawn just now, for a folder outside any workspace, means nothing.
        has_test = len(index.rows("test")) and not (root and index.protocol.startswith("drawn"))
        keep_seen, split = split in ("all", "train", "val"), split or ("test" if has_test else "all")
        rows, overlap = _choose_rows(
            index, split, reduce(Seen.__or__, (c.seen for c in contenders)), keep_seen
        )
        scores = _score(contenders, loaded, rows, aliases, params.settings.evaluate.resamples)
    if split != "all":
        note(f"Splits: {index.protocol}. `--split all` scores every image.")
    protocol = {"format_version": FORMAT_VERSION, "version": __version__, "dataset": params.dataset}
    return protocol | {"splits": index.protocol, "split": split, "seen": overlap} | scores


def print_summary(summary: dict[str, Any], names: Sequence[str]) -> None:
    columns = {names[0]: summary}
    if "against" in summary:
        columns = {f"against: {names[1]}": summary["against"]} | columns
    print_scores(columns, summary["dataset"], summary["split"])
    if gaps := summary.get("differences"):
        rows = [[rule, *(Difference(**gap) for gap in row.values())] for rule, row in gaps.items()]
        print_table(
            ["thresholds", *gaps["own"]], rows, f"{names[0]} minus {names[1]}, with paired 95% intervals"
        )


def holds_scores(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(
            re.match(rb'\{\s*"format_version": \d+,\s*"version": "[^"]*",\s*"dataset"', file.read(200))
        )


def _choose_rows(index: Index, split: str, seen: Seen, keep_seen: bool) -> tuple[np.ndarray, dict[str, Any]]:
    """The rows to score, and how many seen images they leave out or count."""
    rows = np.arange(len(index.names)) if split == "all" else index.rows(split)
    if not len(rows):
        raise LGNetError(f"This dataset has no {split} split. Choose another with --split.")
    spoilt = seen.spoils(index.digests[rows], split)
    if spoilt.all() and not keep_seen:
        raise LGNetError("The model has seen all these images in training. `--split all` scores them anyway.")
    left_out, counted = (0, int(spoilt.sum())) if keep_seen else (int(spoilt.sum()), 0)
    overlap = {"left_out": left_out, "counted": counted, "complete": seen.complete}
    return rows if keep_seen else rows[~spoilt], overlap


def _score(
    contenders: Sequence[Contender], loaded: Loaded, rows: np.ndarray, aliases: dict[str, str], resamples: int
) -> dict[str, Any]:
    index = loaded.index
    named = [name for contender in contenders for name in contender.attributes]
    aliases = {named[find_name(own, named)].casefold(): other for own, other in aliases.items()}
    pairs = [match_attributes(contender.attributes, index.attributes, aliases) for contender in contenders]
    shared = [column for column in pairs[0].values() if all(column in other.values() for other in pairs)]
    if not shared:
        raise LGNetError("The two have no attribute in common. Pair their names with --match.")
    labels, results = index.truth[rows][:, shared], []
    if index.guessed is not None:
        note(f"Left out {index.guessed[rows][:, shared].sum():,} model-made labels.")
    for contender, own in zip(contenders, pairs, strict=True):
        if contender is contenders[0]:
            columns = [ours for ours, theirs in own.items() if theirs in shared]
        else:
            columns = [next(ours for ours in own if own[ours] == theirs) for theirs in shared]
        results.append(
            contender.results(loaded.root, [index.names[row] for row in rows]).only(columns, labels)
        )

    samples = resample([result.scorer for result in results], index.people[rows], resamples)
    summary = results[0].summary(samples[0]) | {
        "only_in_model": [name for name in contenders[0].attributes if name not in results[0].attributes],
        "only_in_dataset": [name for column, name in enumerate(index.attributes) if column not in shared],
    }
    if len(results) > 1:
        summary["against"] = results[1].summary(samples[1])
        summary["differences"] = _differences(results, samples, index.people[rows], leading_f1(summary))
    return summary


def _differences(results: list[Results], samples: np.ndarray, people: np.ndarray, f1: str) -> dict[str, Any]:
    """Fitted thresholds against another method's 0.5 would flatter mA, so both are also compared at 0.5."""
    keys = compared_with(f1)
    at_half = [Scorer(result.labels, result.probabilities, result.present_at_half) for result in results]
    rules = {
        "own": ([r.scorer for r in results], samples),
        "0.5": (at_half, resample(at_half, people, samples.shape[1])),
    }
    found = {}
    for rule, (scorers, drawn) in rules.items():
        ours, theirs = (Outcome("", scorer.scores(), own) for scorer, own in zip(scorers, drawn, strict=True))
        gaps = differences([ours], [theirs], keys)
        found[rule] = {key: gap._asdict() for key, gap in zip(keys, gaps, strict=True)}
    return found


def match_attributes(model: Sequence[str], dataset: Sequence[str], aliases: dict[str, str]) -> dict[int, int]:
    """The dataset's column for each of the model's that has one. `aliases` are keyed in folded case."""
    named = {own: find_name(other, dataset) for own, other in aliases.items()}
    pairs = same_names(model, dataset)
    pairs |= {column: named[name.casefold()] for column, name in enumerate(model) if name.casefold() in named}
    pairs = dict(sorted(pairs.items()))
    if not pairs:
        raise LGNetError(
            f"No attribute has the same name in the model ({', '.join(model)}) and the dataset "
            f"({', '.join(dataset)}). Pair them with --match MODEL_NAME:DATASET_NAME."
        )
    return pairs
