"""Images that are not plain 8-bit colour: deep values, alpha, HEIC and broken downloads."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFile

import inception_input as ii
from inception_input import transforms as T
from inception_input._native import BadImage
from inception_input.assembly import make_recipe, open_dataset
from inception_input.config.loading import dump_config
from inception_input.images.decoding import decode_rgb, decode_with_pillow, verify_image
from inception_input.images.levels import Levels
from inception_input.inspection.checking import check_subset
from inception_input.sharding.conversion import Conversion
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.support import config_for, encode, photo, pillow_rgb, python, run

LIMIT = 2**28
RAMP = np.tile(np.linspace(0, 1, 64), (16, 1))


def deep_png(values):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def deep_file(kind, low, high):
    values = RAMP * (high - low) + low
    if kind == "ppm":
        return b"P6 64 16 65535\n" + np.dstack([values.round()] * 3).astype(">u2").tobytes()
    if kind in ("rgb", "rgba", "la"):
        planes = [values.round()] * (1 if kind == "la" else 3)
        return deep_png(np.dstack(planes + [np.full_like(RAMP, 65535)] * (kind != "rgb")))
    values = (values if kind == "f4" else values.round()).astype(kind)
    return encode(values, "PNG" if kind == "u2" else "TIFF")


def drawing(ink, ground, mode):
    pixels = np.zeros((300, 400, 4), np.uint8)
    pixels[..., :3] = ground
    pixels[40:260, 100:104] = (*ink, 255)
    return encode(pixels, "PNG", mode)


def one_class(tmp_path, **files):
    (tmp_path / "set" / "a").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "set" / "a" / name.replace("_", ".")).write_bytes(data)
    return tmp_path / "set"


def whole_images(folder, **settings):
    return run(folder, training=False, eval_transform=[], dtype="uint8", **settings)[0].images


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        *[("f4", 0, 1), ("f4", 0, 4095), ("f4", -1, 1), ("i4", 0, 255), ("i4", 0, 2**20)],
        *[("i4", -1000, 30000), ("u2", 0, 255), ("u2", 0, 1023), ("u2", 0, 4095)],
        *[("rgb", 0, 4095), ("rgb", 0, 255), ("rgba", 0, 4095), ("la", 0, 1023)],
        *[("u2", 31000, 34000), ("rgb", 7000, 9000), ("ppm", 0, 4095)],
    ],
)
def test_a_lost_range_is_refused_with_the_pixel_range_that_restores_it(kind, low, high):
    data = deep_file(kind, low, high)
    with pytest.raises(BadImage, match=f"--pixel_range={low},{high}$"):
        decode_rgb(data, LIMIT)
    assert_allclose(decode_rgb(data, LIMIT, Levels((low, high))), np.dstack([RAMP * 255] * 3), 0, 1)


@pytest.mark.parametrize("kind", ["f4", "i4", "u2", "rgb", "la", "ppm"])
def test_a_full_range_or_a_flat_image_is_read(kind):
    data = deep_file(kind, 0, 255 if kind == "f4" else 65535)
    assert_allclose(decode_rgb(data, LIMIT)[..., 1], RAMP * 255, atol=1.01)
    assert not decode_rgb(deep_file(kind, 0, 0), LIMIT).any()


def test_a_hot_pixel_does_not_hide_a_lost_range():
    values = np.tile(RAMP * 4095, (8, 1)).astype("u2")
    values[0, 0] = 65535
    with pytest.raises(BadImage, match=r"--pixel_range=0,4095$"):
        decode_rgb(encode(values, "PNG"), LIMIT)


def test_one_bright_spot_on_black_is_a_picture():
    values = np.zeros((300, 300), "u2")
    values[7, 7] = 65535
    assert decode_rgb(encode(values, "PNG"), LIMIT).max() == 255


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255)])
def test_a_drawing_in_alpha_is_refused_until_a_background_shows_it(mode, ink):
    data = drawing(ink, ink, mode)
    for levels in (Levels(), Levels(background_color=ink)):
        with pytest.raises(BadImage, match="Set background_color"):
            decode_rgb(data, LIMIT, levels)
    pixels = decode_rgb(data, LIMIT, Levels(background_color=(9, 99, 199)))
    assert (tuple(pixels[0, 0]), tuple(pixels[50, 101])) == ((9, 99, 199), ink)


def test_alpha_that_hides_nothing_is_dropped(real_data):
    masked = np.dstack([photo(40, 40), np.tri(40, dtype=np.uint8) * 255])
    window = np.full((90, 90, 4), 255, np.uint8)
    window[40:44, 10:80, :3] = window[:3, :3, 3] = 0  # A line of text, and a round corner.
    files = [drawing((200, 0, 0), 0, "RGBA"), encode(masked, "PNG"), encode(window, "PNG")]
    files += [encode(np.zeros((9, 9, 3), np.uint8), "PNG", "RGBA")]
    files += [
        path.read_bytes() for path in real_data.glob("images/pillow/*") if path.suffix != ".jpg"
    ]
    for data in files:
        assert_array_equal(decode_rgb(data, LIMIT), pillow_rgb(data))


def test_every_reader_refuses_lost_pictures_until_the_settings_show_them(tmp_path):
    sketch = encode(np.dstack([np.zeros((16, 64)), RAMP * 255]).astype(np.uint8), "PNG")
    plain = encode((RAMP * 255).astype(np.uint8), "PNG")
    root = one_class(tmp_path, a_png=deep_file("u2", 0, 4095), b_png=sketch, c_png=plain)
    options = {"validation_directory": root, "output_directory": tmp_path / "out"}
    deep, drawn = make_shards(ShardOptions(**options)).total.rejections
    assert "Set pixel_range" in deep.reason
    assert "Set background_color" in drawn.reason
    with pytest.raises(ii.DataError, match=r"a\.png.*Set pixel_range"):
        whole_images(root)
    config = config_for(root)
    assert len(check_subset(config, open_dataset(config, "train"))["damage"]) == 2

    settings = {"pixel_range": "0,4095", "background_color": "white"}
    assert_allclose(
        whole_images(root, **settings)[:2, ..., 0], [RAMP * 255, 255 - RAMP * 255], 0, 1
    )
    assert make_shards(ShardOptions(**options, **settings, overwrite=True)).total.written == 3


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "JPEG"])
def test_a_shortage_of_memory_is_not_blamed_on_the_file(format, tmp_path):
    options = {"progressive": True, "compression": "tiff_lzw", "lossless": True, "method": 0}
    Image.new("RGB", (3000, 3000)).save(tmp_path / "image", format, **options)
    code = f"""
