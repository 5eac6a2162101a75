"""Finds near-duplicate images, such as neighbouring frames, without comparing all pairs.

An image's *sketch* says on which side of each of 1,024 fixed planes its thumbnail lies. The share of bits
in which two sketches differ is the angle between the thumbnails, over 180 degrees (Charikar, 2002).
"""

import hashlib

import cv2
import numpy as np

SKETCH_BYTES = 128

_THUMBNAIL = (8, 16)  # width and height
_COLOUR_WEIGHT = 3  # strangers in one pose differ in colour more than in brightness
# In bits. A shift by a pixel or two changes 40 to 100, and the nearest stranger is about 300 away.
_MAX_DISTANCE, _STRICT_DISTANCE = 128, 80
_ORDERS, _NEIGHBOURS = 48, 4
_BLOCK = 16_384

_BITS = np.unpackbits(np.frombuffer(hashlib.shake_128(b"lgnet").digest(384 * SKETCH_BYTES), np.uint8))
_PLANES = _BITS.reshape(384, -1).astype(np.float32) * 2 - 1


def sketch(pixels: np.ndarray) -> bytes:
    """Brightness, contrast, size and compression hardly change it."""
    small = cv2.resize(pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA).reshape(-1, 3).astype(np.float32)
    if (small == small[0]).all():  # a blank image is like no other
        return hashlib.shake_128(small.tobytes()).digest(SKETCH_BYTES)
    small -= small.mean(0)
    grey = small.mean(1, keepdims=True)
    # Whole numbers add up exactly, so that every machine finds the same bits.
    values = np.rint(4 * (grey + _COLOUR_WEIGHT * (small - grey))).ravel()
    return np.packbits(values @ _PLANES > 0).tobytes()


def twin_groups(sketches: np.ndarray) -> np.ndarray:
    """(N,) the same number for images that near-duplicates link, from (N, SKETCH_BYTES) uint8."""
    groups = _groups(sketches, _MAX_DISTANCE)
    # Strangers on one spot of a fixed camera can link into a chain that no split could hold.
    chained = np.bincount(groups)[groups] > max(100, len(groups) / 20)
    if chained.any():
        groups[chained] = len(groups) + _groups(sketches[chained], _STRICT_DISTANCE)
    return groups


def _groups(sketches: np.ndarray, limit: int) -> np.ndarray:
    """Close sketches share long runs of bits. So they lie side by side in at least one of several orders,
    each sorted from another bit on, and only neighbours need comparing."""
    groups, words = np.arange(len(sketches)), sketches.view(np.uint64)
    for start in np.linspace(0, SKETCH_BYTES - 8, _ORDERS).astype(int):
        order = np.argsort(sketches[:, start : start + 8].copy().view(">u8").ravel(), kind="stable")
        first, second = _close_neighbours(words, order, limit)
        if (new := groups[first] != groups[second]).any():
            groups = linked(len(groups), groups[first[new]], groups[second[new]])[groups]
    return groups


def linked(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(count,) the same number for the things that the pairs join."""
    from scipy.sparse import coo_array, csgraph  # slow, and many datasets do without it

    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def _close_neighbours(words: np.ndarray, order: np.ndarray, limit: int) -> np.ndarray:
    """(2, pairs) rows. It works in blocks that stay in the CPU's cache."""
    pairs = []
    for start in range(0, len(order), _BLOCK):
        rows = order[start : start + _BLOCK + _NEIGHBOURS]
        block = words[rows]
        for step in range(1, _NEIGHBOURS + 1):
            distances = np.bitwise_count(block[step:] ^ block[:-step]).sum(1, dtype=np.int16)
            close = np.flatnonzero(distances <= limit)
            pairs.append([rows[close], rows[close + step]])
    return np.hstack(pairs)
