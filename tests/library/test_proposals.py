import cv2
import numpy as np
import pytest
import torch

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Proposals
from lgnet.datasets.readers import demo
from lgnet.modeling.boxes import iou
from lgnet.vision.edgeboxes import Proposer, gradient_edges, grid_boxes

PEOPLE = [np.asarray(demo.draw(number)[0]) for number in range(8)]


@pytest.mark.parametrize("nms", [0.3, 0.75])
def test_no_two_proposals_overlap_beyond_the_threshold(nms):
    pixel = torch.tensor([1 / 48, 1 / 96, -1 / 48, -1 / 96])
    for pixels in PEOPLE:
        boxes, scores = Proposer(Proposals(nms=nms))(pixels)
        real = torch.from_numpy(boxes[scores > 0])
        assert len(real) > 5
        assert (np.diff(scores) <= 0).all()
        assert ((real >= 0) & (real <= 1)).all()
        assert iou(real + pixel / 2, real + pixel / 2).fill_diagonal_(0).max() <= nms + 0.02


def test_a_proposer_keeps_nothing_from_earlier_images():
    proposer = Proposer(Proposals())
    first = proposer(PEOPLE[0])
    for pixels in PEOPLE:
        proposer(pixels)
    assert np.array_equal(proposer(PEOPLE[0])[0], first[0])


def test_the_best_box_fits_a_lone_object_that_differs_only_in_colour():
    pixels = np.full((96, 48, 3), (120, 60, 60), np.uint8)
    cv2.ellipse(pixels, (20, 60), (12, 20), 0, 0, 360, (60, 90, 60), -1)
    best = Proposer(Proposals())(pixels)[0][0] * [48, 96, 48, 96]
    assert iou(torch.tensor(best[None]), torch.tensor([[8, 40, 33, 81.0]])) > 0.6


def test_orientations_are_normals_in_radians():
    ys, xs = np.mgrid[:40, :40]
    for side, normal in ((xs > 20, 0), (ys > 20, np.pi / 2), (xs + ys > 40, np.pi / 4)):
        edges, normals = gradient_edges((side[..., None] * [200, 200, 200]).astype(np.uint8))
        assert np.median(normals[edges > 0]) == pytest.approx(normal, abs=0.01)


@pytest.mark.parametrize("shape", [(1, 1, 3), (100, 50, 3)])
def test_a_flat_image_has_no_proposals(shape):
    boxes, scores = Proposer(Proposals())(np.full(shape, 90, np.uint8))
    assert boxes.shape == (100, 4)
    assert not boxes.any()
    assert not scores.any()


@pytest.mark.parametrize("count", [1, 100, 1000])
def test_the_grid_has_that_many_different_boxes(count):
    boxes = grid_boxes(count)
    assert len(np.unique(boxes, axis=0)) == count
    assert (boxes[:, 2:] > boxes[:, :2]).all()


def test_a_replaced_opencv_is_explained(monkeypatch):
    monkeypatch.delattr(cv2.ximgproc, "createEdgeBoxes")
    with pytest.raises(LGNetError, match="force-reinstall"):
        Proposer(Proposals())
    assert Proposer(Proposals(source="grid"))(PEOPLE[0])[0].any(1).all()


@pytest.mark.parametrize("text", ["%YAML:1.0\n---\na: 1\n", "not yaml", ""])
def test_a_file_that_is_no_forest_is_refused(tmp_path, text):
    (tmp_path / "model.yml").write_text(text)
    with pytest.raises(LGNetError, match="not a structured forest"):
        Proposer(Proposals(), tmp_path / "model.yml")
