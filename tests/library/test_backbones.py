import warnings

import pytest
import safetensors.torch
import timm
import torch
from torch.testing import assert_close

from lgnet.base.errors import LGNetError
from lgnet.config import settings
from lgnet.modeling.backbones.backbone import Backbone
from lgnet.modeling.global_branch import GlobalBranch
from lgnet.modeling.local_branch import LocalBranch

FAMILIES = [
    "tiny",
    "bninception",
    "resnet18",
    "mobilenetv3_small_100",
    "efficientnet_b0",
    "convnext_atto",
    "regnety_002",
]


@pytest.mark.parametrize("name", [*FAMILIES, "resnet10t", "densenet121"])
@pytest.mark.parametrize(("stride", "dilation"), [(32, 1), (16, "mixed")])
def test_every_backbone_has_its_stride_and_a_linear_head(name, stride, dilation):
    branch = GlobalBranch(settings.Branch(name, (128, 64), stride=stride, dilation=dilation), 3).eval()
    canvas = torch.randint(0, 256, (2, 128, 64, 3), dtype=torch.uint8)
    with torch.no_grad():
        branch.linear.bias.zero_()
        maps = branch.locate(canvas, settings.Cams()).maps
        assert maps.shape == (2, 3, 128 // stride, 64 // stride)
        spread = maps.std((2, 3)).min()  # random networks give tiny values, so the tolerance follows them
        assert spread > 0
        assert_close(maps.mean((2, 3)), branch(canvas.permute(0, 3, 1, 2)), atol=spread / 100, rtol=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_backbone_trains_under_the_roi_head(name):
    branch = LocalBranch(settings.LocalBranch(name, (64, 64), stride=16, dilation=2, head="roi"), 3)
    boxes = torch.tensor([[0, 0, 1, 1], [0.2, 0.1, 0.7, 0.6]]).expand(2, 2, 4)
    branch(
        torch.rand(2, 3, 64, 64) * 255, boxes[:, 0], boxes, torch.full((2, 3, 2), 0.5)
    ).pooled().sum().backward()
    assert all(parameter.grad is not None for parameter in branch.parameters())


def test_weights_from_a_file_give_timms_features(tmp_path):
    original = timm.create_model("mobilenetv3_small_100").eval()
    safetensors.torch.save_file(original.state_dict(), tmp_path / "weights.safetensors")
    ours = Backbone(
        settings.Branch("mobilenetv3_small_100", stride=32), str(tmp_path / "weights.safetensors")
    )
    pixels = torch.rand(1, 3, 64, 64)
    mean, std = (torch.tensor(original.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    assert_close(
        ours.eval()(pixels * 255), original.forward_features((pixels - mean) / std), rtol=1e-3, atol=1e-8
    )


@pytest.mark.parametrize(
    "name", ["test_vit", "test_vit2", "test_vit3"]
)  # class token, registers, attention pool
def test_a_transformers_cells_are_its_patches(tmp_path, name):
    original = timm.create_model(name).eval()
    safetensors.torch.save_file(original.state_dict(), tmp_path / "weights.safetensors")
    ours = Backbone(settings.Branch(name, (64, 32)), str(tmp_path / "weights.safetensors")).eval()
    original.set_input_size((64, 32))
    pixels = torch.rand(2, 3, 64, 32) * 255
    [blocks] = original.forward_intermediates(ours.normalise(pixels), 1, norm=True, intermediates_only=True)
    assert_close(ours(pixels), original.fc_norm(blocks.movedim(1, 3)).movedim(3, 1), atol=1e-4, rtol=1e-3)
    ours(pixels).sum().backward()  # torchrun refuses parameters that get no gradient
    assert all(parameter.grad is not None for parameter in ours.parameters())


def test_a_transformer_uses_a_cpus_bfloat16_for_training_alone(monkeypatch):
    torch.manual_seed(0)
    backbone, pixels = Backbone(settings.Branch("test_vit", (32, 32))), torch.rand(2, 3, 32, 32) * 255

    def features(has_bfloat16, training):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
        return backbone.train(training)(pixels)

    exact, rounded = features(False, True), features(True, True)
    assert not torch.equal(rounded, exact)
    assert_close(rounded, exact, atol=0.1, rtol=0)
    assert torch.equal(features(True, False), features(False, False))
    assert not torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()


@pytest.mark.parametrize(("freeze", "trained"), [(0, 6), (4, 3), (16, 1)])
def test_a_transformer_freezes_by_quarters(freeze, trained):
    backbone = Backbone(settings.Branch("test_vit", (32, 32)))
    backbone.freeze(freeze)
    assert sum(next(block.parameters()).requires_grad for block in backbone.layers[1:-1]) == trained
    assert next(backbone.parameters()).requires_grad == (not freeze)


@pytest.mark.parametrize("old_shapes", [False, True])
def test_bninception_equals_the_published_definition(tmp_path, old_shapes):
    with warnings.catch_warnings(action="ignore"):
        from pretrainedmodels.models.bninception import BNInception

    torch.manual_seed(0)
    published, pixels = BNInception(), torch.rand(2, 3, 224, 224) * 255
    bgr = pixels.flip(1) - torch.tensor([104, 117, 128]).view(3, 1, 1)
    with torch.no_grad():
        for layer in published.modules():
            layer.momentum = 1.0
        published.features(bgr)  # gives BatchNorm real statistics, so that the input reaches the output
        state = published.eval().state_dict()
        if old_shapes:
            state = {k: v[None] if "_bn." in k else v for k, v in state.items() if "num_batches" not in k}
        torch.save(state, tmp_path / "weights.pth")
        ours = Backbone(settings.Branch("bninception", stride=32), str(tmp_path / "weights.pth")).eval()
        assert_close(ours(pixels), published.features(bgr), atol=1e-2, rtol=1e-2)


def test_frozen_layers_keep_their_statistics():
    backbone = Backbone(settings.Branch("tiny"))
    backbone.freeze(2)
    backbone.train()(torch.rand(2, 3, 64, 64) * 255)
    assert [bool(layer[1].running_mean.any()) for layer in backbone.layers[:3]] == [False, True, True]


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("resnet19", "random", "not a timm model"),
        ("hf-hub:timm/resnet18.a1_in1k", "random", "not a timm model"),
        ("mixer_s32_224", "random", "Choose a CNN, ViT or Swin"),
        ("vit_small_patch14_dinov2", "random", "multiples of that, such as 224x112"),
        ("bninception", "absent.pth", "no weights file absent.pth"),
        ("test_resnet.r160_in1k", "imagenet", "set `weights` to its path"),  # the tests are offline
    ],
)
def test_a_backbone_that_cannot_be_had_is_an_error(name, weights, message):
    with pytest.raises(LGNetError, match=message):
        Backbone(settings.Branch(name), weights)


def test_a_weights_file_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"x": Payload()}, tmp_path / "weights.pth")
    with pytest.raises(LGNetError, match="plain tensors"):
        Backbone(settings.Branch("tiny"), str(tmp_path / "weights.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["swin_tiny_patch4_window7_224", "swinv2_tiny_window8_256"])
def test_a_swins_cells_are_timms_features(tmp_path, name):
    original = timm.create_model(name).eval()
    safetensors.torch.save_file(original.state_dict(), tmp_path / "weights.safetensors")
    size = original.pretrained_cfg["input_size"][1:]
    ours, pixels = (
        Backbone(settings.Branch(name, size), str(tmp_path / "weights.safetensors")),
        torch.rand(1, 3, *size),
    )
    with torch.no_grad():
        assert_close(ours.eval()(pixels), original.forward_features(ours.normalise(pixels)).movedim(3, 1))
    ours.freeze(8)
    assert [next(layer.parameters()).requires_grad for layer in ours.layers[:5]] == [False] * 3 + [True] * 2
