"""A wrong step, argument or order is a ConfigError that names the step."""

import dataclasses
import random

import numpy as np
import pytest

import inception_input as ii
from inception_input import transforms as T
from inception_input.commands.flags import parse_flags
from inception_input.commands.train import FLAGS
from inception_input.transforms.step import STEPS
from inception_input.transforms.yaml_form import to_plain
from tests.support import config_for, encode, example, photo, run, write_shard
from tests.transforms.support import MEAN, STD, apply

NORMALIZE = "{Normalize: {mean: 0.5, std: 0.2}}"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("[RandomResizeCrop]", "no step 'RandomResizeCrop'; did you mean 'RandomResizedCrop'"),
        ("[RandomResizedCrop]", "RandomResizedCrop: missing a required argument: 'size'"),
        ("[{Resize: {sise: 3}}]", "Resize: it has no argument 'sise'; did you mean 'size'"),
        ("[{Resize: {size: 0}}]", "Resize: size is 0, but must be a whole number from 1 to"),
        ("[{Resize: {size: 9, interpolation: spline}}]", "Resize: .* one of nearest, bilinear"),
        ("[{RandomHorizontalFlip: {p: 50}}]", "RandomHorizontalFlip: p is 50"),
        ("[{ColorJitter: {hue: 0.7}}]", "ColorJitter: hue is 0.7"),
        ("[{GaussianBlur: 4}]", "GaussianBlur: kernel_size .* odd"),
        ("[{Normalize: {mean: [0, 0], std: 1}}]", "Normalize: mean .* 1 or 3 numbers"),
        ("[{Normalize: {mean: 0, std: 0}}]", "Normalize: std is 0"),
        ("[{TimmAugment: rand-m9-q3}]", "TimmAugment: .* no part 'q3'"),
        ("[{TimmAugment: original}]", "TimmAugment: policy is 'original'"),
        ("[{Map: print}]", "Map: function .* which YAML cannot give"),
        ("[Mixup]", "the setting mixup_alpha"),
        ("[{Resize: 9, CenterCrop: 8}]", "is not one step"),
        ("[7]", "7 is not a step"),
        ("[{Resize: ]", "malformed YAML"),
        ("&loop [*loop]", "nested 20 deep"),
        (f"[{NORMALIZE}, ColorJitter]", "ColorJitter: .* must come before Normalize"),
        (f"[{NORMALIZE}, {{CenterCrop: 9}}]", "CenterCrop: .* must come before Normalize"),
        (f"[{NORMALIZE}, ToTensor]", "ToTensor: .* must come before Normalize"),
        ("[RandomErasing, RandomInvert]", "RandomInvert: .* must come before RandomErasing"),
        (f"[{{RandomApply: [{NORMALIZE}]}}]", "RandomApply: .* cannot stand inside"),
        ("[{RandomApply: [Grayscale]}]", "RandomApply: .* one channel, and others three"),
        ("[{Views: [[{Views: [[]]}]]}]", "Views: a transform can have only one"),
        ("[{Resize: [20, 20]}, {RandomCrop: 24}]", "RandomCrop cannot cut 24x24 .* pad_if_needed"),
        ("[{CenterCrop: 20}, {Pad: -10}]", "Pad: .* empty"),
        (
            "[{CenterCrop: 20}, {RandomRotation: {degrees: 30, expand: true}}]",
            "RandomRotation gives .* varying",
        ),
        ("[{CenterCrop: 20}, {RandomApply: [{Pad: 1}]}]", "RandomApply gives .* varying size"),
        ("[RandomHorizontalFlip, InceptionCrop]", "InceptionCrop: it follows the record's boxes"),
    ],
)
def test_what_can_be_known_without_data_is_refused_with_the_config(steps, expected):
    with pytest.raises(ii.ConfigError, match=f"^eval_transform: .*{expected}"):
        ii.load_config(eval_transform=steps)


def test_a_class_in_place_of_a_step_and_a_function_in_yaml():
    with pytest.raises(ii.ConfigError, match=r"write RandomHorizontalFlip\(...\)"):
        ii.load_config(transform=[T.RandomHorizontalFlip])
    with pytest.raises(ii.ConfigError, match=r"Map\(max\): it runs Python"):
        ii.config.dump_config(ii.load_config(transform=T.Map(max)))


