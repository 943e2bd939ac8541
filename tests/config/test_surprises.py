"""Settings that are valid, but do something other than what they seem to say."""

import pytest

import inception_input as ii
from tests.support import config_for, labels_of, write_shards


def test_evaluation_says_so_when_it_passes_over_the_subset_setting(tmp_path, caplog):
    write_shards(tmp_path, [2], "validation")
    write_shards(tmp_path, [3], "test")
    config = config_for(tmp_path, subset="test")
    assert labels_of(ii.Pipeline(config, subset="test", training=False)) == [0, 1, 2]
    assert labels_of(ii.Pipeline(config_for(tmp_path, subset="train_small"), training=False)) == [
        0,
        1,
    ]
    assert not caplog.text
    assert labels_of(ii.Pipeline(config, training=False)) == [0, 1]
    assert "pass subset='test' to Pipeline" in caplog.text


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
