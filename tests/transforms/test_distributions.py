"""What our steps draw, against what torchvision's and timm's ask of Pillow. All is seeded."""

import random
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from inception_input import transforms as T
from inception_input.transforms.mixing import Mixer
from tests.transforms.support import FILTERS, recipe_of

pytestmark = pytest.mark.slow
DRAWS, SIZE = 6000, (48, 70)


@pytest.fixture(autouse=True)
def _seeded():
    pytest.importorskip("timm")
    pytest.importorskip("torch").manual_seed(0)
    random.seed(0)
    np.random.seed(0)


@pytest.fixture
def tv():
    return pytest.importorskip("torchvision").transforms


@pytest.fixture
def watch(monkeypatch, tv):
    """Gives the operations of many calls of a transform, in the kernel's words."""
    done, depth = [], []

    def note(owner, method, describe):
        original = getattr(owner, method)

        def noted(*arguments, **options):
            if not depth:
                done.append(describe(*arguments, **options))
            depth.append(1)
            result = original(*arguments, **options)
            depth.pop()
            return result

        monkeypatch.setattr(owner, method, noted)

    def affine(image, size, method, data, resample, fillcolor):
        fill = int.from_bytes(bytes(fillcolor), "little")
        return "affine", (*size[::-1], FILTERS.index(resample), fill, *data)

    def point(image, table):
        return ("posterize", (0,)) if callable(table) else ("solarize_add", (table[0],))

    blends = {
        "Color": "saturation",
        "Brightness": "brightness",
        "Contrast": "contrast",
        "Sharpness": "sharpness",
    }
    note(Image.Image, "transform", affine)
    note(
        Image.Image,
        "crop",
        lambda _, box: ("crop", (box[1], box[0], box[3] - box[1], box[2] - box[0])),
    )
    note(
        Image.Image, "resize", lambda _, size, mode: ("resize", (*size[::-1], FILTERS.index(mode)))
    )
    note(Image.Image, "transpose", lambda _, way: (["flip_across", "flip_down"][way], ()))
    note(Image.Image, "filter", lambda _, kind: ("box_blur", (kind.radius,)))
    note(Image.Image, "point", point)
    for name, ours in blends.items():
        note(getattr(ImageEnhance, name), "__init__", lambda *_: None)
        note(getattr(ImageEnhance, name), "enhance", lambda _, factor, ours=ours: (ours, (factor,)))
    for name in ("solarize", "posterize", "invert", "equalize", "autocontrast"):
        note(ImageOps, name, lambda _, *values, name=name: (name, values))
    note(tv.functional, "adjust_hue", lambda _, turn: ("hue", (turn,)))
    note(tv.functional, "rgb_to_grayscale", lambda *_, **__: ("grayscale", ()))
    note(
        tv.functional, "gaussian_blur", lambda _, taps, sigma: ("gaussian_blur", (sigma[0], *taps))
    )

    def draw_many(transform):
        image, draws = Image.new("RGB", SIZE[::-1]), []
        for _ in range(DRAWS):
            done.clear()
            transform(image)
            draws.append(list(filter(None, done)))
        return draws

    return draw_many


def ours(transform):
    recipe = recipe_of(transform, "float32")
    assert not recipe.functions
    return [recipe.draw((0, 0, number), *SIZE) for number in range(DRAWS)]


def samples(draws):
    """Each operation's count and first place in a draw, and the values of each of its arguments."""
    found = defaultdict(list)
    # Pillow leaves out a turn by 0 degrees, and so do we here.
    draws = [
        [op for op in draw if op[1][4:] != (1, 0, 0, 0, 1, 0) or op[0] != "affine"]
        for draw in draws
    ]
    for kind in {name for draw in draws for name, _ in draw}:
        for draw in draws:
            names = [name for name, _ in draw]
            found[kind, "count"].append(names.count(kind))
            found[kind, "place"] += [names.index(kind)] if kind in names else []
    for name, values in (operation for draw in draws for operation in draw):
        for place, value in enumerate(values):
            # A warp leaves most coefficients at 0 or 1, which would hide the others' spread.
            if name != "affine" or place < 4 or value not in (0, 1):
                found[name, place].append(value)
    return found


def differences(first, second):
    """The samples that a Kolmogorov-Smirnov test tells apart, at a level of about 1 in 100,000."""
    found = []
    for key in first.keys() | second.keys():
        a, b = (
            np.sort(np.round(np.array(each.get(key, []), float), 4)) for each in (first, second)
        )
        if not len(a) or not len(b):
            found.append(key)
            continue
        gap = max(
            np.abs(
                np.searchsorted(a, x, "right") / len(a) - np.searchsorted(b, x, "right") / len(b)
            ).max()
            for x in (a, b)
        )
        error = np.sqrt(a.var() / len(a) + b.var() / len(b))
        if (
            gap > 2.5 * np.sqrt(1 / len(a) + 1 / len(b))
            or abs(a.mean() - b.mean()) > 4.5 * error + 1e-4
        ):
            found.append(key)
    return found


