import zlib

import numpy as np
import pytest
from PIL import Image

from inception_input._native import BadImage
from inception_input.images import decoding, png
from inception_input.transforms.recipe import Node, Recipe, View
from tests.images.png_files import COLOR_TYPES, chunk, random_png
from tests.support import encode, photo, pillow_rgb

TURNED = Image.Exif()
TURNED[0x0112] = 3


def crop(data, y, x, height, width):
    view = View((Node("crop", (y, x, height, width)),), (height, width), "uint8")
    out = np.empty((height, width, 3), np.uint8)
    Recipe((view,), apply_exif=True).render((0, 0, 0), data, out)
    return out


def assert_treated_as_by_pillow(data):
    """Returns whether the file is bad. The kernel meets it twice, since it remembers files."""
    try:
        expected = decoding.decode_upright(data, 2**28)[:2, :3]
    except BadImage:
        for _ in range(2):
            with pytest.raises(BadImage):
                crop(data, 0, 0, 2, 3)
        return True
    for _ in range(2):
        np.testing.assert_array_equal(crop(data, 0, 0, 2, 3), expected)
    return False


@pytest.mark.parametrize("color_type", COLOR_TYPES)
def test_the_kernel_gives_pillows_pixels_in_any_crop(color_type, monkeypatch):
    monkeypatch.setattr(decoding, "open_image", None)
    rng = np.random.default_rng(color_type)
    profile, note = chunk(b"iCCP", b"a\0\0" + zlib.compress(bytes(99))), chunk(b"tEXt", b"a\0b")
    for _ in range(60):
        shape = rng.integers(1, rng.choice([5, 70]), 2)
        data = random_png(rng, color_type, shape, profile, note)
        for _ in range(3):
            y, x = rng.integers(0, shape)
            height, width = rng.integers(0, shape - (y, x)) + 1
            expected = pillow_rgb(data)[y : y + height, x : x + width]
            np.testing.assert_array_equal(crop(data, y, x, height, width), expected)


def test_a_file_is_checked_whole_once_and_then_inflated_as_far_as_the_crop(monkeypatch):
    sizes, inflate = [], png.inflate
    monkeypatch.setattr(png, "inflate", lambda *args: sizes.append(args[1]) or inflate(*args))
    data = encode(photo(50, 33, 77), "PNG")
    np.testing.assert_array_equal(crop(data, 5, 5, 5, 5), crop(data, 5, 5, 5, 5))
    assert sizes == [50 * 100, 10 * 100]


@pytest.mark.parametrize(
    "compress",
    [
        lambda rows: zlib.compress(rows)[:-40],
        lambda rows: zlib.compress(rows[:-70] + b"\5" + rows[-69:]),
        lambda rows: zlib.compress(rows[:-10]),
        lambda rows: zlib.compress(rows)[:-1] + b"?",
    ],
    ids=["cut", "filter", "short", "checksum"],
)
def test_damage_below_the_crop_is_found_though_the_chunks_are_sound(compress):
    data = random_png(np.random.default_rng(3), 2, (30, 23), compress=compress)
    assert assert_treated_as_by_pillow(data)


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"eXIf", TURNED.tobytes()[6:]),
        chunk(b"iTXt", b'XML:com.adobe.xmp\0\0\0\0\0tiff:Orientation="6"'),
        chunk(b"tRNS", bytes(6)),
        chunk(b"tEXt", b"interlace\0yes"),
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(2**21))),
        chunk(b"zTXt", b"a\0\7"),
        chunk(b"pHYs", b"short"),
        chunk(b"gAMA", bytes(4))[:-1] + b"?",
        chunk(b"priv", b"unknown"),
    ],
    ids=lambda extra: extra[4:8].decode(),
)
def test_other_chunks_have_the_effect_that_they_have_in_pillow(extra, place):
    assert_treated_as_by_pillow(random_png(np.random.default_rng(0), 2, (9, 8), **{place: extra}))


def test_a_drawing_below_the_crop_still_counts():
    pixels = np.zeros((40, 40, 4), np.uint8)
    pixels[:20, :, 3] = 255
    assert assert_treated_as_by_pillow(encode(pixels, "PNG"))


def test_random_damage_is_treated_as_by_pillow():
    rng, bad = np.random.default_rng(0), 0

    def damage(data):
        data = bytearray(data)
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        return bytes(data)

    for number in range(600):
        stage = number % 3  # Before compression, before the chunks' checksums, or last.
        steps = [lambda rows: zlib.compress(damage(rows)), lambda rows: damage(zlib.compress(rows))]
        compress = [*steps, zlib.compress][stage]
        data = random_png(rng, rng.choice([*COLOR_TYPES]), (12, 9), compress=compress)
        bad += assert_treated_as_by_pillow(damage(data) if stage == 2 else data)
    assert 200 < bad < 500
