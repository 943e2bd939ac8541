"""Photos are turned upright as Pillow's exif_transpose turns them."""

import dataclasses
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import inception_input as ii
from inception_input import transforms
from inception_input.assembly import make_recipe
from inception_input.images.decoding import jpeg_info
from inception_input.images.formats import exif_orientation
from inception_input.transforms.recipe import first_crop
from tests.support import encode, photo

pytestmark = pytest.mark.libjpeg


def tagged(pixels, orientation, endian="<", **options):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x010F: "A maker of cameras", 0x0112: orientation, 0x0131: "An editor"})
    return encode(pixels, exif=exif, **options)


def upright(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")


def turning_recipe(**settings):
    recipe = make_recipe(ii.load_config(dtype="uint8", **settings), True)
    return dataclasses.replace(recipe, apply_exif=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"mode": "CMYK"}, {"format": "PNG"}], ids=str
)
def test_any_crop_is_that_of_the_upright_photo(orientation, options):
    data = tagged(photo(83, 118), orientation, quality=95, **options)
    for id, size in enumerate([(1, 1), (3, 50), (37, 22), (64, 64), (83, 83)]):
        out = np.empty((*size, 3), np.uint8)
        done = turning_recipe(transform=[transforms.RandomCrop(size)]).render((0, 0, id), data, out)
        y, x, height, width = first_crop(done)
        assert_array_equal(out, np.asarray(upright(data))[y : y + height, x : x + width])


@pytest.mark.slow
@pytest.mark.parametrize("orientation", range(1, 9))
def test_real_photos_give_the_bytes_of_pillow_and_torchvision(real_data, orientation):
    from torchvision import transforms as T

    finish = [T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    steps = T.Compose([T.Resize(256), T.CenterCrop(224), *finish])
    config = ii.load_config(transform=steps, exif="apply", data_format="channels_first")
    recipe = dataclasses.replace(make_recipe(config, True), apply_exif=True)
    out = np.empty((3, 224, 224), np.float32)
    for path in sorted(real_data.glob("imagenet-sample/*.JPEG"))[orientation::8]:
        data = tagged(np.asarray(Image.open(path).convert("RGB")), orientation, quality=90)
        recipe.render((0, 0, 0), data, out)
        assert_array_equal(out, steps(upright(data)))


@pytest.mark.parametrize("orientation", [2, 5, 6, 7])
def test_scaled_decoding_turns_too(orientation):
    data = tagged(photo(403, 610, noise=0), orientation)
    recipe = turning_recipe(image_size=32, scaled_decode=True, color_distortion="none")
    turned, plain = (
        recipe.render_views((0, 0, 1), file)[0][0].astype(int)
        for file in (data, encode(np.asarray(upright(data))))
    )
    assert np.abs(turned - plain).mean() < 8


def test_an_upright_photo_is_decoded_as_one_without_exif():
    pixels, recipe = photo(80, 90), turning_recipe(image_size=32)
    assert_array_equal(
        *(
            recipe.render_views((0, 0, 0), data)[0][0]
            for data in (tagged(pixels, 1), encode(pixels))
        )
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("endian", "<>")
def test_damaged_metadata_gives_the_orientation_that_pillow_finds(endian):
    pytest.importorskip("PIL", "13", "older versions give up at other damage")
    generator, found = random.Random(0), set()
    for xmp in (b"", b'<x tiff:Orientation="3"/>', b"<tiff:Orientation>8</tiff:Orientation>"):
        whole = tagged(photo(8, 8), 6, endian, xmp=xmp, dpi=(72, 72))
        start = whole.index(b"Exif\0\0")
        for _ in range(1500):
            data = bytearray(whole)
            data[start + generator.randrange(52)] = generator.choice([0, 1, 2, 3, 4, 7, 9, 18, 255])
            found.add(orientation := jpeg_info(bytes(data)).orientation)
            assert orientation == exif_orientation(Image.open(io.BytesIO(data)))
    assert found >= {1, 3, 6, 8}


def test_a_crop_of_a_coarse_progressive_jpeg_is_that_part_of_the_whole():
    scans = encode(photo(200, 200), progressive=True, quality=90).split(b"\xff\xda")
    data = b"\xff\xda".join(scans[:4]) + b"\xff\xd9"
    part, whole = (
        turning_recipe(transform=[transforms.CenterCrop(side)]).render_views((0, 0, 0), data)[0][0]
        for side in (60, 200)
    )
    assert_array_equal(part, whole[70:130, 70:130])
