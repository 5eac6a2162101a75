"""The weighted sigmoid cross-entropy of DeepMAR (Li et al., 2015)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def weighted_loss(logits: Tensor, labels: Tensor, rates: Tensor) -> Tensor:
    """Summed over attributes, averaged over images. `rates` are the training shares of positives, p.

    A positive weighs exp(1 - p), a negative exp(p), and an unknown label nothing.
    """
    positive = labels == 1
    weights = torch.where(positive, 1 - rates, rates).exp() * (labels >= 0)
    return F.binary_cross_entropy_with_logits(
        logits.float(), positive.float(), weights, reduction="sum"
    ) / len(logits)


def weighting_offset(rates: Tensor) -> Tensor:
    """How far the weights push a logit above the true log-odds: log(exp(1 - p) / exp(p))."""
    return 1 - 2 * rates
