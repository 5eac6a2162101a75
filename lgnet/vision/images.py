"""The one image loader. Every stage and prediction get their pixels here."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lgnet.base.errors import ImageError
from lgnet.config.settings import Branch

MAX_PIXELS = 80_000_000
MAX_BYTES = 500_000_000
# Listed, because some of Pillow's other formats start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "AVIF")


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise ImageError("not a file" if path.exists() else "no such file")
        if path.stat().st_size > MAX_BYTES:
            raise ImageError(f"larger than the limit of {MAX_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise ImageError(error.strerror) from None


def decode(data: bytes) -> np.ndarray:
    """(H, W, 3) RGB uint8 from a file's bytes, upright."""
    if not data:
        raise ImageError("empty file")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        raise ImageError(f"not an image in a known format ({', '.join(_FORMATS)})") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ImageError(f"over the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Pillow's parsers raise many kinds
        raise ImageError(f"damaged or truncated ({error})") from None
    return from_pil(image)


def from_pil(image: Image.Image) -> np.ndarray:
    """(H, W, 3) RGB uint8, upright. Alpha is dropped. The size is checked before anything is decoded."""
    _check_size(image.height, image.width)
    try:
        image.load()
        if image.getexif().get(0x0112, 1) != 1:
            image = ImageOps.exif_transpose(image)
    except Exception as error:
        raise ImageError(f"damaged or truncated ({error})") from None
    if image.mode == "F":
        raise ImageError("floating-point pixels have no known range")
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey to white
        return from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode == "P":
        image = image.convert("RGBA")  # going straight to RGB warns about transparency
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def from_array(array: np.ndarray, bgr: bool = False) -> np.ndarray:
    """(H, W, 3) RGB uint8 from an (H, W) or (H, W, 1, 3 or 4) array of uint8 or uint16."""
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or array.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"expected height x width x 1, 3 or 4 of uint8, not {array.shape} of {array.dtype}")
    _check_size(*array.shape[:2])
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    if array.shape[2] == 1:
        return array.repeat(3, axis=2)
    return array[..., 2::-1] if bgr else array[..., :3]


def resize(pixels: np.ndarray, size: tuple[int, int], mirror: bool = False) -> np.ndarray:
    """Warps to (height, width), averaging along each axis that shrinks by half or more."""
    height, width = pixels.shape[:2]
    reduced = (size[1] if width >= 2 * size[1] else width, size[0] if height >= 2 * size[0] else height)
    if reduced != (width, height):
        pixels = cv2.resize(pixels, reduced, interpolation=cv2.INTER_AREA)
    pixels = cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.flip(pixels, 1) if mirror else pixels


def fitted(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """As large as fits into (height, width), in its own proportions."""
    scale = min(size[0] / pixels.shape[0], size[1] / pixels.shape[1])
    return resize(pixels, (max(1, round(pixels.shape[0] * scale)), max(1, round(pixels.shape[1] * scale))))


def canvas_size(branch: Branch) -> tuple[int, int]:
    """The size at which a branch takes images: its input with the margin all round."""
    return branch.size[0] + 2 * branch.margin, branch.size[1] + 2 * branch.margin


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ImageError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")
    if height * width == 0:
        raise ImageError("no pixels")
