"""Every byte against Pillow's. test_against_torchvision.py checks that the operations are right."""

import io
import random

import numpy as np
import PIL
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from inception_input import _native
from inception_input import transforms as T
from tests.support import encode, photo
from tests.transforms.support import (
    MEAN,
    PILLOW,
    STD,
    apply,
    kinds_of_image,
    opened,
    recipe_of,
    render,
    repeat_with_pillow,
)

pytestmark = pytest.mark.skipif(
    int(PIL.__version__.split(".")[0]) < 13, reason="older Pillows resize in another order"
)

FILTERS = ["nearest", "bilinear", "bicubic"]
RESIZES = [*FILTERS, "lanczos", "box", "hamming"]
MODES = ["constant", "edge", "reflect", "symmetric"]
FILL = (124, 116, 104)
STEPS = [
    *(T.RandomResizedCrop((37, 50), interpolation=name) for name in RESIZES),
    *(T.Resize(size, name) for size in (40, 300, (19, 260), (260, 19), (1, 1)) for name in RESIZES),
    T.Resize(60, max_size=70),
    T.RandomResize(20, 90, "bicubic"),
    T.ResizeKeepRatio((50, 60), 1, "random"),
    T.CenterCrop((61, 90)),
    T.CenterCrop(75, FILL, "reflect"),
    *(T.RandomCrop(60, 5, True, FILL, mode) for mode in MODES),
    *(T.Pad((3, 70, 150, 0), FILL, mode) for mode in MODES),
    T.RandomHorizontalFlip(1),
    T.RandomVerticalFlip(1),
    *(
        T.RandomRotation(180, name, expand, fill=FILL)
        for name in FILTERS
        for expand in (False, True)
    ),
    *(T.RandomAffine(40, (0.2, 0.3), (0.5, 2), (-20, 20, -9, 9), name, FILL) for name in FILTERS),
    *(T.RandomAffine(0, (0.3, 0.3), (0.5, 2), None, name) for name in FILTERS),
    T.ColorJitter(0.9, 0.9, 0.9, 0.5),
    T.ColorJitter((1, 4), (1, 4), (1, 4)),
    T.Grayscale(3),
    T.RandomInvert(1),
    T.RandomSolarize(100.5, 1),
    T.RandomPosterize(3, 1),
    T.RandomAutocontrast(1),
    T.RandomEqualize(1),
    T.RandomAdjustSharpness(0.3, 1),
    T.RandomAdjustSharpness(2.5, 1),
    T.PillowGaussianBlur(),
    T.PillowGaussianBlur((2, 30)),
    T.PillowGaussianBlur(0),
    *(T.TrivialAugmentWide(interpolation=name) for name in FILTERS),
    T.RandAugment(4),
    T.AutoAugment("svhn"),
    T.TimmAugment("rand-m9-mstd101-n4-p1-inc1"),
    T.TimmAugment("rand-m15-mmax20-n4-p1"),
    T.TimmAugment("3a"),
]


def check(steps, file, number):
    recipe = recipe_of(steps)
    assert_array_equal(
        render(recipe, file, number), repeat_with_pillow(recipe, file, number), repr(steps)
    )


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_each_step_gives_pillows_pixels(step):
    for number, file in enumerate([*kinds_of_image().values()] * 2):
        check([step], file, number)


@pytest.mark.parametrize("seed", range(10))
def test_any_chain_computes_what_it_would_on_the_whole_image(seed):
    rng, files = random.Random(seed), list(kinds_of_image().values())[:6]
    for number in range(25):
        steps = [*rng.sample(STEPS, rng.randint(2, 4)), T.RandomCrop((9, 21), pad_if_needed=True)]
        check(steps, rng.choice(files), number)


@pytest.mark.parametrize("mode", MODES)
def test_negative_padding_cuts(mode):
    check([T.Pad((-5, 9, 4, -30), FILL, mode)], kinds_of_image()["4:4:4"], 0)


def test_nearest_warps_of_a_very_long_image():
    check([T.RandomRotation(0.01), T.CenterCrop((4, 9000))], encode(photo(6, 40_000), "BMP"), 1)


def test_every_colour_turns_and_greys_as_in_pillow():
    colors = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    file = encode(np.ascontiguousarray(colors), "BMP")
    for step in (T.ColorJitter(hue=(0.07, 0.07)), T.Grayscale(3)):
        check([step], file, 0)


def test_imagenet_photos_and_a_huge_one(real_data):
    paths = sorted((real_data / "imagenet-sample").glob("*.JPEG"))
    for number, (step, path) in enumerate(zip(STEPS * 2, paths, strict=False)):
        check([step], path.read_bytes(), number)
    opened(paths[0].read_bytes()).resize((6500, 4300)).save(huge := io.BytesIO(), "JPEG")
    for steps in ([T.RandomResizedCrop(224)], [T.Resize(256, "bicubic"), T.CenterCrop(224)]):
        check(steps, huge.getvalue(), 0)


