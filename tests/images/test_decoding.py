import io
import random
import re

import numpy as np
import pytest
from PIL import Image, ImageFile

from inception_input import _native, load_config
from inception_input._native import BadImage
from inception_input.assembly import make_recipe
from inception_input.images.decoding import decode_rgb, decode_with_pillow, verify_image
from inception_input.images.webp import decode_still_webp
from tests.support import encode, photo, pillow_rgb

LIMIT = 2**28
ImageFile.MAXBLOCK = 1 << 20  # An optimised JPEG of noise outgrows Pillow's estimate.
KINDS = {
    "444": {"subsampling": 0},
    "422": {"subsampling": 1},
    "420": {"subsampling": 2},
    "grey": {"mode": "L"},
    "optimised": {"optimize": True, "quality": 100, "subsampling": 0},
    "restart rows": {"restart_marker_rows": 1},
    "restart blocks": {"restart_marker_blocks": 3, "subsampling": 1},
    "progressive": {"progressive": True},
    "rgb": {"keep_rgb": True},
}


def window(data, y, x, height, width, **options):
    out = np.empty((height, width, 3), np.uint8)
    assert _native.decode_jpeg(data, out, y, x, **options)
    return out


def check_windows(data, whole, count=25, **options):
    rng, index = random.Random(0), _native.build_seek_index(data) or b""
    rows, columns, _ = whole.shape
    corners = [(0, 0, rows, columns), (rows - 1, columns - 1, 1, 1), (0, 0, 1, 1)]
    for y, x in ((rng.randrange(rows), rng.randrange(columns)) for _ in range(count)):
        corners.append((y, x, rng.randint(1, rows - y), rng.randint(1, columns - x)))
    for y, x, height, width in corners:
        for seek_index in (b"", index):
            found = window(data, y, x, height, width, seek_index=seek_index, **options)
            np.testing.assert_array_equal(found, whole[y : y + height, x : x + width])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(192, 256), (171, 209), (401, 35), (9, 5)])
@pytest.mark.libjpeg
def test_any_window_equals_the_whole_decode_with_or_without_an_index(tf, kind, shape):
    data = encode(photo(*shape), **{"quality": 92} | KINDS[kind])
    assert bool(_native.build_seek_index(data)) == (kind != "progressive" and shape != (9, 5))
    check_windows(data, pillow_rgb(data), fast_dct=False)
    check_windows(data, tf.io.decode_jpeg(data, 3).numpy())
    for shrink in (2, 4, 8):
        check_windows(data, tf.io.decode_jpeg(data, 3, ratio=shrink).numpy(), 5, shrink=shrink)


@pytest.mark.libjpeg
def test_real_jpegs_of_every_subsampling(real_data, tf):
    paths = [
        *real_data.glob("images/jpegn/*"),
        *real_data.glob("images/imagenet/*"),
        *sorted(real_data.glob("imagenet-sample/*"))[:30],
    ]
    assert len(paths) == 45
    for path in paths:
        data = path.read_bytes()
        check_windows(data, tf.io.decode_jpeg(data, 3).numpy(), 8)
        accurate = tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE").numpy()
        check_windows(data, accurate, 4, fast_dct=False)


def test_real_odd_files_decode_as_in_pillow(real_data):
    refused = set()
    for path in real_data.glob("images/*/*"):
        data = path.read_bytes()
        try:
            found = decode_rgb(data, LIMIT)
        except BadImage:
            refused.add(path.name)
            continue
        expected = pillow_rgb(data + b"\xff\xd9" * ("no_eoi" in path.name))
        assert np.abs(found.astype(int) - expected).max() <= 1, path
    assert refused == {"monkey12.jpg", "truncated_jpeg.jpg"}


@pytest.mark.parametrize("quality", [1, 10, 35, 60, 75, 85, 97, 100])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.libjpeg
def test_full_colour_at_the_extremes_decodes_as_the_others_do(tf, quality, subsampling):
    pixels = np.random.default_rng(0).choice(np.uint8([0, 255]), (160, 203, 3))
    data = encode(pixels, quality=quality, subsampling=subsampling)
    check_windows(data, tf.io.decode_jpeg(data, 3).numpy(), 5)
    check_windows(data, pillow_rgb(data), 5, fast_dct=False)


