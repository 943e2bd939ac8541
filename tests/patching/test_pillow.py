"""patch() against the installed Pillow. `make test-oldest` runs these on the oldest too."""

import concurrent.futures
import io
import os
import pickle
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps, JpegImagePlugin

from inception_input import _native, patch, unpatch
from tests.patching.random_programs import Program
from tests.support import encode, photo, python

PROGRAMS = int(os.environ.get("PATCH_PROGRAMS", 600))
JPEG = encode(photo(150, 200))


def opened():
    return Image.open(io.BytesIO(JPEG))


def augment(image):
    image = ImageOps.exif_transpose(image).convert("RGB").crop((9, 5, 190, 140)).resize((90, 80))
    for kind in ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color:
        image = kind(image).enhance(1.3)
    image = ImageEnhance.Sharpness(ImageOps.mirror(image)).enhance(0.4).rotate(20, 3, fillcolor=9)
    return ImageOps.expand(ImageOps.equalize(image).filter(ImageFilter.GaussianBlur(1)), 4)


def images_made_by_pillow(work):
    before = Image.core.get_stats()["new_count"]
    work()
    return Image.core.get_stats()["new_count"] - before


def test_random_programs_observe_no_change(tmp_path, caplog):
    expected = [Program(seed, tmp_path).run() for seed in range(PROGRAMS)]
    patch()
    assert not caplog.messages
    for seed in range(PROGRAMS):
        assert Program(seed, tmp_path).run() == expected[seed], f"seed {seed}"


def test_blocks_that_overflow_decode_as_in_pillow():
    data = encode(photo(30, 40).repeat(8, 0).repeat(8, 1), quality=100, subsampling=0)
    files = []
    for seed in range(60):
        steps = np.random.default_rng(seed).choice([0, 200, 255], 60).astype(np.uint8)
        files.append(data[:25] + steps.tobytes() + data[85:])
    expected = [Image.open(io.BytesIO(file)).tobytes() for file in files]
    patch()
    assert [Image.open(io.BytesIO(file)).tobytes() for file in files] == expected


def test_real_odd_files_give_the_same_pixels_or_errors(real_data):
    def outcome(path):
        try:
            with Image.open(path) as image:
                return image.convert("RGB").resize((50, 40)).tobytes(), image.info.keys()
        except Exception as error:
            return type(error), str(error)

    paths = sorted(p for p in real_data.rglob("*.jp*g") if p.stat().st_size < 300_000)[:150]
    expected = [outcome(path) for path in paths]
    patch()
    assert paths
    assert [outcome(path) for path in paths] == expected


@pytest.mark.libjpeg
def test_the_kernel_does_all_of_a_usual_augmentation(caplog):
    expected = np.asarray(augment(opened()))
    patch(explain=True)
    assert np.array_equal(augment(opened()), expected)
    assert not caplog.messages


@pytest.mark.libjpeg
def test_load_reads_the_file_without_decoding_it():
    def load():
        image.load()

    patch()
    image = opened()
    assert images_made_by_pillow(load) == 0
    assert image.fp is None


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_the_kernel_resumes_after_a_call_of_pillows(format):
    patch()
    image = Image.open(io.BytesIO(encode(photo(150, 200), format)))
    ImageDraw.Draw(image).line((0, 0, 50, 50))
    assert images_made_by_pillow(lambda: image.resize((70, 70)).crop((0, 0, 9, 9))) == 1  # A view.


def test_a_long_chain_of_calls_needs_no_deep_stack():
    def turned():
        image = opened()
        for _ in range(2 * sys.getrecursionlimit()):
            image = ImageOps.invert(image.crop((0, 0, 9, 9)))
        return image.getcolors()

    expected = turned()
    patch()
    assert turned() == expected


def test_kept_thumbnails_do_not_keep_their_files():
    patch()
    padded = JPEG + bytes(1 << 20)
    kept = [Image.open(io.BytesIO(padded)).resize((8, 8)) for _ in range(80)]
    assert _native.PixelSource.held_bytes() < 30 << 20
    assert all(image == kept[0] for image in kept)


def test_threads_can_share_one_recorded_photo():
    def crop(n):
        return shared.crop((n, n, 100, 100)).resize((40, 40)).tobytes(), shared.getpixel((n, n))

    shared = opened().convert("RGB")
    expected = [crop(n) for n in range(8)]
    patch()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for _ in range(30):
            shared = opened().convert("RGB")
            assert list(pool.map(crop, range(8), timeout=60)) == expected


def test_unpatch_restores_everything_and_keeps_images_good():
    def snapshot():
        owners = Image, Image.Image, ImageOps, ImageFile.ImageFile, JpegImagePlugin.JpegImageFile
        found = [{k: (v, getattr(v, "__code__", 0)) for k, v in vars(o).items()} for o in owners]
        return found, list(sys.meta_path)

    expected = augment(opened())
    before = snapshot()
    patch(), patch(explain=True)
    image = augment(opened())
    unpatch(), unpatch()
    assert snapshot() == before
    assert image == expected


def test_a_function_that_was_imported_earlier_can_still_be_pickled():
    expand = ImageOps.expand
    patch()
    assert pickle.loads(pickle.dumps(expand)) is expand


def test_a_function_that_differs_stays_with_one_warning(monkeypatch, caplog):
    monkeypatch.setattr(ImageOps, "expand", lambda image, border, fill=0: "the program's own")
    monkeypatch.setattr(Image.core, "blend", lambda first, second, factor: first.copy())
    expected = ImageEnhance.Color(opened()).enhance(0.5).tobytes()
    patch()
    assert ImageOps.expand(opened(), 1) == "the program's own"
    assert ImageEnhance.Color(opened()).enhance(0.5).tobytes() == expected
    (message,) = caplog.messages
    assert "PIL.Image.blend, PIL.ImageOps.expand" in message


@pytest.mark.libjpeg
def test_explain_names_each_place_once(caplog):
    patch(explain=True)
    progressive = encode(photo(40, 40), progressive=True)
    for _ in range(3):
        opened().filter(ImageFilter.MedianFilter())
        Image.open(io.BytesIO(progressive)).convert("RGB")
    assert [__file__ in message for message in caplog.messages] == [True, True]
    assert "Image.filter" in caplog.messages[0]
    assert "progressive" in caplog.messages[1]


def test_patch_imports_no_framework_and_draws_no_number():
    code = """if True:
        import random, sys, inception_input
        state = random.getstate()
        inception_input.patch()
        assert random.getstate() == state
        assert not {"numpy", "torch", "torchvision", "tensorflow"} & set(sys.modules)
    """
    python(code)
