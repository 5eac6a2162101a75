"""Brings models of earlier format versions up to the present one. Settings' defaults play no part in it."""

from typing import Any

import numpy as np


def upgrade_card(card: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:  # each image's own box guided it, by plain IoU
        card = card | {"usual_boxes": [], "affinity": card["affinity"] | {"power": 1, "usual": 0}}
    if version < 3:  # groups passed over their thresholds
        kind = "lgnet" if card["local_branch"] else "stage1"
        card = card | {"kind": kind, "likeliest_in_group": True, "unlearnt": []}
    if version < 4:  # the usual boxes' share was a setting, and there was no grounding
        affinity = dict(card["affinity"])
        card = card | {"usual_share": affinity.pop("usual"), "affinity": affinity, "ties": None, "weak": []}
    return card


def upgrade_tensors(tensors: dict[str, np.ndarray], version: int) -> dict[str, np.ndarray]:
    if version < 3 and "local_branch.average.weight" in tensors:  # `both` took a sum, and now takes a mean
        halves = ("local_branch.linear.weight", "local_branch.average.weight")
        tensors = tensors | {key: 2 * tensors[key] for key in halves}
    return tensors
