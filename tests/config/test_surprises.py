"""Settings that are valid, but do something other than what they seem to say."""

import numpy as np
import pytest
from PIL import Image

import inception_input as ii
from tests.support import config_for, write_shards


def test_evaluation_reads_the_subset_that_the_config_names_unless_it_is_for_training(tmp_path):
    write_shards(tmp_path, [2], "validation")
    write_shards(tmp_path, [3], "test")
    for subset, count in {"test": 3, "validation": 2, "train": 2, "train_small": 2}.items():
        assert ii.Pipeline(config_for(tmp_path, subset=subset), training=False).num_records == count
    with pytest.raises(ii.ConfigError, match="may be the one to train on"):
        ii.Pipeline(config_for(tmp_path, subset="fold1"), training=False)


@pytest.mark.parametrize(
    "ending", [[], ["ToTensor"], [{"Normalize": {"mean": [0.4, 0.5, 0.6], "std": 0.2}}]]
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_evaluation_takes_its_size_and_scaling_from_the_transform(tmp_path, ending, dtype):
    (tmp_path / "cat").mkdir()
    Image.new("RGB", (20, 30), (250, 100, 7)).save(tmp_path / "cat" / "0.png")
    config = config_for(tmp_path, transform=[{"RandomResizedCrop": [5, 6]}, *ending], dtype=dtype)
    trained, evaluated = (
        next(ii.Pipeline(config, subset="train", training=training)).images
        for training in (True, False)
    )
    assert (evaluated.shape, evaluated.dtype) == (trained.shape, trained.dtype)
    np.testing.assert_allclose(evaluated, trained, atol=2e-3)


def test_evaluation_is_refused_if_the_central_crop_cannot_follow_the_transform(tmp_path):
    write_shards(tmp_path, [2], "validation")
    config = config_for(tmp_path, transform=[{"Resize": [5, 6]}, "Grayscale"])
    with pytest.raises(ii.ConfigError, match="Set eval_transform"):
        ii.Pipeline(config, training=False)


@pytest.mark.parametrize(
    ("settings", "warns"),
    [
        ({"area_range": (0.02, 0.08)}, True),
        ({"area_range": (0.3, 0.6), "min_object_covered": 0.7}, True),
        ({"area_range": (0.8, 0.9), "aspect_ratio_range": (3, 4)}, True),
        ({"area_range": (0.02, 0.08), "min_object_covered": 0}, False),
        ({"area_range": (1, 1)}, False),
        ({}, False),
    ],
)
def test_crop_settings_that_give_whole_images_are_pointed_out(tmp_path, caplog, settings, warns):
    write_shards(tmp_path, [2])
    ii.Pipeline(config_for(tmp_path, **settings))
    assert ("will not be cropped at all" in caplog.text) == warns


@pytest.mark.parametrize("config", ["shards", {"data_dir": "shards"}, None])
def test_anything_but_a_config_is_refused_with_the_cure(config):
    with pytest.raises(ii.ConfigError, match="load_config"):
        ii.Pipeline(config)


@pytest.mark.parametrize(
    "settings",
    [{"batch_size": 2**24, "image_size": 999}, {"batch_size": 4096, "image_size": 16384}],
)
def test_a_batch_that_cannot_fit_into_memory_is_refused_at_once(tmp_path, settings):
    write_shards(tmp_path, [2])
    with pytest.raises(ii.ConfigError, match=r"one batch takes .* Lower batch_size"):
        ii.Pipeline(config_for(tmp_path, **settings))
