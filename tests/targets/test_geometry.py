"""A label map follows every step that moves its image's pixels."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import inception_input as ii
from inception_input import transforms as T
from tests.support import encode, photo, run
from tests.targets.support import COLORS, blocks, gathered, npy, painted, write_rows
from tests.transforms.support import pad, recipe_of

NEAREST = Image.Resampling.NEAREST


def random_step(rng, with_colors):
    side, filter = (lambda: rng.randint(24, 90)), rng.choice(["nearest", "bilinear", "bicubic"])
    mode = rng.choice(["constant", "edge", "reflect", "symmetric"])
    steps = [
        T.RandomResizedCrop((side(), side()), (0.3, 1), interpolation=filter),
        T.Resize(rng.choice([side(), (side(), side())]), filter),
        T.RandomResize(30, 80, filter),
        T.ResizeKeepRatio(side(), rng.random(), filter),
        T.CenterCrop((side(), side()), padding_mode=mode),
        T.RandomCrop((side(), side()), rng.randint(0, 5), True, padding_mode=mode),
        T.Pad([rng.randint(-2, 20) for _ in range(4)], padding_mode=mode),
        T.RandomHorizontalFlip(),
        T.RandomVerticalFlip(),
        T.RandomRotation(rng.choice([180, (90, 90)]), filter, rng.random() < 0.5),
        T.RandomAffine(rng.choice([0, 30]), (0.2, 0.2), (0.7, 1.4), rng.choice([None, 10]), filter),
        T.RandomApply([T.Pad(4), T.RandomRotation(20)]),
    ]
    policies = [T.RandAugment(3, 20), T.TrivialAugmentWide(), T.AutoAugment(), T.ColorJitter(0.5)]
    return rng.choice(steps + [*policies, T.TimmAugment("rand-m9-n3")] * with_colors)


def random_chain(seed, with_colors):
    rng = random.Random(seed)
    steps = [random_step(rng, with_colors) for _ in range(rng.randint(1, 5))]
    return [*steps, rng.choice([T.CenterCrop((50, 61)), T.Resize((50, 61))])]


def follow_with_pillow(labels, operations, fill):
    image = Image.fromarray(labels.astype(np.int32))
    for name, values in operations:
        size = tuple(map(int, values[:2][::-1]))
        if name == "crop":
            y, x, height, width = values
            image = image.crop((x, y, x + width, y + height))
        elif name in ("flip_across", "flip_down"):
            image = ImageOps.mirror(image) if name == "flip_across" else ImageOps.flip(image)
        elif name == "resize":
            image = image.resize(size, NEAREST)
        elif name == "affine":
            image = image.transform(size, Image.AFFINE, values[4:], NEAREST, fillcolor=fill)
        elif name == "pad" and values[4] == 0:
            top, bottom, left, right = map(int, values[:4])
            image = ImageOps.expand(image, (left, top, right, bottom), fill)
        elif name == "pad":
            as_color = np.asarray(image).view(np.uint8).reshape(image.height, image.width, 4)
            padded = np.array(pad(Image.fromarray(as_color), *values))
            image = Image.fromarray(padded.view(np.int32)[..., 0])
    return np.asarray(image)


def test_each_map_equals_pillows_nearest_with_the_same_parameters(tmp_path):
    rng = np.random.default_rng(0)
    maps = [
        rng.integers(0, np.iinfo(dtype).max, (37 + 9 * n, 71 - 5 * n), dtype)
        for n, dtype in enumerate([np.uint8, np.uint16, np.int32, np.uint8])
    ]
    rows = [{"image": encode(photo(*labels.shape)), "seg": npy(labels)} for labels in maps]
    write_rows("tfrecord", tmp_path, rows)
    for seed in range(150):
        steps, fill = random_chain(seed, with_colors=True), (255, -100)[seed % 2]
        (batch,) = run(tmp_path, label_maps="seg", transform=steps, seed=seed, ignore_label=fill)
        assert batch.label_maps.dtype == np.int32
        for id, found in zip(batch.ids.tolist(), batch.label_maps, strict=True):
            done = recipe_of(steps).draw((seed, 0, id), *maps[id].shape)
            assert_array_equal(found, follow_with_pillow(maps[id], done, fill), repr(steps))


def share_on_their_colors(batch):
    """Filters blend colours at a block's edge, so only pixels of a pure colour are counted."""
    colors = np.vstack([COLORS, [0, 0, 0]])
    distances = np.abs(batch.images[..., None, :].astype(int) - colors).max(-1)
    is_pure = distances.min(-1) <= 1
    assert is_pure.mean() > 0.25
    return (distances.argmin(-1) == np.minimum(batch.label_maps, len(COLORS)))[is_pure].mean()


def test_labels_lie_on_their_colors_after_any_chain(tmp_path):
    write_rows("tfrecord", tmp_path, [painted(blocks(n, 96, 128, 32)) for n in range(4)])
    for seed in range(100):
        steps = random_chain(seed, with_colors=False)
        (batch,) = run(tmp_path, label_maps="seg", transform=steps, dtype="uint8")
        assert share_on_their_colors(batch) > 0.97, steps


@pytest.mark.parametrize("grid", ["tf1", "tf2"])
@pytest.mark.parametrize("training", [True, False])
def test_under_inceptions_recipe_a_map_is_resized_as_nearest_images_are(tmp_path, grid, training):
    write_rows(
        "tfrecord", tmp_path, [painted(blocks(n, side=1 if training else 16)) for n in range(8)]
    )
    settings = {"resize_method": "nearest", "color_distortion": "none", "resize_grid": grid}
    for batch in run(
        tmp_path, label_maps="seg", training=training, dtype="uint8", image_size=53, **settings
    ):
        assert share_on_their_colors(batch) > 0.99
        assert not training or (batch.images == COLORS[batch.label_maps]).all()


def test_inceptions_evaluation_keeps_the_whole_map_centred(tmp_path):
    write_rows("tfrecord", tmp_path, [painted(labels := blocks(0, 48, 48, 1))])
    batches = run(tmp_path, label_maps="seg", training=False, image_size=16)
    assert_array_equal(gathered(batches, "label_maps")[0], labels[1::3, 1::3])


def test_erasing_changes_no_label(tmp_path):
    write_rows("tfrecord", tmp_path, [painted(labels := blocks(0))])
    batches = run(tmp_path, label_maps="seg", transform=[T.ToTensor(), T.RandomErasing(1)])
    assert_array_equal(gathered(batches, "label_maps")[0], labels)


@pytest.mark.parametrize(
    "step", [T.Map(lambda image, rng: image), lambda image: image, T.Views([], [])], ids=type
)
def test_a_step_of_unknown_geometry_is_refused(tmp_path, step):
    write_rows("tfrecord", tmp_path, [painted(blocks(0))])
    with pytest.raises(ii.ConfigError, match="a label map cannot follow it"):
        run(tmp_path, label_maps="seg", transform=[T.Resize((8, 8)), step])


@pytest.mark.slow
def test_a_fill_for_masks_must_be_ignore_label(tmp_path):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    from torchvision import tv_tensors

    write_rows("tfrecord", tmp_path, [painted(blocks(0))])
    step = v2.Pad(2, {tv_tensors.Mask: 9, "others": 0})
    with pytest.raises(ii.ConfigError, match=r"fills masks with 9.*ignore_label"):
        run(tmp_path, label_maps="seg", transform=step)
    assert (
        run(tmp_path, label_maps="seg", transform=step, ignore_label=9)[0].label_maps[0, 0, 0] == 9
    )
