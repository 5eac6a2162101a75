"""How well boxes lie on the things that they name. Boxes are (N, 4) arrays of (x0, y0, x1, y1)."""

import numpy as np


def box_scores(found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """In percent: the mean IoU, and `pointing`, the share of boxes whose centre lies in the true one."""
    found = np.broadcast_to(found, true.shape)
    shared = _area(np.hstack([np.maximum(found, true)[:, :2], np.minimum(found, true)[:, 2:]]))
    centres = (found[:, :2] + found[:, 2:]) / 2
    return {
        "IoU": 100 * float(np.mean(shared / (_area(found) + _area(true) - shared))),
        "pointing": 100 * float(((centres >= true[:, :2]) & (centres <= true[:, 2:])).all(1).mean()),
    }


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).clip(min=0).prod(1)