@pytest.mark.parametrize("subsampling", [1, 2])
@pytest.mark.libjpeg
def test_subsampled_colour_at_every_kind_of_edge(subsampling):
    for extra in range(18):
        data = encode(photo(64 + extra, 128 + extra), quality=95, subsampling=subsampling)
        whole = pillow_rgb(data)
        for size in (1, 2, 3, 5):
            found = window(data, 64 + extra - size, 128 + extra - size, size, size, fast_dct=False)
            np.testing.assert_array_equal(found, whole[-size:, -size:])
    for width in range(1, 8):
        data = encode(photo(2000, width), quality=95, subsampling=subsampling)
        check_windows(data, pillow_rgb(data), 3, fast_dct=False)


@pytest.mark.parametrize("options", [{"subsampling": 0}, {}, {"mode": "L"}, {"keep_rgb": True}])
@pytest.mark.libjpeg
def test_a_progressive_jpeg_becomes_one_scan_with_the_same_pixels_and_metadata(tf, options):
    exif = Image.Exif()
    exif[0x0112] = 6
    extras = {"exif": exif, "icc_profile": bytes(70_000), "comment": b"note"}
    data = encode(photo(171, 209), progressive=True, quality=90, **extras, **options)
    single = _native.to_single_scan(data)
    assert _native.build_seek_index(single)
    np.testing.assert_array_equal(pillow_rgb(single), pillow_rgb(data))
    np.testing.assert_array_equal(*(tf.io.decode_jpeg(each, 3) for each in (single, data)))
    before, after = (Image.open(io.BytesIO(each)).info for each in (data, single))
    assert all(before[name] == after[name] for name in extras)
    last_scan = data.rindex(b"\xff\xda")
    for incomplete in (data[:last_scan] + b"\xff\xd9", data[: last_scan + 50], b"text"):
        assert _native.to_single_scan(incomplete) is None


@pytest.mark.parametrize("subsampling", [0, 2])
@pytest.mark.libjpeg
def test_garbled_scans_decode_as_in_tensorflow(tf, subsampling):
    rng, original = (
        random.Random(1),
        encode(photo(96, 128), quality=95, restart_marker_rows=2, subsampling=subsampling),
    )
    compared = 0
    for _ in range(150):
        data = bytearray(original)
        data[rng.randrange(700, len(data) - 2)] = rng.choice([0xFF, 0, rng.randrange(256)])
        try:
            expected = tf.io.decode_jpeg(bytes(data), 3).numpy()
        except tf.errors.InvalidArgumentError:
            continue
        np.testing.assert_array_equal(window(bytes(data), 0, 0, 96, 128), expected)
        expected = tf.io.decode_jpeg(bytes(data), 3, dct_method="INTEGER_ACCURATE").numpy()
        np.testing.assert_array_equal(window(bytes(data), 0, 0, 96, 128, fast_dct=False), expected)
        compared += 1
    assert compared > 100


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 7, "subsampling": 0}], ids=str)
@pytest.mark.libjpeg
def test_a_damaged_progressive_jpeg_is_treated_as_libjpeg_turbo_treats_it(options):
    rng, original = random.Random(2), encode(photo(96, 128), progressive=True, **options)
    markers = [found.start() for found in re.finditer(b"\xff[\xc4\xda\xdd]", original)]
    refused = 0
    for _ in range(800):
        data, ours, theirs = bytearray(original), *np.zeros((2, 40, 50, 3), np.uint8)
        near_marker = rng.choice(markers) + rng.randrange(20)
        at = rng.choice([rng.randrange(markers[0], len(data) - 2), near_marker])
        data[at] = rng.choice([0xFF, 0, data[at] ^ 1 << rng.randrange(8)])
        filled = data[:2] + b"\xff" + data[2:]  # A fill byte leaves the file to libjpeg-turbo.
        is_decoded = _native.decode_jpeg(bytes(data), ours, 9, 30, fast_dct=False)
        assert is_decoded == _native.decode_jpeg(bytes(filled), theirs, 9, 30, fast_dct=False)
        np.testing.assert_array_equal(ours, theirs)
        refused += not is_decoded
    assert 20 < refused < 400


