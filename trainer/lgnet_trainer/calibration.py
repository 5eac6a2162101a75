"""Fits the fusion weights, the calibration and the thresholds on validation data.

Every per-attribute parameter is shrunk towards one that all attributes share, so an attribute with few
validation positives, or none, gets the common answer and not a fit to noise.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.settings import Training
from lgnet.evaluation.metrics import Scorer, decide, one_per_group
from lgnet.modeling.network import Fusion
from lgnet.store.index import UNKNOWN, Index
from lgnet_trainer.losses.weighted import weighting_offset

_SHARES = [step / 10 for step in range(11)]
_LOWEST_LEVEL = 0.25  # a model that says no to everything at 0.5 must not end up saying yes
_SHARED_SPREAD, _OWN_SPREAD = 1.0, 0.15  # prior standard deviations of the log-slope and the offset


def decision_fields(index: Index, settings: Training) -> dict[str, Any]:
    """The fields of a model card that say which attributes there are, and how groups decide."""
    unlearnt = index.unlearnable(settings.train_on)
    return {
        "attributes": tuple(index.attributes),
        "groups": tuple(tuple(group) for group in index.groups if not unlearnt[group].all()),
        "likeliest_in_group": settings.thresholds == "plain" or settings.train_on != "train",
        "unlearnt": tuple(index.attributes[column] for column in np.flatnonzero(unlearnt)),
    }


def calibrate(
    index: Index, global_logits: Tensor, local_logits: Tensor | None, settings: Training
) -> tuple[Fusion, tuple[float, ...], float | None]:
    """The fusion, the thresholds, and the local branch's share, from the validation split's logits."""
    count = len(index.attributes)
    residual = settings.residual
    groups, unlearnt = decision_fields(index, settings)["groups"], index.unlearnable(settings.train_on)
    if settings.thresholds == "plain" or settings.train_on != "train":
        fusion = _silenced(Fusion(count, groups), unlearnt)
        if local_logits is not None and not residual:  # two whole opinions are averaged, not added
            fusion.global_weight /= 2
            fusion.local_weight /= 2
        return fusion, (0.5,) * count, None
    labels, rates = np.where(unlearnt, UNKNOWN, index.labels[index.rows("val")]), index.positive_rates()
    local = torch.zeros_like(global_logits) if local_logits is None else local_logits

    candidates = []
    for share in [0.0] if local_logits is None else _SHARES:
        rest = 1.0 if residual else 1 - share
        slope, offset, loss = fit_platt(rest * global_logits + share * local, labels, rates)
        fusion = Fusion(count, groups)
        fusion.global_weight, fusion.local_weight, fusion.bias = rest * slope, share * slope, offset
        probabilities = _silenced(fusion, unlearnt)(global_logits, local).numpy()
        scores = Scorer(labels, probabilities, probabilities >= 0.5).scores()
        candidates.append((loss, scores["common_mAP"] or scores["mAP"] or 0, share, fusion, probabilities))
    # Share 0 is stage 1 itself, so the result never ranks validation images worse than stage 1 does.
    no_worse = [candidate for candidate in candidates if candidate[1] >= candidates[0][1]]
    _, _, share, fusion, probabilities = min(no_worse, key=lambda candidate: candidate[0])
    return fusion, fit_thresholds(probabilities, labels, rates, groups, settings.f1_weight), share


def _silenced(fusion: Fusion, unlearnt: np.ndarray) -> Fusion:
    """An attribute that was never seen both ways gets a probability of 0, and not a guess for every image."""
    mask = torch.from_numpy(unlearnt)
    fusion.global_weight[mask], fusion.local_weight[mask], fusion.bias[mask] = 0, 0, -30
    return fusion


def fit_platt(logits: Tensor, labels: np.ndarray, rates: np.ndarray) -> tuple[Tensor, Tensor, float]:
    """(C,) slopes and offsets that turn logits into log-odds, and the penalised loss that they reach."""
    known, positive = torch.from_numpy(labels >= 0).double(), torch.from_numpy(labels == 1).double()
    prior = torch.from_numpy(rates).logit()
    centre = prior + weighting_offset(torch.from_numpy(rates))  # the logit of an image that says nothing
    evidence = logits.double() - centre
    shared = torch.zeros(2, 1, dtype=torch.double, requires_grad=True)
    own = torch.zeros(2, len(rates), dtype=torch.double, requires_grad=True)
    optimiser = torch.optim.LBFGS([shared, own], max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        log_slope, shift = shared + own
        odds = log_slope.exp() * evidence + prior + shift
        loss = F.binary_cross_entropy_with_logits(odds, positive, known, reduction="sum")
        loss = loss + ((shared / _SHARED_SPREAD).square().sum() + (own / _OWN_SPREAD).square().sum()) / 2
        loss = loss / len(labels)
        loss.backward()
        return loss.detach()

    optimiser.step(objective)
    log_slope, shift = (shared + own).detach()
    slope = log_slope.exp()
    return slope.float(), (prior + shift - slope * centre).float(), objective().item()


def threshold_rule(rates: np.ndarray, level: float, f1_weight: float) -> np.ndarray:
    """(C,) thresholds on calibrated probabilities, from the training shares of positives.

    mA alone is best served by a threshold at the attribute's rate, and F1 alone by one `level` for all.
    This is their mean, each weighed by how much one decision moves its score.
    """
    for_ma = 1 / (2 * len(rates) * rates * (1 - rates))
    for_f1 = f1_weight / rates.sum()
    return (for_ma * rates + for_f1 * level) / (for_ma + for_f1)


def fit_thresholds(
    probabilities: np.ndarray,
    labels: np.ndarray,
    rates: np.ndarray,
    groups: Sequence[Sequence[int]],
    f1_weight: float,
) -> tuple[float, ...]:
    """The best level for F1 is half the F1 reached (Lipton et al., 2014). A search would fit noise."""
    f1 = Scorer(labels, probabilities, decide(probabilities, 0.5, groups)).scores()["pooled_f1"] or 0
    thresholds = threshold_rule(rates, max(f1 / 200, _LOWEST_LEVEL), f1_weight)
    for group in map(list, groups):
        thresholds[group] = make_room_for_rare(probabilities[:, group], rates[group], thresholds[group])
    return tuple(one_per_group(thresholds, groups).tolist())


def make_room_for_rare(probabilities: np.ndarray, rates: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Lowers the thresholds of a group's rare members until each wins about as often as it occurs.

    A model learns the few people of a rare kind by heart, and gives that kind too little probability on new
    people. No threshold falls below the one that mA alone would choose, so a sure model stays as it is.
    """
    thresholds, commonest = thresholds.copy(), rates.argmax()
    for member in np.flatnonzero(rates < 0.5 / len(rates)):  # under half of an even share
        count = round(rates[member] * len(probabilities))
        if count:
            rivals = np.delete(probabilities / thresholds, member, axis=1).max(1)
            wins_below = np.sort(probabilities[:, member] / rivals.clip(min=1e-12))[::-1]
            floor = thresholds[commonest] * rates[member] / rates[commonest]
            thresholds[member] = min(thresholds[member], max(wins_below[count - 1 : count + 1].mean(), floor))
    return thresholds
