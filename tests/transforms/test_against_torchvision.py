"""Translated transforms against the originals, with their parameters fixed."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import inception_input as ii
from inception_input import transforms as T
from tests.support import config_for, encode, example, photo, write_shard
from tests.transforms.support import MEAN, STD, apply, kinds_of_image, opened, recipe_of, render

pytestmark = pytest.mark.slow
FILL = (124, 116, 104)


@pytest.fixture(params=["v1", "v2"])
def tv(request):
    pytest.importorskip("torchvision")
    from torchvision import transforms
    from torchvision.transforms import v2

    return v2 if request.param == "v2" else transforms


@pytest.fixture
def timm():
    return pytest.importorskip("timm")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def fixed_steps(tv):
    modes = [tv.InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic")]
    for mode in modes:
        yield from (tv.Resize(size, mode) for size in (48, [200], (30, 170), (170, 30)))
        yield tv.Resize(60, mode, 61)
        yield tv.RandomResizedCrop(
            (40, 56), (9, 9), (0.9, 1.1), mode
        )  # No try fits, so it is central.
        for angle in (0, 30.1, -77, 90, 180, 270):
            yield tv.RandomRotation((angle, angle), mode, fill=FILL)
            yield tv.RandomRotation((angle, angle), mode, expand=True)
        yield tv.RandomRotation((12, 12), mode, True, (3, 9))
        yield tv.RandomAffine((21, 21), None, (0.7, 0.7), (8, 8, -5, -5), mode, FILL)
        yield tv.RandomAffine((270, 270), interpolation=mode)
        yield tv.RandomAffine((0, 0), None, (1.3, 1.3), None, mode, center=(5, 7))
    for padding in ("constant", "edge", "reflect", "symmetric"):
        yield from (tv.Pad(width, FILL, padding) for width in (3, (2, 40), (1, 2, 3, 4)))
    yield from (tv.CenterCrop(size) for size in (31, (32, 99), 250))
    yield from (tv.RandomHorizontalFlip(1), tv.RandomVerticalFlip(1), tv.RandomHorizontalFlip(0))
    for name in ("brightness", "contrast", "saturation"):
        yield from (tv.ColorJitter(**{name: (factor, factor)}) for factor in (0, 0.37, 1.61))
    yield from (tv.ColorJitter(hue=(turn, turn)) for turn in (-0.5, -0.013, 0.001, 0.31))
    yield from (tv.Grayscale(), tv.Grayscale(3), tv.RandomGrayscale(1), tv.RandomInvert(1))
    yield from (tv.RandomSolarize(128, 1), tv.RandomPosterize(2, 1), tv.RandomEqualize(1))
    yield from (tv.RandomAutocontrast(1), tv.RandomAdjustSharpness(1.7, 1))
    yield tv.RandomApply([tv.RandomInvert(1), tv.Pad(2)], 1)
    yield tv.RandomChoice([tv.Pad(2), tv.Grayscale(3)], [0, 1])


def assert_same_pixels(step, file, caplog):
    expected = np.atleast_3d(step(opened(file)))
    assert_array_equal(apply(step, file), expected, repr(step))
    assert not caplog.text


def test_each_step_equals_torchvisions(tv, caplog):
    for step in fixed_steps(tv):
        for kind, file in kinds_of_image().items():
            if kind != "a line" or not isinstance(
                step, tv.Resize
            ):  # There, torchvision's has no rows.
                assert_same_pixels(step, file, caplog)


def test_each_step_equals_torchvisions_on_real_photos(tv, real_data, caplog):
    paths = sorted((real_data / "imagenet-sample").glob("*.JPEG"))
    for step, path in zip(fixed_steps(tv), paths, strict=False):
        assert_same_pixels(step, path.read_bytes(), caplog)


def test_each_kind_of_step_on_28_megapixels(caplog):
    tv = pytest.importorskip("torchvision").transforms
    Image.fromarray(photo(430, 650)).resize((6500, 4300)).save(file := io.BytesIO(), "JPEG")
    for step in {type(step): step for step in fixed_steps(tv)}.values():
        assert_same_pixels(step, file.getvalue(), caplog)


def test_the_blur_is_within_one_level(tv):
    file = kinds_of_image()["4:4:4"]
    for step in (tv.GaussianBlur(23, 2.0), tv.GaussianBlur((3, 9), 0.7)):
        error = np.abs(apply(step, file).astype(int) - step(opened(file)))
        assert error.max() <= 1
        assert error.mean() < 0.001


def test_a_random_resize_draws_torchvisions_sizes(torch):
    step = pytest.importorskip("torchvision.transforms.v2").RandomResize(20, 26)
    file, recipe = kinds_of_image()["png"], recipe_of(step)
    ours = {render(recipe, file, number).tobytes() for number in range(200)}
    assert ours == {step(opened(file)).tobytes() for _ in range(200)}


def test_arguments_for_each_type_of_input_give_the_images_own(torch, caplog):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    from torchvision import tv_tensors

    steps = v2.Compose(
        [
            v2.Pad(3, {tv_tensors.Mask: 255, "others": FILL}),
            v2.Pad(2, {Image.Image: 9, tv_tensors.Image: 200}),
            v2.ToImage(),
            v2.ToDtype({tv_tensors.Mask: torch.int64, "others": None}),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        ]
    )
    file = kinds_of_image()["png"]
    assert_array_equal(apply(steps, file, channels_first=True), steps(opened(file)))
    assert not caplog.text


def test_a_random_crop_pads_the_same_sides(tv):
    file, step = encode(photo(20, 30), "PNG"), tv.RandomCrop((26, 34), (1, 2, 3, 4), fill=FILL)
    assert_array_equal(apply(step, file), step(opened(file)))


def assert_same_outcomes(step, draws):
    """For a policy with few outcomes, both give the very same set of images."""
    pixels = photo(37, 45) // 2 + 50
    file = encode(pixels, "PNG")
    recipe, image = recipe_of(step), opened(file)
    recipe = recipe.sized_by((0, 0, 0), file)
    assert not recipe.functions
    ours = {render(recipe, file, number).tobytes() for number in range(3 * draws)}
    theirs = {step(image).tobytes() for _ in range(draws)}
    assert len(theirs) > 0.97 * len(ours)
    assert len(theirs - ours) == 0


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_torchvisions_policies_give_the_same_images(tv, torch, mode):
    torch.manual_seed(0)
    options = {"interpolation": tv.InterpolationMode(mode), "fill": list(FILL)}
    for magnitude in (9, 30):
        assert_same_outcomes(tv.RandAugment(1, magnitude, **options), 600)
    assert_same_outcomes(tv.TrivialAugmentWide(**options), 9000)
    for policy in tv.AutoAugmentPolicy:
        assert_same_outcomes(tv.AutoAugment(policy, **options), 9000)


@pytest.mark.parametrize(
    "policy", ["rand-m9-n1-inc1", "rand-m7-n1", "rand-m13-mmax20-n1-inc1", "rand-m4-n1-t3aw"]
)
@pytest.mark.parametrize("mode", ["bicubic", "random"])
def test_timms_policies_give_the_same_images(timm, policy, mode):
    chain = timm.data.create_transform(is_training=True, auto_augment=policy, interpolation=mode)
    assert_same_outcomes(chain.transforms[2], 3000)


def evaluation_chains(timm, torch):
    import torchvision
    from torchvision import transforms as v1
    from torchvision.transforms import v2

    yield torchvision.models.ResNet50_Weights.IMAGENET1K_V2.transforms()
    for mode in ("center", "squash", "border"):
        for size in (64, (3, 48, 80)):
            yield timm.data.create_transform(
                size, crop_mode=mode, crop_pct=0.9, interpolation="bicubic"
            )
    yield timm.data.create_transform(64, normalize=False)
    yield timm.data.create_transform(64, is_training=True, no_aug=True)
    for tv in (v1, v2):
        start = [tv.Resize(40), tv.CenterCrop(32)]
        yield tv.Compose([*start, tv.PILToTensor()])
        yield tv.Compose(
            [*start, tv.PILToTensor(), tv.ConvertImageDtype(torch.float32), tv.Normalize(MEAN, STD)]
        )
    yield v1.Compose(
        [
            v1.Grayscale(),
            v1.ToTensor(),
            v1.CenterCrop(99),
            v1.Normalize([0.5], [0.2]),
            v1.RandomVerticalFlip(1),
        ]
    )
    yield v2.Compose(
        [
            *start,
            v2.RGB(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
            v2.ToPureTensor(),
        ]
    )
    yield torch.nn.Sequential(*start, v2.ToImage(), v2.ToDtype(torch.float16))


def test_whole_chains_give_pytorchs_very_tensors(timm, torch, caplog):
    for chain in evaluation_chains(timm, torch):
        for file in kinds_of_image().values():
            found = apply(chain, file, dtype="float32", channels_first=True)
            assert_array_equal(found, chain(opened(file)).numpy(), repr(chain), strict=True)
    assert not caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"auto_augment": "rand-m7-mstd0.5-inc1"},
        {
            "auto_augment": "rand-m9-mstd0.5-inc1",
            "interpolation": "bicubic",
            "re_prob": 0.25,
            "re_mode": "pixel",
        },
        {
            "auto_augment": "3a",
            "color_jitter": 0.3,
            "re_prob": 0.1,
            "re_count": 3,
            "re_mode": "rand",
        },
        {"vflip": 0.5, "color_jitter_prob": 0.8, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5},
    ],
)
def test_timms_training_chains_are_native_and_can_be_stored(timm, caplog, tmp_path, options):
    config = ii.load_config(transform=timm.data.create_transform(is_training=True, **options))
    assert not caplog.text
    assert options.get("auto_augment", "GaussianBlur") in repr(config.transform)
    (tmp_path / "saved.yaml").write_text(ii.config.dump_config(config))
    assert ii.load_config(tmp_path / "saved.yaml") == config


def test_what_is_not_known_exactly_runs_in_python_on_what_pytorch_would_give_it(
    tv, timm, torch, caplog
):
    class Mirror(tv.RandomVerticalFlip):
        def forward(self, image):
            return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    file, to_float = (
        kinds_of_image()["4:4:4"],
        [tv.PILToTensor(), tv.ConvertImageDtype(torch.float32)],
    )
    start, normalize = tv.CenterCrop(60), tv.Normalize(MEAN, STD)
    for name, steps in [
        ("Mirror", [start, Mirror(), *to_float, normalize]),
        ("Resize", [start, *to_float, tv.Resize(20), normalize]),
        ("Lambda", [start, *to_float, normalize, tv.Lambda(lambda tensor: tensor[:2] * 2)]),
        ("Mirror", [start, tv.RandomApply([Mirror()], 1), *to_float]),
    ]:
        caplog.clear()
        chain = tv.Compose(steps)
        recipe = recipe_of(chain, "float32", channels_first=True)
        assert_array_equal(render(recipe, file), chain(opened(file)).numpy(), strict=True)
        assert len(caplog.records) == 1
        assert f"{name} has no native version" in caplog.text
        assert "CenterCrop(size=(60, 60))" in repr(T.translate(chain)).split("InPython")[0]
    caplog.clear()
    T.translate(timm.data.create_transform(is_training=True, auto_augment="original"))
    assert "AutoAugment has no native version" in caplog.text


def test_steps_on_byte_tensors_are_native_and_give_pillows_pixels(torch, caplog):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    file, steps = kinds_of_image()["4:4:4"], [v2.Resize(64), v2.CenterCrop(56)]
    chain = v2.Compose([v2.ToImage(), *steps])
    found = apply(chain, file, channels_first=True)
    assert_array_equal(found.transpose(1, 2, 0), v2.Compose(steps)(opened(file)))
    assert np.abs(found - chain(opened(file)).numpy().astype(int)).max() <= 1
    assert not caplog.text


def test_real_photos_give_timms_very_tensors(timm, torch, real_data, tmp_path):
    chain = timm.data.create_transform(224, crop_pct=0.95, interpolation="bicubic")
    files = [path.read_bytes() for path in sorted((real_data / "imagenet-sample").glob("*.JPEG"))]
    write_shard(tmp_path / "validation-0", [example(n, file) for n, file in enumerate(files)])
    config = config_for(tmp_path, eval_transform=chain, batch_size=50)
    compared = 0
    for batch in ii.Pipeline(config, training=False).as_torch():
        theirs = torch.stack([chain(opened(files[n])) for n in batch.labels])
        assert torch.equal(batch.images, theirs)
        compared += int(batch.mask.sum())
    assert compared == len(files) > 0


def test_a_pretrained_resnet_recognises_photos_through_inceptions_recipe(
    timm, torch, real_data, tmp_path
):
    synsets = timm.data.ImageNetInfo().label_names()
    paths = sorted((real_data / "imagenet-sample").glob("*.JPEG"))[::4]
    records = [example(synsets.index(path.name[:9]), path.read_bytes()) for path in paths]
    write_shard(tmp_path / "validation-0", records)
    config = config_for(tmp_path, image_size=224, batch_size=len(paths))
    (batch,) = ii.Pipeline(config, training=False).as_torch()
    mean, std = (torch.tensor(values)[:, None, None] for values in (MEAN, STD))
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    with torch.no_grad():
        predicted = model(((batch.images + 1) / 2 - mean) / std).argmax(1)
    assert (predicted == batch.labels).float().mean() > 0.7