@pytest.mark.parametrize("sigma", [0.1, 0.8, 2, 9])
def test_the_sampled_blur_is_within_a_level_of_the_exact_one(sigma):
    for file in kinds_of_image().values():
        expected = np.asarray(opened(file), float)
        for axis, taps in ((1, 23), (0, 5)):
            weights = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / sigma) ** 2)
            expected = np.apply_along_axis(
                lambda line, w=weights: np.convolve(
                    np.pad(line, len(w) // 2, "reflect"), w / w.sum(), "valid"
                ),
                axis,
                expected,
            )
        assert np.abs(apply([T.GaussianBlur((23, 5), sigma)], file) - expected).max() < 0.51


@pytest.mark.libjpeg
@pytest.mark.parametrize("subsampling", [0, 2])
def test_only_the_used_part_is_decoded_and_a_seek_index_changes_nothing(subsampling):
    file = encode(photo(600, 400), subsampling=subsampling, quality=92)
    recipe = recipe_of([T.Resize(200, "bicubic"), T.CenterCrop(50)])
    ((pixels, source),) = recipe.render_views((0, 0, 0), file)
    assert source == (247, 147, 106, 106)
    recipe.render((0, 0, 0), file, out := np.empty_like(pixels), (), _native.build_seek_index(file))
    assert_array_equal(out, pixels)
    assert_array_equal(out, repeat_with_pillow(recipe, file))


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("width", [1, 15, 256])
def test_each_ending_gives_its_type_and_its_exact_values(channels_first, width):
    levels = np.resize(np.arange(769) % 256, (5, width, 3)).astype(np.uint8)
    floats, mean, std = levels.astype("f"), np.float32(MEAN), np.float32(STD)
    normalised = (floats / np.float32(255) - mean) / std
    for steps, dtype, expected in [
        ([], "uint8", levels),
        ([], "float32", floats / np.float32(127.5) - 1),
        ([T.PILToTensor()], "float32", levels),
        ([T.ToTensor()], "uint8", floats / np.float32(255)),
        ([T.ToDtype("float16")], "float32", levels.astype("f2")),
        ([T.ToDtype("float32", scale=True)], "float32", floats * np.float32(1 / 255)),
        ([T.Normalize(MEAN, STD)], "float32", normalised),
        ([T.Normalize(MEAN, STD)], "float16", normalised.astype("f2")),
        ([T.Grayscale()], "uint8", np.asarray(Image.fromarray(levels).convert("L"))[..., None]),
    ]:
        found = apply(steps, encode(levels, "PNG"), dtype=dtype, channels_first=channels_first)
        assert_array_equal(
            found.transpose(1, 2, 0) if channels_first else found, expected, strict=True
        )


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_erasing_fills_one_box_in_the_units_of_its_place(channels_first, dtype):
    file, normalize = encode(np.full((120, 90, 3), 255, np.uint8), "PNG"), T.Normalize(MEAN, STD)
    white = (1 - np.array(MEAN)) / STD

    def box(steps):
        recipe = recipe_of(steps, dtype, channels_first)
        ((_, (y, x, height, width, *_)),) = recipe.draw((0, 0, 0), 120, 90)
        image = render(recipe, file).astype(float)
        image = image.transpose(1, 2, 0) if channels_first else image
        inside = np.zeros((120, 90), bool)
        inside[int(y) : int(y + height), int(x) : int(x + width)] = True
        assert np.allclose(image[~inside], white, atol=2e-3)
        return image[inside]

    def erasing(value):
        return T.RandomErasing(1, (0.3, 0.3), value=value)

    assert (box([normalize, erasing((1, 2, -3))]) == (1, 2, -3)).all()
    assert np.allclose(box([erasing(MEAN), normalize]), 0, atol=1e-6)
    assert (
        len(np.unique(colors := box([normalize, erasing("color")]), axis=0))
        == 1
        < len(set(colors[0]))
    )
    noise = box([normalize, erasing("random")])
    assert np.allclose([noise.mean(0), noise.std(0) - 1], 0, atol=0.06)
    assert np.allclose(np.corrcoef([*noise.T, np.roll(noise[:, 0], 1)]), np.eye(4), atol=0.06)
    assert np.mean(np.abs(noise) > 2) == pytest.approx(0.0455, abs=0.008)


def test_inceptions_steps_work_among_the_others():
    file, crop = kinds_of_image()["4:4:4"], T.InceptionCrop(40)
    check([T.InceptionCrop(), T.Resize((30, 30))], file, 0)
    own = apply([crop, T.InceptionColor()], file)
    assert np.abs(own.astype(int) - apply([crop], file)).mean() > 1
    assert_array_equal(apply([crop, T.InceptionColor(), T.RandomInvert(1)], file), 255 - own)
    floats = apply([crop, T.InceptionColor()], file, dtype="float32", channels_first=True)
    assert np.abs((floats.transpose(1, 2, 0) + 1) * 127.5 - own).max() < 0.6
    resized = Image.fromarray(apply([T.Resize((40, 50))], file))
    assert_array_equal(apply([T.Resize((40, 50)), T.InceptionColor("none")], file), resized)
    twice = apply(
        [T.Resize((40, 50)), T.InceptionColor(), T.InceptionColor(), T.RandomVerticalFlip(1)], file
    )
    assert 1 < np.abs(twice.astype(int) - PILLOW["flip_down"](resized)).mean() < 90
