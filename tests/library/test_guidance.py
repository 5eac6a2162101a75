import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close
from torchvision.ops import roi_align as reference_roi_align

from lgnet.config.settings import Affinity, Cams
from lgnet.modeling.boxes import from_window, into_window, iou, mirror
from lgnet.modeling.guidance import activation_boxes, affinity, region_boxes
from lgnet.modeling.regions import roi_align, weight_maps

MAP = torch.tensor(
    [
        [0, 0, 0, 0, 3],
        [0, 10, 6, 0, 0],
        [0, 4, 0, 0, 0],
        [0, 0, 0, 0, 0],
        [-5, 0, 0, 0, 7.0],
    ]
)


def cells(grid, **settings):
    return activation_boxes(grid[None, None], Cams(**settings))[0, 0] * torch.tensor(grid.shape[::-1] * 2)


def test_iou_on_paper():
    a = torch.tensor([[0, 0, 2, 2], [0, 0, 0, 0.0]]) / 4
    b = torch.tensor([[1, 1, 3, 3], [0, 0, 2, 2], [2, 0, 4, 2], [0, 0, 1, 2], [0, 0, 0, 0.0]]) / 4
    assert_close(iou(a, b), torch.tensor([[1 / 7, 1, 0, 1 / 2, 0], [0, 0, 0, 0, 0]]))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"threshold": 0.2, "region": "all"}, [1, 0, 5, 5]),
        ({"threshold": 0.5, "region": "all"}, [1, 1, 5, 5]),
        ({"threshold": 0.2, "region": "peak"}, [1, 1, 3, 3]),
        ({"threshold": 0.5, "region": "peak"}, [1, 1, 3, 2]),
        ({"threshold": 0.6, "region": "peak"}, [1, 1, 2, 2]),  # 6 is not above 6
    ],
)
def test_activation_box_on_paper(settings, expected):
    assert cells(MAP, subcell=False, **settings).tolist() == pytest.approx(expected)


def test_subcell_edges_lie_where_the_interpolated_map_crosses():
    # At level 4.5, the 10 reaches 5.5 / 10 towards a 0 and 5.5 / 6 towards the 4. The 6 reaches 1.5 / 6.
    expected = [1.5 - 0.55, 1.5 - 0.55, 2.5 + 0.25, 1.5 + 5.5 / 6]
    assert cells(MAP, threshold=0.45).tolist() == pytest.approx(expected)


def test_a_map_without_a_positive_peak_still_gives_a_box():
    assert cells(MAP - 20, threshold=0.7, subcell=False).tolist() == pytest.approx([1, 1, 3, 2])
    for value in (-1.0, 0.0, 1.0):
        assert cells(torch.full((4, 2), value), subcell=False).tolist() == [0, 0, 2, 4]


@pytest.mark.parametrize("subcell", [False, True])
def test_random_boxes_are_valid_and_hold_the_peaks_region(subcell):
    maps = torch.randn(20, 10, 6, 4, generator=torch.Generator().manual_seed(0)) - 1
    boxes = activation_boxes(maps, Cams(threshold=0.3, subcell=subcell))
    assert ((boxes >= 0) & (boxes <= 1)).all()
    assert (boxes[..., 2:] > boxes[..., :2]).all()
    for grid, box in zip(maps.flatten(0, 1).numpy(), boxes.flatten(0, 1).numpy(), strict=True):
        if grid.max() > 0:
            regions, _ = ndimage.label(grid > 0.3 * grid.max(), np.ones((3, 3)))
            ys, xs = np.nonzero(regions == regions.flat[grid.argmax()])
            expected = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert box * [4, 6, 4, 6] == pytest.approx(expected, abs=0.501 if subcell else 1e-5)


@pytest.mark.parametrize(
    ("measure", "first"), [("iou", [0.8, 0.2, 0]), ("overlap", [0.5, 0.5, 0]), ("uniform", [0.5, 0.5, 0])]
)
def test_affinity_on_paper(measure, first):
    proposals = torch.tensor([[[0, 0, 1, 1], [0, 0, 2, 2], [0, 0, 0, 0.0]]]) / 4
    boxes = torch.tensor([[[0, 0, 1, 1], [3, 3, 4, 4.0]]]) / 4
    expected = torch.tensor([[first, [0.5, 0.5, 0]]])  # the second box overlaps nothing
    assert_close(affinity(boxes, proposals, Affinity(measure, power=1)), expected)


