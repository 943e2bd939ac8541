"""Random chains of torchvision's and timm's steps give what those libraries give.

Each step's ranges hold one value and its probability is 0 or 1, so that both sides draw alike.
"""

import dataclasses
import random

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from tests.support import encode, photo
from tests.transforms.support import MEAN, STD, opened, recipe_of, render

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from timm.data import transforms as timm  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402


def any_step(rng, depth=0):
    """A function that makes a step of one class, with other arguments at each call."""
    tv, pick, p = rng.choice([v1, v2]), rng.choice, lambda: rng.choice([0, 1, 1, 1])

    def side():
        return rng.randint(9, 60)

    def size():
        return pick([side(), (side(), side())])

    def only(low, high, *special):
        return (pick([round(rng.uniform(low, high), 2), *special]),) * 2

    def mode():
        return v1.InterpolationMode(pick(["nearest", "bilinear", "bicubic"]))

    def fill():
        return pick([0, 0, 1, 200, 0.5, (10, 120, 250)])

    def border():
        return pick(["constant", "constant", "edge", "reflect", "symmetric"])

    def center():
        return pick([None, None, [side(), side()]])

    def angle():
        return only(-200, 200, 0, 90, 180, 270)

    def inner():
        return any_step(rng, depth + 1)()

    name = pick(["brightness", "contrast", "saturation"])
    plain = [
        lambda: tv.Resize(size(), mode(), antialias=pick([True, True, False])),
        lambda: tv.Resize(20, mode(), rng.randint(21, 40)),
        lambda: tv.RandomResizedCrop(size(), (9, 9), only(0.5, 2), mode()),
        lambda: tv.CenterCrop(size()),
        lambda: tv.Pad(pick([2, (1, 3), (1, 2, 3, 4), (-1, 2, 0, -2)]), fill(), border()),
        lambda: tv.RandomHorizontalFlip(p()),
        lambda: tv.RandomVerticalFlip(p()),
        lambda: tv.RandomRotation(angle(), mode(), pick([False, True]), center(), fill()),
        lambda: tv.RandomAffine(
            angle(),
            None,
            only(0.5, 2, 1),
            only(-20, 20, 0) + only(-9, 9, 0),
            mode(),
            fill(),
            center(),
        ),
        lambda: tv.ColorJitter(**{name: only(0, 2, 1)}),
        lambda: tv.ColorJitter(hue=only(-0.5, 0.5)),
        lambda: tv.Grayscale(pick([1, 3])),
        lambda: tv.RandomGrayscale(p()),
        lambda: tv.RandomInvert(p()),
        lambda: tv.RandomSolarize(pick([0.5, 128, 77.5, 255]), p()),
        lambda: tv.RandomPosterize(rng.randint(1, 8), p()),
        lambda: tv.RandomEqualize(p()),
        lambda: tv.RandomAutocontrast(p()),
        lambda: tv.RandomAdjustSharpness(only(0, 3)[0], p()),
        lambda: tv.GaussianBlur(pick([3, (5, 3)]), only(0.2, 2)),
        lambda: tv.Normalize(*pick([(MEAN, STD), ([0.5], [0.5]), ([120.0], [60.0])])),
        lambda: tv.RandomErasing(0),
        lambda: tv.ConvertImageDtype(pick([torch.float32, torch.uint8])),
        lambda: v2.ToDtype(pick([torch.float32, torch.uint8]), pick([False, True])),
        pick([v2.RGB, v2.ToPureTensor, v2.ToImage, tv.ToPILImage]),
        lambda: timm.ResizeKeepRatio(size(), pick([0, 1, 0.3]), mode().value),
        lambda: timm.CenterCropOrPad(size(), fill(), border()),
        lambda: timm.RandomResizedCropAndInterpolation(size(), (9, 9), only(0.5, 2), mode().value),
    ]
    containers = [
        lambda: tv.RandomApply([inner(), inner()], p()),
        lambda: tv.RandomChoice([inner(), inner()], pick([[0, 1], [1, 0]])),
        lambda: tv.RandomOrder([inner()]),
        lambda: tv.Compose([inner(), inner()]),
    ]
    return pick(plain + containers * (depth < 1))


