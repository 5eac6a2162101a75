import pytest
import torch
from torch import nn
from torch.testing import assert_close

from lgnet.config import settings
from lgnet.modeling.folding import fold
from lgnet.modeling.global_branch import GlobalBranch

PIXELS = torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0)) * 255


def norms(branch):
    return sum(isinstance(module, nn.BatchNorm2d) for module in branch.modules())


def used(branch):
    """With statistics in its norms, as after training."""
    torch.manual_seed(0)
    with torch.no_grad():
        for module in branch.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.2, 0.6)
                module.bias.uniform_(0, 0.5)
        branch(PIXELS)
    return branch.eval()


@pytest.mark.parametrize("name", ["tiny", "bninception", "resnet18", "mobilenetv3_large_100"])
def test_folding_removes_the_norms_and_keeps_the_logits(name):
    branch = used(GlobalBranch(settings.Branch(name, (64, 64)), 3))
    expected = branch(PIXELS)
    fold(branch)
    assert norms(branch) == 0
    assert_close(branch(PIXELS), expected, atol=1e-4, rtol=1e-3)


def test_a_norm_that_runs_before_its_neighbour_stays():
    class Backwards(nn.Sequential):
        def forward(self, x):
            return self[0](self[1](x))

    branch = GlobalBranch(settings.Branch("tiny", (64, 64)), 3)
    branch.backbone.layers.append(Backwards(nn.Conv2d(32, 32, 1), nn.BatchNorm2d(32)))
    expected = used(branch)(PIXELS)
    fold(branch)
    assert norms(branch) == 4
    assert_close(branch(PIXELS), expected)
