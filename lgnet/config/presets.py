"""What each preset changes from the defaults in `settings`, which are `fast`'s."""

from typing import Any

_DEMO = {
    "backbone": "tiny",
    "weights": "random",
    "size": (128, 64),
    "stride": 16,
    "epochs": 10,
    "batch": 32,
    "lr": 1e-2,
    "head_lr": 5,
    "freeze": 4,
    "dropout": 0,
    "shift": 6,
    "zoom": 0,
    "erase": 0,
}

_PAPER = {
    "backbone": "bninception",
    "weights": "data/bn_inception-52deb4733.pth",
    "size": (224, 224),
    "margin": 16,
    "stride": 16,
    "dilation": "mixed",
    "dropout": 0.5,
    "epochs": 50,
    "batch": 160,
    "optimiser": "sgd",
    "lr": 0.02,
    "head_lr": 1,
    "weight_decay": 0.005,
    "schedule": "step",
    "freeze": 0,
    "shift": 16,
    "zoom": 0,
    "lighting": 0,
    "erase": 0,
    "thresholds": "plain",
}

_ACCURATE = {
    "backbone": "vit_small_patch14_dinov2.lvd142m",
    "size": (224, 112),
    "stride": 16,
    "ema": 0.2,
    "effort": 10,
    "freeze": 4,
    "lr": 5e-5,
    "head_lr": 40,
}
_PLAIN_IOU = {"power": 1}
_UNGROUNDED = {"enabled": False}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "fast": {},
    "accurate": {"stage1": _ACCURATE, "stage2": _ACCURATE | {"weights": "imagenet", "pooling": "attention"}},
    "paper": {
        "proposals": {"size": (256, 256), "min_area": 1000 / 256**2, "step": 0.65},
        "grounding": _UNGROUNDED,
        "stage1": _PAPER | {"loss": "own"},
        "cams": {"threshold": 0.2, "region": "all", "subcell": False},
        "affinity": _PLAIN_IOU,
        "stage2": _PAPER | {"head": "roi", "roi_size": 14, "pooling": "guided", "loss": "sum"},
        "student": {"enabled": False},
    },
    "demo": {
        "grounding": _UNGROUNDED,
        "stage1": _DEMO,
        "affinity": _PLAIN_IOU,
        "stage2": _DEMO | {"weights": "stage1", "epochs": 3, "loss": "own"},
        "student": _DEMO | {"weights": "stage1", "epochs": 2},
    },
}