def any_chain(rng):
    steps = []
    for _ in range(rng.randint(1, 4)):
        make = any_step(rng)
        steps.append(step := make())
        if rng.random() < 0.4 and (names := [n for n in vars(step) if n[0] != "_"]):
            name = rng.choice(names)
            setattr(step, name, getattr(make(), name))
    makers = [v1.ToTensor, v1.PILToTensor, v2.ToImage, timm.MaybeToTensor, timm.MaybePILToTensor]
    steps.insert(rng.choice([len(steps), rng.randint(0, len(steps))]), rng.choice(makers)())
    return steps


def assert_same_result(steps, file):
    """Step by step. It ends at one that may round otherwise, which the next could magnify."""
    value = opened(file)
    for count, step in enumerate(steps, 1):
        may_round = getattr(value, "dtype", None) == torch.uint8 or "GaussianBlur" in repr(step)
        value = step(value)
        is_tensor = torch.is_tensor(value)
        expected = value.numpy() if is_tensor else np.atleast_3d(value).transpose(2, 0, 1)
        found = render(recipe_of(steps[:count], expected.dtype.name, channels_first=True), file)
        if may_round and found.dtype == np.uint8 and (found != expected).any():
            # A container may hold two such steps.
            np.testing.assert_allclose(1.0 * found, 1.0 * expected, 0, 2, err_msg=str(steps))
            return
        np.testing.assert_allclose(found, expected, 1e-5, 1e-5, err_msg=str(steps), strict=True)


@pytest.mark.filterwarnings("ignore")
def test_a_random_chain_gives_the_librarys_result():
    compared = 0
    for seed in range(600):
        rng = random.Random(seed)
        steps = any_chain(rng)
        file = encode(photo(rng.randint(20, 70), rng.randint(20, 70), seed), "PNG")
        try:
            v1.Compose(steps)(opened(file))
        except (TypeError, ValueError, RuntimeError, IndexError, AttributeError):
            continue  # The library refuses it.
        assert_same_result(steps, file)
        compared += 1
    assert compared > 450


def drop_an_operation(monkeypatch):
    monkeypatch.delitem(v2.RandAugment._AUGMENTATION_SPACE, "Rotate")
    return v2.RandAugment()


def replace_a_table(monkeypatch):
    step = v1.TrivialAugmentWide()
    step._augmentation_space = lambda bins: {"Identity": (torch.tensor(0.0), False)}
    return step


def replace_a_method(monkeypatch):
    monkeypatch.setattr(v1.RandomCrop, "get_params", staticmethod(lambda *_: (0, 0, 8, 8)))
    return v1.RandomCrop(8)


def add_a_hook(monkeypatch):
    step = v2.Compose([v2.CenterCrop(8)])
    step.register_forward_hook(lambda module, given, image: image.rotate(90))
    return step


def change_a_ratio(monkeypatch):
    step = v2.RandomResizedCrop(8)
    step.ratio = (2, 3)
    return step


@pytest.mark.parametrize(
    "alter", [drop_an_operation, replace_a_table, replace_a_method, add_a_hook, change_a_ratio]
)
def test_a_step_that_a_program_has_altered_runs_in_python(monkeypatch, alter):
    assert recipe_of(alter(monkeypatch)).views[0].ends_in_python


def test_a_step_can_turn_a_photo_by_its_exif_data():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file, recipe = encode(photo(20, 30), exif=exif), recipe_of(ImageOps.exif_transpose)
    for applies in (False, True):  # It is never turned twice.
        found = render(dataclasses.replace(recipe, apply_exif=applies), file)
        np.testing.assert_array_equal(found, ImageOps.exif_transpose(opened(file)))
