"""Region proposals for one image.

Boxes are float32 (x0, y0, x1, y1), half-open, as shares of the image. A row of zeros is padding.
"""

import itertools
import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.files import hash_file
from lgnet.config.settings import Proposals
from lgnet.vision.images import resize


class Proposer:
    """Safe to share between threads. `forest` is the structured forest's file, if the settings use one."""

    def __init__(self, settings: Proposals, forest: Path | None = None) -> None:
        self._settings = settings
        self._grid = grid_boxes(settings.count) if settings.source == "grid" else None
        if self._grid is None and not hasattr(getattr(cv2, "ximgproc", None), "createEdgeBoxes"):
            raise LGNetError(
                "This OpenCV has no EdgeBoxes: another OpenCV package has replaced the contrib build. Run "
                "`pip uninstall -y opencv-python opencv-python-headless`, then `pip install "
                "--force-reinstall --no-deps opencv-contrib-python-headless`. Fixed boxes work without it."
            )
        self._forest = _load_forest(forest) if forest and self._grid is None else None

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(count, 4) boxes and (count,) scores for an RGB image, best first, padded with zeros."""
        settings = self._settings
        if self._grid is not None:
            return self._grid, np.ones(settings.count, np.float32)
        small = resize(pixels, settings.size)
        edges, normals = gradient_edges(small) if self._forest is None else _forest_edges(self._forest, small)
        height, width = settings.size
        # A reused EdgeBoxes object keeps sums from its last image.
        finder = cv2.ximgproc.createEdgeBoxes(
            alpha=settings.step,
            beta=settings.nms,
            maxBoxes=settings.count,
            minBoxArea=max(16, settings.min_area * height * width),  # less gives boxes without width
        )
        found, found_scores = finder.getBoundingBoxes(edges, normals)
        boxes = np.zeros((settings.count, 4), np.float32)
        scores = np.zeros(settings.count, np.float32)
        if len(found):
            x, y, w, h = np.asarray(found).T
            corners = np.stack([x - 1, y - 1, x + w, y + h], axis=1)  # OpenCV keeps MATLAB's 1-based pixels
            boxes[: len(found)] = (corners / [width, height, width, height]).clip(0, 1)
            scores[: len(found)] = np.ravel(found_scores)
        return boxes, scores


def model_proposer(settings: Proposals, forest: str | os.PathLike[str] | None) -> Proposer:
    """The proposer that a model was trained with. Its settings hold a forest as that file's hash."""
    if settings.source == "grid" or not settings.forest:
        return Proposer(settings)
    if forest is None or (Path(forest).is_file() and "sha256:" + hash_file(Path(forest)) != settings.forest):
        raise LGNetError(
            f"This model needs the structured forest with {settings.forest}. Pass it as `forest`."
        )
    return Proposer(settings, Path(forest))


def gradient_edges(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thinned edge strength in [0, 1], and the edge normal in radians in [0, pi), both (H, W) float32."""
    smooth = cv2.GaussianBlur(pixels, (3, 3), 0)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    thin = np.nonzero(cv2.Canny(dx, dy, 16, 16, L2gradient=True))
    gx, gy = dx[thin].astype(np.float32), dy[thin].astype(np.float32)
    strongest = np.arange(len(gx)), (gx * gx + gy * gy).argmax(1)  # of the colour channels
    gx, gy = gx[strongest], gy[strongest]
    edges, normals = np.zeros((2, *pixels.shape[:2]), np.float32)
    if len(gx):
        strength = np.hypot(gx, gy)
        edges[thin] = strength / strength.max()
        normals[thin] = np.arctan2(gy, gx) % np.float32(np.pi)
    return edges, normals


def grid_boxes(count: int) -> np.ndarray:
    """(count, 4) sliding windows that overlap by half, from large to small. The same for every image."""
    boxes: list[tuple[float, ...]] = []
    # Parts down and across: people are tall, and most attributes are bands of the body.
    finer = ((2 * n, n) for n in itertools.count(4))
    for down, across in itertools.chain([(1, 1), (2, 1), (4, 1), (2, 2), (4, 2), (7, 1), (6, 3)], finer):
        for y, x in itertools.product(range(2 * down - 1), range(2 * across - 1)):
            boxes.append((x / 2 / across, y / 2 / down, (x + 2) / 2 / across, (y + 2) / 2 / down))
        if len(boxes) >= count:
            break
    return np.array(boxes[:count], np.float32)


def _load_forest(path: Path) -> Any:
    if not path.is_file():
        raise LGNetError(f"There is no forest file {path}. Put it there, or give its path.")
    # OpenCV kills the process on a YAML file that is not a forest, so look first.
    try:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
        keys = set(storage.root().keys()) if storage.isOpened() else set()
    except (cv2.error, SystemError):
        keys = set()
    if not keys >= {"options", "childs", "featureIds", "thresholds", "edgeBoundaries", "edgeBins"}:
        raise LGNetError(f"{path} is not a structured forest such as OpenCV's model.yml.gz.")
    return cv2.ximgproc.createStructuredEdgeDetection(str(path))


def _forest_edges(forest: Any, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = forest.detectEdges(pixels.astype(np.float32) / 255)
    normals = forest.computeOrientation(edges)
    return forest.edgesNms(edges, normals), normals
