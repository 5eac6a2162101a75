"""Answers questions about crops from their names, with SigLIP 2, and learns from the user's own cells.

N crops, V values of a column (one for yes or no), K channels.
"""

from collections.abc import Callable

import numpy as np

from lgnet.config.anatomy import BODY
from lgnet.store.index import UNKNOWN
from lgnet.tasks.label.questions import Question

Embed = Callable[[list[str]], np.ndarray]

_FORMS = ("{}", "a photo of {}.", "a person with {}.", "a person wearing {}.")
_LEAD = 3.0  # how far a thing that is there usually stands above the things that anyone wears
_NEIGHBOURS, _MOST_COMPARED, _MOST_TAUGHT = 10, 4000, 1500
_SPREAD = 5.0  # the prior variance of what the user's cells add to a crop's log-odds


def phrase_vectors(phrases: list[str], embed: Embed) -> np.ndarray:
    vectors = embed([form.format(phrase) for phrase in phrases for form in _FORMS])
    return _unit(vectors.reshape(len(phrases), len(_FORMS), -1).sum(1))


def usual_things(embed: Embed) -> np.ndarray:
    """(K,) what a single phrase is measured against."""
    return phrase_vectors([phrases[0] for phrases in BODY.values()], embed).mean(0)


def answer(
    question: Question, whole: np.ndarray, place: np.ndarray, own: np.ndarray, embed: Embed, usual: np.ndarray
) -> np.ndarray:
    """(N, V) probabilities, from (N, K) descriptions and the user's (N, V) labels."""
    about_colour = {"colour", "color"} & set(question.column.casefold().replace("colo", " colo").split())
    seen = 100 * (place if about_colour else (whole + place) / 2)  # the whole crop has other colours too
    scores = seen @ phrase_vectors(question.phrases(), embed).T
    if scores.shape[1] == 1:
        odds = scores - (seen @ usual)[:, None] - _LEAD
    else:
        rivals = [np.logaddexp.reduce(np.delete(scores, value, 1), 1) for value in range(own.shape[1])]
        odds = scores[:, : own.shape[1]] - np.stack(rivals, 1)
    looks = _unit(place - place.mean(0))
    odds = _with_neighbours(odds, looks)
    odds = np.stack([_taught(odds[:, value], looks, own[:, value]) for value in range(own.shape[1])], 1)
    probabilities = _sigmoid(odds)
    return probabilities / probabilities.sum(1, keepdims=True) if question.values else probabilities


def _with_neighbours(odds: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """One crop alone is often misread, so each takes in the opinions of those most like it."""
    if len(odds) < 10 * _NEIGHBOURS:
        return odds
    others = np.random.default_rng(0).permutation(len(odds))[:_MOST_COMPARED]
    compared, means = looks[others].T, []
    for start in range(0, len(odds), 1000):
        nearest = np.argpartition(looks[start : start + 1000] @ compared, -_NEIGHBOURS)[:, -_NEIGHBOURS:]
        means.append(odds[others[nearest]].mean(1))
    return (odds + np.concatenate(means)) / 2


def _taught(odds: np.ndarray, looks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Gaussian process classification with `odds` as its prior. It may also shift and scale them."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != UNKNOWN))[:_MOST_TAUGHT]
    if not len(rows):
        return odds
    spread = (odds - odds.mean()) / max(odds.std(), 1e-6)
    features = np.column_stack([_SPREAD**0.5 * looks, 0.7 * spread, np.full(len(odds), 1.4, np.float32)])
    kernel, weights = features[rows] @ features[rows].T, np.zeros(len(rows))
    for _ in range(12):  # Newton's steps, shortened so that they cannot overshoot
        added = kernel @ weights
        chance = _sigmoid(added + odds[rows])
        curvature = (chance * (1 - chance)).clip(min=0.05)
        system = np.eye(len(rows)) + curvature[:, None] * kernel
        weights = np.linalg.solve(system, curvature * added + labels[rows] - chance)
    return odds + features @ (weights @ features[rows]).astype(np.float32)


def _sigmoid(odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -odds.clip(min=-50)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
