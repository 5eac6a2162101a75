"""The weighted sigmoid cross-entropy of DeepMAR (Li et al., 2015)."""

import torch.nn.functional as F
from torch import Tensor


def weighted_loss(logits: Tensor, labels: Tensor, rates: Tensor, shares: Tensor | float = 1.0) -> Tensor:
    """Summed over attributes, averaged over images. `rates` are the training shares of positives, p.

    A positive weighs exp(1 - p), a negative exp(p), and an unknown label nothing. A label between 0 and 1 is
    partly each. The logits are (B, C), or (B, C, P) for the parts of each image, each of which is held to the
    label by its share.
    """
    share = labels.float().clamp(min=0)
    positive = share * (1 - rates).exp()
    weights = positive + (1 - share) * rates.exp()
    logits = logits.float().reshape(*labels.shape, -1)
    targets, weights = (positive / weights)[..., None], (weights * (labels >= 0))[..., None]
    return F.binary_cross_entropy_with_logits(
        logits, targets.expand_as(logits), weights * shares, reduction="sum"
    ) / len(logits)


def weighting_offset(rates: Tensor) -> Tensor:
    """How far the weights push a logit above the true log-odds: log(exp(1 - p) / exp(p))."""
    return 1 - 2 * rates