def test_yaml_flags_and_python_give_the_same_steps_and_an_error_has_its_line(tmp_path):
    expected = T.translate(
        [T.RandomResizedCrop(224, interpolation="bicubic"), T.RandomHorizontalFlip()]
    )
    crop = "RandomResizedCrop: {size: 224, interpolation: bicubic}"
    text = f"image:\n  transform:\n  - {crop}\n  - RandomHorizontalFlip\n"
    (path := tmp_path / "run.yaml").write_text(text)
    assert ii.load_config(path).transform == expected
    flag = f"--transform=[{crop}, RandomHorizontalFlip]"
    assert ii.load_config(**parse_flags([flag], FLAGS, "")).transform == expected
    assert ii.load_config(path, **parse_flags(["--transform=none"], FLAGS, "")).transform is None
    path.write_text(text.replace("224", "big"))
    with pytest.raises(
        ii.ConfigError, match=r"run\.yaml, line 2: transform: RandomResizedCrop: size is 'big'"
    ):
        ii.load_config(path)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"transform": T.Resize(10)}, r"record 1 .*: Resize gives 20x10 pixels here and 10x10"),
        ({"transform": T.Normalize(MEAN, STD), "dtype": "uint8"}, "uint8 cannot hold"),
        (
            {"transform": T.RandomErasing(value="random"), "dtype": "uint8"},
            "RandomErasing: bytes cannot",
        ),
        ({"transform": T.Map(lambda image, rng: image / 255)}, r"Map.*returned float64 .* uint8"),
        ({"transform": lambda image: [image, image]}, "returned a list, .*Views"),
        ({"mixup_alpha": 0.2}, "mixup_alpha .* Set num_classes"),
        (
            {"cutmix_alpha": 1, "num_classes": 3, "transform": T.Views(*[T.CenterCrop(4)] * 2)},
            "several Views",
        ),
    ],
)
def test_what_needs_other_settings_or_a_few_images_is_refused_with_the_pipeline(
    tmp_path, settings, expected
):
    write_shard(tmp_path / "train-a", [example(n, encode(photo(20, 20 * n))) for n in (1, 2)])
    with pytest.raises(ii.ConfigError, match=expected):
        ii.Pipeline(config_for(tmp_path, **settings))


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (T.RandomCrop(20), "RandomCrop cannot cut 20x20 pixels from an image of 30x12"),
        (T.Resize(6), "Resize gives 15x6"),
    ],
)
def test_a_late_image_that_does_not_fit_is_named_and_never_skipped(tmp_path, step, expected):
    sizes = [(24, 24)] * 20 + [(12, 30)]
    write_shard(
        tmp_path / "train-a", [example(n, encode(photo(*size))) for n, size in enumerate(sizes)]
    )
    with pytest.raises(ii.ConfigError, match=rf"record 20 .*photo20\.jpg\): {expected}"):
        run(tmp_path, transform=step, max_bad_records=5)


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_steps_are_refused_or_run_and_survive_storing(seed):
    rng, file, ran = random.Random(seed), encode(photo(13, 18)), 0
    values = [
        0,
        1,
        3,
        9,
        -2,
        0.3,
        88,
        1e-3,
        1e9,
        float("nan"),
        True,
        None,
        "",
        "edge",
        "bicubic",
        "random",
        "3a",
        {},
    ]
    values += [
        "rand-m99-mmax99-mstd9-p1",
        "rand-n99-t3aw",
        "rand-m1e",
        [],
        [[]],
        [0, 0],
        [1, 30],
        [0.1, 0.9],
        [9, 1, -4, 2],
    ]

    def plain_step(depth=0):
        name = rng.choice(sorted(STEPS))
        fields = [field.name for field in dataclasses.fields(STEPS[name])]
        first = fields[:1]
        given = {
            key: rng.choice(values)
            for key in first + [key for key in sorted(fields) if rng.random() < 0.15]
        }
        if "transforms" in given and depth < 2:
            given["transforms"] = [plain_step(depth + 1)]
        return {name: given}

    for _ in range(2500):
        try:
            steps = T.translate([plain_step(), T.CenterCrop(7)][:: rng.choice([1, -1])])
        except ii.ConfigError:
            continue
        assert T.translate(to_plain(steps)) == steps
        try:
            assert np.isfinite(apply(steps, file, dtype="float32")).all()
            ran += 1
        except ii._native.Misfit:
            pass
    assert ran > 200
