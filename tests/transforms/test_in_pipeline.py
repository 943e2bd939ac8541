"""Transforms keep the pipeline's guarantees."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ImageOps

import inception_input as ii
from inception_input import transforms as T
from inception_input.assembly import make_recipe
from inception_input.images import decoding
from inception_input.transforms import recipe as recipe_module
from tests.support import (
    assert_same_batches,
    config_for,
    encode,
    example,
    labels_of,
    photo,
    run,
    write_shard,
    write_shards,
)
from tests.transforms.support import MEAN, STD, apply, opened, recipe_of


def add_noise(image, rng):
    return image ^ rng.integers(0, 8, image.shape, np.uint8)


STEPS = [
    T.RandomResizedCrop((10, 14)),
    T.Map(add_noise),
    T.TimmAugment("rand-m9"),
    T.Normalize(MEAN, STD),
    T.RandomErasing(value="random"),
]
RECIPES = {
    "mixed": {"transform": STEPS, "mixup_alpha": 0.8, "cutmix_alpha": 1, "num_classes": 50},
    "views": {"transform": T.Views(STEPS, STEPS, T.RandomCrop(5)), "data_format": "channels_first"},
}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = write_shards(tmp_path_factory.mktemp("shards"), [19, 25, 0])[0].parent
    write_shard(folder / "train-00002-of-00003", [example(49, b"no image")])
    return folder


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("shuffle", ["queue", "global"])
@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 2}])
def test_threads_and_resumes_change_no_bit(shards, name, shuffle, ranks):
    settings = (
        {"shuffle": shuffle, "batch_size": 12, "num_epochs": 2, "max_bad_records": 1}
        | RECIPES[name]
        | ranks
    )
    batches = run(shards, num_preprocess_threads=1, **settings)
    # So small a buffer makes chunks of one row.
    assert_same_batches(
        run(shards, num_preprocess_threads=5, max_buffer_bytes=1, **settings), batches
    )
    for step in (0, 3):
        assert_same_batches(run(shards, state=batches[step].state, **settings), batches[step + 1 :])
    rows = [image.tobytes() for batch in batches for image in batch.images[batch.mask]]
    assert len(set(rows)) > 0.95 * len(rows)


def test_a_transform_leaves_the_order_alone_and_each_setting_serves_its_own_use(shards):
    settings = {"max_bad_records": 1, "transform": T.Resize((5, 6)), "dtype": "uint8"}
    assert labels_of(run(shards, **settings)) == labels_of(run(shards, max_bad_records=1))
    assert run(shards, **settings)[0].images.shape == (4, 5, 6, 3)
    assert run(shards, training=False, eval_transform=T.CenterCrop(7), **settings)[
        0
    ].images.shape == (4, 7, 7, 3)
    assert run(shards, training=False, **settings)[0].images.shape == (4, 5, 6, 3)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_inceptions_recipe_can_have_its_channels_first(shards, dtype):
    last, first = (
        run(shards, max_bad_records=1, dtype=dtype, data_format=f"channels_{end}")[0]
        for end in ("last", "first")
    )
    assert_array_equal(first.images, last.images.transpose(0, 3, 1, 2))
    assert first.targets is None
    assert len(first.views) == 1


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("alpha", ["mixup_alpha", "cutmix_alpha"])
def test_targets_tell_what_each_good_row_holds(tmp_path, dtype, data_format, alpha):
    images = [encode(np.full((9, 11, 3), 20 * label, np.uint8), "PNG") for label in range(12)]
    write_shard(tmp_path / "train-a", [example(n, b"" if n == 3 else images[n]) for n in range(12)])
    settings = {"dtype": dtype, "data_format": data_format, "num_classes": 12, "max_bad_records": 1}
    batches = run(tmp_path, transform=[], batch_size=5, num_epochs=3, **settings, **{alpha: 2})
    for batch in batches:
        levels = batch.images.astype(float).mean((1, 2, 3))
        levels = levels if dtype == "uint8" else (levels + 1) * 127.5
        assert_allclose(
            batch.targets @ (20 * np.arange(12)), levels, atol=0.51 if dtype == "uint8" else 0.1
        )
        assert_allclose(batch.targets.sum(1), 1, rtol=1e-6)
        good = batch.labels[batch.mask]
        assert set(np.flatnonzero(batch.targets.any(0))) <= set(good)
        partners = batch.targets[batch.mask][np.arange(len(good)), good[::-1]]
        assert_allclose(partners, partners[::-1])
    assert np.mean([(batch.targets.max(1) < 1).any() for batch in batches]) > 0.7
    assert batches[0].targets.dtype == np.float32
    assert run(tmp_path, training=False, **settings, **{alpha: 2})[0].targets is None


def test_views_share_one_decode_and_the_steps_before_them(monkeypatch):
    decoded, file = [], encode(photo(60, 80), "BMP")
    monkeypatch.setattr(
        recipe_module,
        "decode_with_pillow",
        lambda *a, **k: (decoded.append(1), decoding.decode_with_pillow(*a, **k))[1],
    )
    crop = T.RandomResizedCrop(16)
    recipe = recipe_of(
        [T.RandomCrop(40), T.Views([], T.RandomInvert(1), crop, crop), T.RandomVerticalFlip(1)]
    )
    plain, inverted, *cropped = (image for image, _ in recipe.render_views((0, 0, 0), file))
    assert decoded == [1]
    assert_array_equal(plain, apply([T.RandomCrop(40), T.RandomVerticalFlip(1)], file))
    assert_array_equal(inverted, 255 - plain)
    assert (cropped[0] != cropped[1]).any()


def test_each_view_of_a_jpeg_is_what_it_would_be_alone():
    file = encode(photo(300, 400), quality=90)
    views = [[T.CenterCrop(30)], [T.Pad((-9, -200, -350, -60))], [T.Resize(100), T.CenterCrop(20)]]
    recipe = recipe_of(T.Views(*views)).sized_by((0, 0, 0), file)
    for (image, _), steps in zip(recipe.render_views((0, 0, 0), file), views, strict=True):
        assert_array_equal(image, apply(steps, file))


def test_a_function_may_change_the_size_and_native_steps_go_on_from_there():
    file = encode(photo(40, 50), "PNG")
    turn = T.Map(lambda image, rng: np.rot90(image))
    expected = np.asarray(ImageOps.invert(opened(file)))
    assert_array_equal(
        apply([turn, T.RandomInvert(1), T.RandomApply([turn], 1)], file), expected[::-1, ::-1]
    )
    assert_array_equal(apply([turn, T.CenterCrop((50, 2))], file), np.rot90(opened(file))[:, 19:21])


def test_any_other_callable_gets_a_pillow_image_after_one_warning(tmp_path, caplog):
    write_shards(tmp_path, [4])
    settings = {"dtype": "uint8", "shuffle": "none"}
    expected = run(tmp_path, transform=[T.Resize((6, 7)), T.RandomHorizontalFlip(1)], **settings)
    for steps in ([T.Resize((6, 7)), ImageOps.mirror], [ImageOps.mirror, T.Resize((6, 7))]):
        caplog.clear()
        assert_same_batches(run(tmp_path, transform=steps, **settings), expected)
        assert caplog.text.count("mirror has no native version") == 1
        assert "InPython(mirror)" in repr(T.translate(steps))


@pytest.mark.parametrize("error", [ValueError("mine"), StopIteration()])
def test_a_functions_error_reaches_the_consumer(tmp_path, error):
    write_shards(tmp_path, [8])

    def fail(image, rng):
        raise error

    with pytest.raises((ValueError, ii.PipelineError)) as caught:
        run(tmp_path, transform=[T.Map(fail), T.Resize((4, 4))], max_bad_records=9)
    assert error in (caught.value, caught.value.__cause__)


@pytest.mark.parametrize("name", ["resnet", "resnet_v2", "deit", "dino"])
def test_the_bundled_recipes_run_and_can_be_stored_and_sent(tmp_path, name):
    write_shards(tmp_path, [4])
    config = ii.load_config(name, data_dir=tmp_path, batch_size=4, num_classes=9)
    batch = next(ii.Pipeline(config))
    sides = {"resnet_v2": [176], "dino": [224] * 2 + [96] * 8}.get(name, [224])
    assert [view.shape for view in batch.views] == [(4, side, side, 3) for side in sides]
    assert batch.views[0] is batch.images
    assert (batch.targets is not None) == (name in ("resnet_v2", "deit"))
    assert next(ii.Pipeline(config, subset="train", training=False)).images.shape == (
        4,
        224,
        224,
        3,
    )
    (tmp_path / "saved.yaml").write_text(ii.config.dump_config(config))
    assert ii.load_config(tmp_path / "saved.yaml") == config == pickle.loads(pickle.dumps(config))
    recipe = make_recipe(config, True)
    assert pickle.loads(pickle.dumps(recipe)).draw((1, 2, 3), 90, 70) == recipe.draw(
        (1, 2, 3), 90, 70
    )


@pytest.mark.parametrize("name", RECIPES)
def test_tensorflow_gets_views_and_targets(tf, shards, name):
    settings = {"max_bad_records": 1} | RECIPES[name]
    dataset = ii.Pipeline(config_for(shards, **settings)).as_tf_dataset(masked=True)
    for (images, labels, _), batch in zip(
        dataset.as_numpy_iterator(), run(shards, **settings), strict=True
    ):
        np.testing.assert_equal(images, batch.views if name == "views" else batch.images)
        assert_array_equal(labels, batch.labels if name == "views" else batch.targets)


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_pytorch_gets_views_and_targets(shards, name):
    pytest.importorskip("torch")
    settings = {"max_bad_records": 1} | RECIPES[name]
    found, expected = (
        next(ii.Pipeline(config_for(shards, **settings)).as_torch()),
        run(shards, **settings)[0],
    )
    for tensor, array in itertools.zip_longest(found.views, expected.views):
        assert tensor.is_contiguous() == (name == "views")
        assert_array_equal(tensor, array if name == "views" else array.transpose(0, 3, 1, 2))
    assert_array_equal(found.targets, expected.targets)
