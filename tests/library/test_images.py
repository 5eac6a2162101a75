import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from lgnet.base.errors import ImageError
from lgnet.vision.images import decode, from_array, from_pil, resize

PIXELS = np.zeros((32, 16, 3), np.uint8)
PIXELS[:16] = (200, 100, 50)


def encoded(image, form="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(Image.fromarray(np.rot90(PIXELS)), "JPEG", exif=exif, quality=100, subsampling=0)


@pytest.mark.parametrize(
    "data",
    [
        encoded(Image.fromarray(PIXELS).convert("RGBA")),
        encoded(Image.fromarray(PIXELS).quantize(), transparency=b"\x80\x80"),
        encoded(Image.fromarray(PIXELS).convert("CMYK"), "JPEG", quality=100),
        encoded(Image.fromarray(PIXELS), "BMP"),
        encoded(Image.fromarray(PIXELS), "TIFF"),
        rotated(),
    ],
    ids=["alpha", "palette", "cmyk", "bmp", "tiff", "exif"],
)
def test_colour_images_give_the_same_pixels(data):
    assert np.abs(decode(data).astype(int) - PIXELS).max() <= 3
    assert np.array_equal(from_pil(Image.open(io.BytesIO(data))), decode(data))


@pytest.mark.parametrize("grey", [PIXELS[..., 0], PIXELS[..., 0].astype(np.uint16) * 257])
def test_grey_of_8_and_16_bits(grey):
    expected = PIXELS[..., [0, 0, 0]]
    assert np.array_equal(decode(encoded(Image.fromarray(grey))), expected)
    assert np.array_equal(from_array(grey), expected)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP"])
def test_truncated_files_are_refused(form):
    data = encoded(
        Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)), form
    )
    with pytest.raises(ImageError, match="truncated"):
        decode(data[: len(data) * 3 // 4])


@pytest.mark.parametrize(
    ("data", "message"), [(b"", "empty"), (b"<html>", "not an image"), (b"%!PS-Adobe", "not an image")]
)
def test_other_files_are_refused(data, message):
    with pytest.raises(ImageError, match=message):
        decode(data)


@pytest.mark.parametrize("side", [9000, 12_000, 60_000])
@pytest.mark.filterwarnings("ignore:Image size")
def test_the_pixel_limit_is_checked_before_decoding(side):
    data = encoded(
        Image.new("L", (1, 1))
    )  # only the header claims the size, so decoding would fail otherwise
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(ImageError, match="limit of 80,000,000 pixels"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_arrays():
    assert np.array_equal(from_array(PIXELS[..., ::-1], bgr=True), PIXELS)
    for bad in (PIXELS / 255, PIXELS.transpose(2, 0, 1), PIXELS[:0]):
        with pytest.raises(ImageError):
            from_array(bad)


def test_resizing_averages_and_takes_any_size():
    stripes = np.zeros((640, 8, 3), np.uint8)
    stripes[::5] = 250
    assert (resize(stripes, (64, 32)) == 50).all()
    assert (resize(np.full((1, 1, 3), 7, np.uint8), (64, 32)) == 7).all()