def test_affinity_with_a_power():
    proposals = torch.tensor([[[0, 0, 1, 1], [0, 0, 2, 1], [3, 3, 4, 4.0]]]) / 4
    assert_close(affinity(proposals[:, :1], proposals, Affinity(power=2)), torch.tensor([[[0.8, 0.2, 0]]]))


def test_affinity_with_a_map_on_paper():
    guide = torch.tensor([[[[1, 0], [0, 0.5]]]])
    proposals = torch.tensor([[[0, 0, 1, 1], [1, 1, 2, 2], [0, 0, 2, 2], [0, 0, 0, 0.0]]]) / 2
    soft_iou = torch.tensor([1 / 1.5, 0.5 / 2, 1.5 / 4, 0])
    assert_close(affinity(guide, proposals, Affinity(power=1))[0, 0], soft_iou / soft_iou.sum())


@pytest.mark.parametrize("measure", ["iou", "overlap", "uniform"])
def test_a_map_that_is_a_box_weighs_as_that_box(measure):
    torch.manual_seed(0)
    proposals, guide = torch.rand(1, 30, 2, 2).sort(2).values.flatten(2), torch.zeros(1, 1, 8, 4)
    guide[..., 2:5, 1:3] = 1
    box = torch.tensor([[[1 / 4, 2 / 8, 3 / 4, 5 / 8]]])
    assert_close(affinity(guide, proposals, Affinity(measure)), affinity(box, proposals, Affinity(measure)))


def test_a_pair_gets_one_box_round_both_and_a_single_thing_its_own():
    maps = torch.tensor([1, 0, 0, 0.8]).expand(1, 3, 1, 4)
    thresholds, single = torch.tensor([0.5, 0.5, 0.9]), torch.tensor([True, False, False])
    boxes = region_boxes(maps, thresholds[:, None, None], single[:, None, None], subcell=False)
    assert boxes[0, :, 2].tolist() == [0.25, 1, 0.25]


def test_affinity_without_proposals_is_zero():
    assert not affinity(torch.tensor([[[0, 0, 1, 1.0]]]), torch.zeros(1, 3, 4), Affinity()).any()


def test_windows_move_clip_and_mask():
    window = torch.tensor([[0.25, 0, 0.75, 1]])
    boxes = torch.tensor([[[0.25, 0, 0.5, 0.5], [0.5, 0, 0.875, 1], [0, 0, 0.375, 1], [0, 0, 0, 0]]])
    moved = into_window(boxes, window)
    assert moved[0].tolist() == [[0, 0, 0.5, 0.5], [0.5, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0, 0]]
    assert_close(from_window(moved[:, :1], window), boxes[:, :1])
    assert mirror(boxes)[0, 0].tolist() == [0.5, 0, 0.75, 0.5]


def test_pooling_on_paper():
    features = torch.arange(25.0).view(5, 5)
    boxes = torch.tensor([[[1, 1, 3, 3], [0, 0, 1.5, 1], [0, 0, 0, 0]]]) / 5
    weights = torch.tensor([[[1, 0, 0], [0, 1, 0], [0.25, 0.75, 0]]])
    pooled = (weight_maps(weights, boxes, 5, 5) * features).sum((2, 3))
    assert pooled[0].tolist() == pytest.approx([9, 1 / 3, 9 / 4 + 1 / 4])
    aligned = roi_align(features[None, None], boxes[:, :1], 2)
    assert_close(aligned[0, 0, 0], torch.tensor([[6, 7], [11, 12.0]]))


def test_roi_align_equals_torchvisions():
    torch.manual_seed(0)
    features, boxes = torch.randn(2, 3, 7, 5), torch.rand(2, 9, 2, 2).sort(2).values.flatten(2)
    scaled = list(boxes * torch.tensor([5, 7, 5, 7]))
    expected = reference_roi_align(features, scaled, 3, sampling_ratio=2, aligned=True)
    assert_close(roi_align(features, boxes, 3).flatten(0, 1), expected)