@pytest.mark.libjpeg
def test_the_index_is_small_is_used_and_is_ignored_when_wrong():
    data, other = (encode(photo(240, 320, seed), quality=90) for seed in (0, 1))
    index, expected = _native.build_seek_index(data), window(data, 200, 250, 30, 40)
    assert 0.02 < len(index) / len(data) < 0.03
    for wrong in (
        _native.build_seek_index(other),
        index[:-3],
        index[:40] + bytes(len(index) - 40),
        b"\2" + index[1:],
        b"\1",
    ):
        np.testing.assert_array_equal(window(data, 200, 250, 30, 40, seek_index=wrong), expected)
    # With its checksum made right, a lie about the DC values shows: the index was believed.
    points = np.frombuffer(index[9:], "<u4, 3<i2").copy()
    points["f1"] += 9
    body = index[5:9] + points.tobytes()
    masked = (_native.masked_crc32c(data + body) - 0xA282EAD8) % 2**32
    lie = b"\1" + ((masked << 15 | masked >> 17) % 2**32).to_bytes(4, "little") + body
    assert (window(data, 200, 250, 30, 40, seek_index=lie) != expected).any()


@pytest.mark.parametrize("kind", ["420", "progressive", "restart rows"])
@pytest.mark.libjpeg
def test_without_an_end_marker_a_jpeg_is_good_only_if_complete_whatever_the_crop(kind):
    data = encode(photo(120, 160), **KINDS[kind])
    np.testing.assert_array_equal(window(data[:-2], 5, 5, 8, 8), window(data, 5, 5, 8, 8))
    np.testing.assert_array_equal(
        window(data + b"\0\xff\xd8junk", 5, 5, 8, 8), window(data, 5, 5, 8, 8)
    )
    markers = [at for at in range(700, len(data) - 2) if data[at] == 0xFF and data[at + 1]]
    for cut in [*range(700, len(data) - 4, 61), *markers]:
        with pytest.raises(BadImage):
            verify_image(data[:cut], LIMIT)
        with pytest.raises(BadImage):
            recipe = make_recipe(load_config(area_range=(0.1, 0.12), image_size=4), True)
            recipe.render((0, 0, cut), data[:cut], np.empty((4, 4, 3), "f"))


@pytest.mark.libjpeg
def test_cmyk_is_converted_as_in_tensorflow(tf):
    data = encode(photo(40, 50), mode="CMYK")
    check_windows(data, tf.io.decode_jpeg(data, 3).numpy())


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_is_ignored_on_every_path(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    expected = pillow_rgb(encode(photo(20, 30), format))
    for decode in (decode_rgb, decode_with_pillow):
        np.testing.assert_array_equal(
            decode(encode(photo(20, 30), format, exif=exif), LIMIT), expected
        )


def test_sixteen_bit_grey_is_scaled_not_clipped():
    data = encode(np.array([[0, 0x4000, 0xFFFF]], np.uint16), "PNG")
    assert decode_rgb(data, LIMIT)[0].tolist() == [[0] * 3, [64] * 3, [255] * 3]


def test_our_pixel_limit_takes_the_place_of_pillows():
    Image.new("1", (20_000, 10_000)).save(file := io.BytesIO(), "PNG")
    with pytest.raises(BadImage, match="20000x10000 pixels, more than max_image_pixels"):
        decode_rgb(file.getvalue(), 10**6)
    with pytest.raises(BadImage, match="truncated"):  # So the default limit let it pass.
        decode_rgb(file.getvalue()[:200], load_config().max_image_pixels)


@pytest.mark.parametrize("options", [{"quality": 70}, {"lossless": True}], ids=str)
def test_webp_without_the_gil_gives_pillows_pixels(options):
    data = encode(photo(37, 51), "WEBP", **options)
    np.testing.assert_array_equal(decode_still_webp(data, 37, 51), pillow_rgb(data))
    assert decode_still_webp(data[:-200], 37, 51) is None
    later = {"save_all": True, "append_images": [Image.fromarray(photo(37, 51, 1))]}
    animation = encode(photo(37, 51), "WEBP", **later, **options)
    np.testing.assert_array_equal(decode_rgb(animation, LIMIT), pillow_rgb(animation))