import resource
from inception_input.images.decoding import decode_rgb
from PIL import Image
Image.init()
data, hard = open({str(tmp_path / "image")!r}, "rb").read(), resource.RLIM_INFINITY
for spare in range(5, 60, 9):
    used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + (spare << 20), hard))
    try:
        decode_rgb(data, 2**28)
    except MemoryError:
        print("short")
"""
    assert "short" in python(code)


def test_pillows_own_pixel_limit_holds_only_for_the_program(monkeypatch):
    files = [encode(photo(40, 50), format) for format in ("PNG", "TIFF", "WEBP", "GIF", "BMP")]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert {decode_rgb(data, LIMIT).shape for data in files} == {(40, 50, 3)}
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(files[0]))


def test_the_settings_take_usual_forms_and_survive_a_dump(tmp_path):
    for form in ("#ff8000", "255,128,0", [255, 128, 0], "(255, 128, 0)"):
        config = ii.load_config(background_color=form, pixel_range=(-1, 1))
        assert config.background_color == (255, 128, 0)
    (tmp_path / "c.yaml").write_text(dump_config(config))
    assert ii.load_config(tmp_path / "c.yaml") == config
    for wrong in ("whiet", "1,2", "300,0,0", "#ff800080", 7):
        with pytest.raises(ii.ConfigError, match=r"background_color: .* is no colour"):
            ii.load_config(background_color=wrong)
    with pytest.raises(ii.ConfigError, match="two different numbers"):
        ii.load_config(pixel_range=(5, 5))


@pytest.mark.parametrize(
    "options",
    [{}, {"optimize": True}, {"progressive": True}, {"format": "PNG"}, {"format": "GIF"}],
    ids=str,
)
def test_a_download_that_left_zeros_is_truncated(options):
    recipe = make_recipe(ii.load_config(area_range=(0.1, 0.12), image_size=4), True)

    def render(data, _):
        recipe.render((0, 0, 0), data, np.empty((4, 4, 3), np.float32))

    for seed in range(4):
        data = encode(photo(64, 80, seed), **options)
        for kept in np.linspace(len(data) // 3, len(data) - 60, 12, dtype=int):
            for decode in (verify_image, decode_rgb, decode_with_pillow, render):
                with pytest.raises(BadImage):
                    decode(data[:kept] + bytes(len(data) - kept), LIMIT)
        assert_array_equal(decode_rgb(data + bytes(99), LIMIT), pillow_rgb(data))


def test_no_real_photo_passes_with_zeros_for_its_end(real_data):
    for path in real_data.glob("imagenet-sample/*"):
        data = path.read_bytes()
        for kept in (len(data) * 2 // 3, int(len(data) * 0.97)):
            with pytest.raises(BadImage):
                verify_image(data[:kept] + bytes(len(data) - kept), LIMIT)


@pytest.mark.parametrize("options", [{}, {"lossless": True, "method": 0, "quality": 0}], ids=str)
def test_a_webp_that_left_zeros_is_told_from_a_flat_or_padded_one(options):
    data = encode(photo(64, 80), "WEBP", **options)
    with pytest.raises(BadImage, match="truncated"):
        decode_rgb(data[:-300] + bytes(300), LIMIT)
    flat = np.zeros((1000, 1000, 3), np.uint8)
    flat[:40, :40] = photo(40, 40)
    exif = Image.Exif()
    exif[0x927C] = bytes(900)
    padded_exif = encode(photo(9, 9), "WEBP", exif=exif, **options)
    for whole in (data + bytes(300), encode(flat, "WEBP", **options), padded_exif):
        assert_array_equal(decode_rgb(whole, LIMIT), pillow_rgb(whole))


@pytest.mark.libjpeg
def test_a_whole_jpeg_may_end_in_zeros_without_its_end_marker():
    flat_below = np.vstack([photo(16, 64), np.zeros((240, 64, 3), np.uint8)])
    ends_in_zeros = encode(flat_below, optimize=True)[:-2]
    assert ends_in_zeros[-9:-1] == bytes(8)
    for data in (ends_in_zeros, encode(photo(40, 40))[:-2] + bytes(500)):
        for decode in (decode_rgb, decode_with_pillow):
            assert_array_equal(decode(data, LIMIT), pillow_rgb(data + b"\xff\xd9"))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "GIF", "JPEG"])
def test_nothing_is_decoded_before_the_pixel_limit_is_checked(format, monkeypatch):
    data = encode(photo(40, 40), format)
    for owner in (ImageFile.ImageFile, type(Image.open(io.BytesIO(data)))):
        monkeypatch.setattr(owner, "load", lambda _: pytest.fail("it was decoded"))
    with pytest.raises(BadImage, match="more than max_image_pixels"):
        Conversion(True, None, None, 1599).convert(data)


def test_exif_after_a_pngs_pixels_still_turns_it():
    exif = Image.Exif()
    exif[0x0112] = 6
    chunk = b"eXIf" + exif.tobytes()[6:]
    data = encode(photo(20, 30), "PNG")
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    converted = Conversion(True, None, None, LIMIT).convert(data[:-12] + framed + data[-12:])
    assert converted.size == (20, 30)


def test_heic_is_read_with_its_extra_and_is_a_named_fault_without(tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pixels = photo(64, 64, noise=0)
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(file := io.BytesIO(), quality=95)
    root = one_class(tmp_path, a_HEIC=file.getvalue())
    assert np.abs(whole_images(root)[0].astype(int) - pixels).mean() < 5
    options = ShardOptions(train_directory=root, output_directory=tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        with pytest.raises(ii.DataError, match=r"a\.HEIC.*pip install '\.\[heic\]'"):
            whole_images(root)
        assert "[heic]" in make_shards(options).total.rejections[0].reason
    assert make_shards(options).total.written == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"/9j/4AAQSkZJRgABAQ", "base64"),
        (b"photos/cat/1.jpg", "address of an image"),
        (b"\x08\x04\x12\x0c\x12\x02\x08\x08\x12\x02\x08\x08", "serialize_tensor"),
        (bytes(range(64)), "Raw pixels"),
    ],
)
def test_what_stands_in_an_images_place_is_named(data, cause):
    with pytest.raises(BadImage, match=cause):
        decode_rgb(data, LIMIT)


@pytest.mark.parametrize(
    ("height", "steps"),
    [
        (1000, [T.Resize(256), T.ColorJitter(contrast=0.4), T.CenterCrop(9)]),
        (10**6, [T.Resize((9, 9))]),
    ],
)
def test_a_thin_image_cannot_pass_the_pixel_limit_on_its_way(height, steps):
    recipe = make_recipe(ii.load_config(transform=steps, max_image_pixels=10**6), True)
    with pytest.raises(BadImage, match="max_image_pixels"):
        recipe.render_views((0, 0, 0), encode(np.zeros((height, 1), np.uint8), "PNG"))