def torchvision_cases(tv):
    """Each of torchvision's steps, with one of ours that is a little off."""
    jitter, invert = tv.ColorJitter(0.4, 0.4, 0.2, 0.1), tv.RandomInvert(1)
    return [
        (tv.RandomResizedCrop(16), T.RandomResizedCrop(16, (0.14, 1))),
        (
            tv.RandomResizedCrop(16, (0.05, 0.4), (0.5, 1.5)),
            T.RandomResizedCrop(16, (0.05, 0.4), (0.6, 1.5)),
        ),
        (tv.RandomCrop((44, 67)), T.RandomCrop((44, 68))),
        (tv.RandomHorizontalFlip(), T.RandomHorizontalFlip(0.56)),
        (tv.RandomVerticalFlip(0.2), T.RandomVerticalFlip(0.25)),
        (tv.RandomRotation(20), T.RandomRotation(22)),
        (
            tv.RandomAffine(10, (0.1, 0.2), (0.8, 1.1), (-5, 9, 0, 4)),
            T.RandomAffine(10, (0.1, 0.2), (0.8, 1.1), (-5, 9, 0, 6)),
        ),
        (jitter, T.ColorJitter(0.4, 0.4, 0.2, 0.12)),
        (tv.RandomGrayscale(), T.RandomGrayscale(0.14)),
        (tv.GaussianBlur(3), T.GaussianBlur(3, (0.1, 1.8))),
        (tv.RandomSolarize(128, 0.2), T.RandomSolarize(127, 0.2)),
        (tv.RandomApply([jitter], 0.8), T.RandomApply([jitter], 0.75)),
        (tv.RandomChoice([jitter, invert], [1, 3]), T.RandomChoice([jitter, invert], [1, 2])),
        (tv.RandomOrder([tv.RandomEqualize(), invert]), [T.RandomEqualize(), invert]),
        (tv.RandAugment(), T.RandAugment(magnitude=10)),
        (tv.TrivialAugmentWide(), T.TrivialAugmentWide(4)),
        (tv.AutoAugment(), T.AutoAugment("cifar10")),
    ]


@pytest.mark.parametrize("number", range(17))
def test_torchvisions_random_steps(tv, watch, number):
    original, wrong = torchvision_cases(tv)[number]
    expected = samples(watch(original))
    assert differences(samples(ours(original)), expected) == []
    assert differences(samples(ours(wrong)), expected) != []


@pytest.mark.parametrize(
    ("policy", "wrong"),
    [
        ("rand-m9-mstd0.5-inc1", "rand-m9-mstd0.5-inc1-p0.6"),
        ("rand-m7-mstd0.5-inc1", "rand-m7-mstd1-inc1"),
        ("rand-m9-mstd0.5", "rand-m8-mstd0.5"),
        ("rand-m12-mstd101-mmax15-n3-p0.8-inc1", "rand-m12-mstd101-n3-p0.8-inc1"),
        ("rand-m8-mstd1-t3a", "rand-m7-mstd1-t3a"),
        ("rand-m8-mstd1-n3-tweights", "rand-m8-mstd1-n3-t3aw"),
        ("3a", "3a-mstd1"),
        ("3a-mstd2", "3a"),
    ],
)
def test_timms_crop_and_policies(watch, policy, wrong):
    import timm.data

    crop, _, original, *_ = timm.data.create_transform(
        40, True, auto_augment=policy, interpolation="random"
    ).transforms
    expected = samples(watch(original))
    for right in (original, T.TimmAugment(policy)):
        assert differences(samples(ours(right)), expected) == []
    assert differences(samples(ours(T.TimmAugment(wrong))), expected) != []
    if policy == "3a":
        assert differences(samples(ours(crop)), samples(watch(crop))) == []


def test_erasing(tv):
    import torch
    from timm.data.random_erasing import RandomErasing

    def extents(masks):
        found = defaultdict(list)
        for mask in masks:
            found["area"].append(mask.sum())
            for axis in (0, 1) if mask.any() else ():
                used = np.flatnonzero(mask.any(axis))
                found["start", axis].append(used[0])
                found["length", axis].append(len(used))
        return found

    def our_masks(step):
        for draw in ours([T.ToTensor(), step]):
            mask = np.zeros(SIZE, bool)
            for y, x, height, width in (map(int, values[:4]) for _, values in draw):
                mask[y : y + height, x : x + width] = True
            yield mask

    for original, wrong in [
        (tv.RandomErasing(), T.RandomErasing(scale=(0.02, 0.38))),
        (RandomErasing(0.25, device="cpu"), T.RandomErasing(0.3)),
        (RandomErasing(0.9, max_count=3, device="cpu"), T.RandomErasing(0.9, count=(1, 2))),
    ]:
        expected = extents(original(torch.ones(3, *SIZE))[0].numpy() == 0 for _ in range(DRAWS))
        assert differences(extents(our_masks(original)), expected) == []
        assert differences(extents(our_masks(wrong)), expected) != []


@pytest.mark.parametrize("alphas", [(0.8, 1.0), (0.2, 0), (0, 1.0)])
def test_mixup_and_cutmix(alphas):
    import torch
    from timm.data import Mixup

    def measure(mix):
        found = defaultdict(list)
        for number in range(DRAWS):
            images = np.zeros((2, 1, 15, 22), np.float32)
            images[0] = 1
            share = mix(number, images)[0, 0]
            assert images[0].mean() == pytest.approx(share, abs=1e-5)
            is_cut = 0 < np.count_nonzero(images[0]) < images[0].size
            found["cut"].append(is_cut)
            found["share", is_cut].append(share)
            found["corner"].append(images[0, 0, 0, 0])
        return found

    def with_ours(*alphas):
        def mix(number, images):
            targets = np.empty((2, 2), np.float32)
            Mixer(*alphas, 2, True).mix(
                [0, 0, 0, 32 * number], images, np.arange(2), targets, [0, 1]
            )
            return targets

        return measure(mix)

    mixup = Mixup(*alphas, label_smoothing=0, num_classes=2)
    expected = measure(
        lambda _, images: mixup(torch.from_numpy(images), torch.arange(2))[1].numpy()
    )
    assert differences(with_ours(*alphas), expected) == []
    assert differences(with_ours(*(1.6 * alpha for alpha in alphas)), expected) != []
