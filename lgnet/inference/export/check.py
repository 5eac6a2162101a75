"""Compares an export with its original, and holds the rules by which it is kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from lgnet.evaluation.metrics import decide
from lgnet.inference.export.graph import Graph
from lgnet.inference.runtimes.exported import Arrays

TOLERANCE, AGREEMENT = 1e-3, 0.999
# Rounding to 8 bits flips a decision that lies on its threshold, so only clear ones are held to agree.
CLEAR, CLEAR_AGREEMENT, MEAN_GAP = 1.0, 0.995, 0.02


@dataclass(frozen=True)
class Change:
    """How far some probabilities lie from others."""

    close: float  # the share within TOLERANCE
    mean_gap: float
    largest_gap: float
    same: float  # the share of decisions that agree
    clear_same: float  # that share among those which CLEAR log-odds either way would not have changed

    def fault(self, eight_bits: bool) -> str | None:
        """Why an export with this change from PyTorch cannot be kept."""
        if not eight_bits and not self.close >= AGREEMENT:
            return f"only {self.close:.2%} of its probabilities are within {TOLERANCE} of PyTorch's"
        if eight_bits and not (self.clear_same >= CLEAR_AGREEMENT and self.mean_gap <= MEAN_GAP):
            return (
                f"in 8 bits, {self.clear_same:.2%} of its clear decisions agree with the original's, and its "
                f"probabilities move by {self.mean_gap:.3f} on average. The limits are {CLEAR_AGREEMENT:.1%} "
                f"and {MEAN_GAP}. Export it without --int8"
            )
        return None


@dataclass(frozen=True)
class Check:
    images: int
    change: Change  # against the same graph in PyTorch, under the worst runtime
    from_original: Change | None  # where the graph is another model than the one that was trained


def compare(
    graph: Graph, runtimes: list[Callable[[Arrays], Arrays]], samples: Iterable[Arrays], original: bool
) -> Check:
    """With `original`, the samples hold the real proposals, which the graph may do without."""
    expected, originals, found = [], [], [list[np.ndarray]() for _ in runtimes]
    for inputs in samples:
        expected.append(_both(graph.run(inputs)))
        originals += [graph.run_original(inputs).numpy()] if original else []
        own = {name: array for name, array in inputs.items() if graph.card.proposals or name != "proposals"}
        for runtime, results in zip(runtimes, found, strict=True):
            results.append(_both(runtime(own)))
    wanted, each = np.concatenate(expected, 1), [np.concatenate(results, 1) for results in found]
    changes = [_change(graph, ours[view], wanted[view]) for ours in each for view in (0, 1)]
    worst = Change(
        min(change.close for change in changes),
        float(np.max([change.mean_gap for change in changes])),
        float(np.max([change.largest_gap for change in changes])),
        min(change.same for change in changes),
        min(change.clear_same for change in changes),
    )
    moved = _change(graph, each[0][1], np.concatenate(originals)) if original else None
    return Check(wanted.shape[1], worst, moved)


def _both(outputs: Arrays) -> np.ndarray:
    return np.stack([outputs["probabilities"], outputs["unhidden"]])


def _change(graph: Graph, found: np.ndarray, expected: np.ndarray) -> Change:
    def decisions(probabilities: np.ndarray) -> np.ndarray:
        return decide(probabilities, graph.card.cutoffs, graph.card.groups)

    gaps, same = np.abs(found - expected), decisions(found) == decisions(expected)
    clear = np.empty(same.shape, bool)
    for column in range(expected.shape[1]):
        own, sides = expected[:, column], []
        for odds in np.exp([-CLEAR, CLEAR]):
            moved = expected.copy()
            moved[:, column] = odds * own / (odds * own + 1 - own)
            sides.append(decisions(moved)[:, column])
        clear[:, column] = sides[0] == sides[1]
    return Change(
        float((gaps <= TOLERANCE).mean()),
        float(gaps.mean()),
        float(gaps.max()),
        float(same.mean()),
        float(same[clear].mean()) if clear.any() else 1.0,
    )
