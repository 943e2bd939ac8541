"""transforms.compile: the kernel as a plain function."""

import concurrent.futures
import io
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps

from inception_input import ConfigError, DataError
from inception_input import transforms as T
from tests.support import encode, photo

JPEG = encode(photo(60, 90))
RANDOM = [T.RandomResizedCrop(16), T.ColorJitter(0.5)]


def test_paths_and_bytes_give_pillows_pixels(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(JPEG)
    function = T.compile([T.Resize((20, 30), "lanczos")], dtype="uint8")
    expected = np.asarray(Image.open(path).resize((30, 20), Image.Resampling.LANCZOS))
    for source in path, str(path), JPEG, bytearray(JPEG), memoryview(JPEG):
        assert np.array_equal(function(source), expected)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("last", [T.Normalize([0.4], [0.3]), T.Grayscale(), T.RandomErasing(1)])
def test_each_image_gets_its_own_size(data_format, last):
    function = T.compile([T.Resize(20), last], data_format=data_format)
    for file, size in (JPEG, (20, 30)), (encode(photo(80, 40), "PNG"), (40, 20)):
        fixed = T.compile([T.Resize(size), last], data_format=data_format)
        assert np.array_equal(function(file), fixed(file))


def test_a_python_step_runs_once_a_call():
    sizes = []
    function = T.compile([T.Resize(20), lambda image: sizes.append(image.size) or image])
    assert function(JPEG).shape == (20, 30, 3)
    assert sizes == [(30, 20)]


def test_the_seed_alone_decides_in_threads_and_after_pickling():
    function, seeds = T.compile(RANDOM), [0, 1, np.int64(2), 2**32, 2**64 - 1]
    expected = [function(JPEG, seed).tobytes() for seed in seeds]
    copy = pickle.loads(pickle.dumps(function))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda seed: copy(JPEG, seed).tobytes(), seeds * 9, timeout=60))
    assert found == expected * 9
    assert len(set(expected)) == len(seeds)


def test_views_give_a_tuple():
    first, second = T.compile(T.Views(RANDOM, [T.Resize(8)]))(JPEG)
    assert (first.shape, second.shape) == ((16, 16, 3), (8, 12, 3))


def test_photos_are_turned_upright():
    exif = Image.Exif()
    exif[274] = 6
    file = encode(photo(60, 90), exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    assert np.array_equal(T.compile([T.Resize(60)], dtype="uint8")(file), expected)


def test_a_bad_or_missing_file_is_named(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(JPEG[:900])
    for name in "cut.jpg", "missing.jpg":
        with pytest.raises(DataError, match=name):
            T.compile(RANDOM)(tmp_path / name)


@pytest.mark.parametrize(("source", "seed"), [(np.zeros((4, 4, 3)), 0), (JPEG, -1), (JPEG, 0.5)])
def test_a_wrong_argument_is_refused(source, seed):
    with pytest.raises(ConfigError, match="must be"):
        T.compile(RANDOM)(source, seed)
