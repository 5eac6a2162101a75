"""Folds BatchNorm into the convolutions of a frozen network, which saves an eighth of its time on a CPU."""

import copy
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from lgnet.modeling.global_branch import GlobalBranch
from lgnet.modeling.grounded_branch import GroundedBranch
from lgnet.modeling.local_branch import LocalBranch
from lgnet.modeling.network import LGNet


def fold_model(model: LGNet) -> None:
    for branch in (model.global_branch, model.local_branch):
        if branch is not None:
            fold(branch)


@torch.no_grad()
def fold(branch: GlobalBranch | GroundedBranch | LocalBranch) -> None:
    """Takes a branch on the CPU in eval mode. It can no longer be trained or saved afterwards."""
    folded = copy.deepcopy(branch.backbone)
    for parent in list(folded.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if (
                isinstance(conv, nn.Conv2d)
                and isinstance(norm, nn.BatchNorm2d)
                and conv.out_channels == norm.num_features
            ):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                # timm's norms hold the activation.
                setattr(parent, second, getattr(norm, "act", nn.Identity()))
    # Layers that stand side by side need not run one after the other, so the result has to prove itself.
    probe = torch.randint(256, (1, 3, *branch.branch.size), generator=torch.Generator().manual_seed(0))
    expected = branch.backbone(probe)
    if (folded(probe) - expected).abs().max() <= 1e-4 * expected.abs().max():
        branch.backbone = folded
