import copy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from torchvision.ops import roi_align

from lgnet.config import settings
from lgnet.modeling import local_branch
from lgnet.modeling.boxes import area
from lgnet.modeling.guidance import normalise
from lgnet.modeling.local_branch import LocalBranch
from lgnet.modeling.network import Fusion

WHOLE = torch.tensor([[0, 0, 1, 1.0]])


def example(head, pooling="guided"):
    torch.manual_seed(0)
    shape = settings.LocalBranch("tiny", (64, 48), stride=16, dropout=0, head=head, pooling=pooling)
    corners = torch.randint(0, 6, (3, 8, 2))
    boxes = torch.cat([corners, corners + torch.randint(1, 7, (3, 8, 2))], dim=-1) / 12
    boxes[0, 4:] = boxes[1, :4] = boxes[2, ::2] = (
        0  # half of each image's, so that all count twice in BatchNorm
    )
    return LocalBranch(shape, 5), torch.rand(3, 3, 64, 48) * 255, boxes, normalise(torch.rand(3, 5, 8), boxes)


def tiled(branch, pixels, boxes, weights):
    """The paper's section 3.3, word for word."""
    real = area(boxes) > 0
    if branch.branch.head == "roi":
        trunk, last_block = branch.backbone.split()
        features = trunk(branch.backbone.normalise(pixels))
        rois = [image[keep] * torch.tensor([12, 16, 12, 16]) for image, keep in zip(boxes, real, strict=True)]
        found = last_block(roi_align(features, rois, 3, sampling_ratio=2, aligned=True)).mean((2, 3))
    else:  # box corners are twelfths, so a 12 x 12 copy of the 4 x 3 map can be sliced exactly
        features = branch.backbone(pixels).repeat_interleave(3, 2).repeat_interleave(4, 3)
        spans = zip(real.nonzero()[:, 0], (boxes[real] * 12).round().long(), strict=True)
        found = torch.stack([features[b, :, y0:y1, x0:x1].mean((1, 2)) for b, (x0, y0, x1, y1) in spans])
    vectors = torch.zeros(*real.shape, found.shape[1]).index_put((real,), found)
    tile = weights.transpose(1, 2)[..., None] * vectors[:, :, None, :]  # B x d x c x k
    return (tile.sum(1) * branch.linear.weight).sum(-1) + branch.linear.bias


def outputs_and_gradients(branch, logits):
    logits.square().sum().backward()
    return logits, {name: parameter.grad for name, parameter in branch.named_parameters()}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("head", ["dense", "roi"])
def test_heads_equal_the_papers_tile(head, training):
    branch, pixels, boxes, weights = example(head)
    naive = copy.deepcopy(branch.train(training))
    assert_close(
        outputs_and_gradients(branch, branch(pixels, WHOLE, boxes, weights).pooled()),
        outputs_and_gradients(naive, tiled(naive, pixels, boxes, weights)),
        atol=1e-4,
        rtol=1e-3,
    )


def test_roi_micro_batches_change_nothing_but_batch_statistics(monkeypatch):
    branch, pixels, boxes, weights = example("roi")
    whole, once = copy.deepcopy(branch.eval()), copy.deepcopy(branch).train()
    expected = outputs_and_gradients(whole, whole(pixels, WHOLE, boxes, weights).pooled())
    monkeypatch.setattr(local_branch, "ROI_CELLS", 1)
    assert_close(outputs_and_gradients(branch, branch(pixels, WHOLE, boxes, weights).pooled()), expected)

    logits = once(pixels, WHOLE, boxes, weights).pooled()
    before = once.backbone.layers[2][1].running_mean.clone()
    logits.sum().backward()  # runs the last block again
    assert_close(once.backbone.layers[2][1].running_mean, before)


@pytest.mark.parametrize("head", ["dense", "roi"])
def test_an_image_without_proposals_is_pooled_whole(head):
    branch, pixels, boxes, weights = example(head, "both")
    branch.eval()
    none = branch(pixels, WHOLE, torch.zeros_like(boxes), torch.zeros_like(weights)).pooled()
    assert_close(none, branch(pixels, WHOLE, WHOLE.expand(3, 1, 4), torch.ones(3, 5, 1)).pooled())


def as_guided(branch):
    guided = LocalBranch(replace(branch.branch, pooling="guided"), 5).eval()
    guided.load_state_dict({key: branch.state_dict()[key] for key in guided.state_dict()})
    return guided


def test_both_is_the_mean_of_two_classifiers():
    both, pixels, boxes, weights = example("dense", "both")
    torch.nn.init.normal_(both.average.weight)
    guided = as_guided(both.eval())
    parts = both(pixels, WHOLE, boxes, weights)
    average = both.average(both.backbone(pixels).mean((2, 3))) + both.linear.bias
    assert_close(parts.pooled(), (guided(pixels, WHOLE, boxes, weights).pooled() + average) / 2)
    assert_close(parts.weights.sum(-1), torch.ones(3, 5))


@pytest.mark.parametrize("head", ["dense", "roi"])
def test_attention_starts_as_the_guidance_and_stays_within_it(head):
    branch, pixels, boxes, weights = example(head, "attention")
    guided = as_guided(branch.eval())
    inputs = pixels, WHOLE, boxes / 2, weights  # no proposal reaches the far half
    expected = guided(*inputs)
    assert_close(branch(*inputs), expected)

    torch.nn.init.normal_(branch.attention.weight, std=10)
    found = branch(*inputs)
    assert not torch.allclose(found.weights, expected.weights, atol=1e-3)
    assert (expected.weights == 0).any()
    assert torch.equal(found.weights == 0, expected.weights == 0)
    assert_close(found.weights.sum(-1), torch.ones(3, 5))
    assert all(grad.isfinite().all() for grad in outputs_and_gradients(branch, found.pooled())[1].values())


def test_the_control_ignores_proposals():
    branch, pixels, boxes, weights = example("dense", "average")
    assert_close(
        branch(pixels, WHOLE, boxes, weights).pooled(),
        branch(pixels, WHOLE, boxes.flip(0), weights.flip(1)).pooled(),
    )


def test_exclusive_attributes_share_their_probability():
    logits = torch.tensor([[0.2, 0.6, 0.2, 0.9]]).logit()
    assert_close(Fusion(4, [[0, 1]])(logits / 2, logits / 2), torch.tensor([[0.25, 0.75, 0.2, 0.9]]))


@pytest.mark.parametrize("head", ["dense", "roi"])
def test_the_local_branch_compiles_as_one_graph(head):
    branch, pixels, boxes, weights = example(head, "both")
    compiled = torch.compile(branch, backend="eager", fullgraph=True)
    assert_close(compiled(pixels, WHOLE, boxes, weights), branch(pixels, WHOLE, boxes, weights))


def test_the_roi_head_compiles_when_it_works_in_parts(monkeypatch):
    monkeypatch.setattr(local_branch, "ROI_CELLS", 1)
    branch, pixels, boxes, weights = example("roi", "both")
    torch.compiler.reset()
    found = torch.compile(branch.train(), backend="aot_eager")(pixels, WHOLE, boxes, weights).pooled()
    found.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in branch.parameters())
