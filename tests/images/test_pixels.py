"""The kernel against TensorFlow's ops. Errors are in levels of 255."""

import itertools
import sys

import numpy as np
import pytest

from inception_input import _native, load_config
from inception_input.assembly import make_recipe
from inception_input.transforms.inception import COLOR_ORDERS, RESIZE_METHODS, resize_node
from inception_input.transforms.recipe import Node, Recipe, View, first_crop, is_mirrored
from tests.support import encode, execute, photo


def tensorflow_recipe(tf, pixels, drawn):
    y, x, height, width = first_crop(drawn)
    image = tf.image.convert_image_dtype(pixels, tf.float32)[y : y + height, x : x + width]
    *size, method, centred = map(int, drawn[1][1])
    if centred:
        image = tf.image.resize(image, size, RESIZE_METHODS[method])
    else:
        image = tf.compat.v1.image.resize_images(image, size, method)
    for name, amounts in drawn[2:]:
        if name == "flip_across":
            image = image[:, ::-1]
        else:
            image = getattr(tf.image, name.replace("inception", "adjust"))(image, *amounts)
    return np.clip(image, 0, 1) * 255


def levels(out):
    return out.astype(float) if out.dtype == np.uint8 else (out.astype(float) + 1) * 127.5


@pytest.mark.parametrize(
    ("method", "grid"), list(itertools.product(RESIZE_METHODS, ["tf1", "tf2"]))
)
def test_resize_matches_at_every_pixel(tf, method, grid):
    rng = np.random.default_rng(0)
    pixels = photo(400, 520, noise=80)
    file = encode(pixels, "BMP")
    cases = [(1, 1, 5), (2, 3, 17), (400, 520, 1), (400, 520, 299), (299, 299, 299), (64, 32, 16)]
    for height, width, size in cases + rng.integers(1, [400, 520, 150], (12, 3)).tolist():
        crop = Node("crop", (*rng.integers([401 - height, 521 - width]).tolist(), height, width))
        nodes = [crop, resize_node((size, size), method, grid)] + [
            Node("flip_across")
        ] * rng.integers(2)
        recipe = Recipe((View(nodes, (size, size), "float32"),))
        drawn = recipe.render((0, 0, 0), file, out := np.empty((size, size, 3), np.float32))
        assert (drawn[1][1], len(drawn)) == (
            (size, size, RESIZE_METHODS.index(method), grid == "tf2"),
            len(nodes),
        )
        assert np.abs(levels(out) - tensorflow_recipe(tf, pixels, drawn)).max() < 0.05


@pytest.mark.parametrize("colors", COLOR_ORDERS)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 0.2), ("float16", 0.3), ("uint8", 0.7)]
)
@pytest.mark.libjpeg
def test_the_whole_recipe_matches(tf, colors, dtype, tolerance):
    recipe = make_recipe(load_config(color_distortion=colors, image_size=99), True)
    drawn_orders = set()
    for number in range(16):
        data = encode(
            photo(150, 210, number) // (1 + number % 3), subsampling=number % 3, quality=90
        )
        drawn = recipe.render((0, 0, number), data, out := np.empty((99, 99, 3), dtype))
        error = np.abs(levels(out) - tensorflow_recipe(tf, tf.io.decode_jpeg(data), drawn))
        assert np.quantile(error, 0.999) < tolerance
        drawn_orders.add(tuple(name for name, _ in drawn[2:] if name != "flip_across"))
    assert drawn_orders == set(COLOR_ORDERS[colors])


@pytest.mark.parametrize("shape", [(375, 500), (17, 15), (1, 1)])
@pytest.mark.libjpeg
def test_evaluation_is_the_central_crop_resized(tf, shape):
    data = encode(photo(*shape))
    make_recipe(load_config(), False).render((1, 2, 3), data, out := np.empty((299, 299, 3), "f"))
    crop = tf.image.central_crop(tf.io.decode_jpeg(data), 0.875)
    assert (
        np.abs(levels(out) - tf.compat.v1.image.resize_bilinear([crop], [299, 299])[0]).max() < 0.05
    )


def test_crops_are_tensorflows_own_with_and_without_boxes(tf):
    rng = np.random.default_rng(0)
    for _ in range(400):
        height, width, seed, epoch, record = rng.integers(1, [700, 700, 2**31, 99, 2**42]).tolist()
        boxes = np.sort(rng.random((rng.integers(3), 2, 2), np.float32), axis=1).reshape(-1, 4)
        covered, least = float(rng.choice([0.1, 0.7])), float(rng.choice([0.05, 0.5]))
        recipe = make_recipe(load_config(min_object_covered=covered, area_range=(least, 1)), True)
        start, size, _ = tf.image.stateless_sample_distorted_bounding_box(
            [height, width, 3],
            boxes[None],
            tf.constant([seed << 32 | epoch, record], tf.int64),
            covered,
            [0.75, 1.33],
            [least, 1],
            100,
            use_image_if_no_bounding_boxes=True,
        )
        drawn = recipe.draw((seed, epoch, record), height, width, boxes.tolist())
        assert first_crop(drawn) == (*start.numpy()[:2], *size.numpy()[:2])


def test_the_other_draws_are_uniform_over_inceptions_ranges():
    recipe = make_recipe(load_config(), True)
    draws = [recipe.draw((0, 0, record), 100, 100, []) for record in range(4000)]
    ranges = {
        "brightness": (-32 / 255, 32 / 255),
        "saturation": (0.5, 1.5),
        "hue": (-0.2, 0.2),
        "contrast": (0.5, 1.5),
    }
    for name, (low, high) in ranges.items():
        values = np.sort([dict(drawn)[f"inception_{name}"][0] for drawn in draws])
        assert np.abs(values - np.linspace(low, high, 4000)).max() < 0.03 * (high - low)
    assert 1850 < sum(map(is_mirrored, draws)) < 2150
    assert all(880 < sum(drawn[1][1][2] == method for drawn in draws) < 1120 for method in range(4))


@pytest.mark.libjpeg
def test_scaled_decode_acts_only_on_large_crops_and_moves_pixels_little():
    data = encode(photo(900, 1200, noise=2), quality=90)

    def both(size):
        outs = np.empty((2, size, size, 3), np.uint8)
        for scaled, out in zip((False, True), outs, strict=True):
            config = load_config(scaled_decode=scaled, resize_grid="tf2", image_size=size)
            make_recipe(config, False).render((0, 0, 0), data, out)
        return np.abs(outs[0] - outs[1].astype(int)).mean()

    assert both(500) == 0
    assert all(0 < both(size) < 3 for size in (300, 150, 64))


@pytest.mark.parametrize("ceiling", ["portable", "avx2"])
def test_the_slower_instruction_sets_pass_too(ceiling):
    if _native.SIMD in (ceiling, "portable"):
        pytest.skip("the other tests run on this path, or the processor lacks it")
    tests = [
        "tests/images/test_decoding.py",
        "tests/images/test_pixels.py",
        "tests/transforms/test_pixels.py",
        "tests/transforms/test_in_pipeline.py::test_targets_tell_what_each_good_row_holds",
        "tests/containers/test_formats.py",
        "-k",
        "not instruction_sets and not real and not crops",
    ]
    code = (
        f"from inception_input import _native; assert _native.SIMD == {ceiling!r}; import "
        "pytest, sys; sys.exit(pytest.main())"
    )
    assert " passed" in execute(
        [sys.executable, "-c", code, "-q", *tests], env={"INCEPTION_INPUT_SIMD": ceiling}
    )
