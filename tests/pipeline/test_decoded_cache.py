import contextlib
import shutil
import subprocess
import sys

import pytest
from PIL import Image

import inception_input as ii
from inception_input import transforms as T
from inception_input.images import decoding
from tests.support import (
    ROOT,
    assert_same_batches,
    config_for,
    encode,
    example,
    execute,
    flip_byte,
    isolated,
    photo,
    python,
    run,
    wait_until,
    write_shard,
)

TURNED = Image.Exif()
TURNED[0x0112] = 6
KINDS = [
    *({}, {"subsampling": 0, "quality": 100}, {"progressive": True}, {"mode": "L", "quality": 9}),
    *({"restart_marker_blocks": 3, "exif": TURNED}, {"format": "WEBP"}, {"format": "PNG"}),
]
FIXTURE = ROOT / "tests" / "fixtures" / "decoded_cache_v1"
PLENTY = {"decoded_cache_bytes": 10**9}


def write_images(folder, images):
    write_shard(folder / "train-0", map(example, range(len(images)), images))
    return folder


@pytest.fixture
def data(tmp_path):
    images = [encode(photo(90 + n, 110 + 9 * n, n), **kind) for n, kind in enumerate(KINDS * 2)]
    return write_images(tmp_path / "data", images)


@pytest.fixture
def on_disk(tmp_path):
    return PLENTY | {"decoded_cache_dir": str(tmp_path / "cache")}


def entries(settings):
    return sorted(ROOT.joinpath(settings["decoded_cache_dir"]).glob("*/whole/*"))


def hit_rate_of_unchanged_run(folder, settings, **common):
    with ii.Pipeline(config_for(folder, **settings, **common)) as pipeline:
        assert_same_batches([batch for batch in pipeline], run(folder, **common))  # noqa: C416
        return pipeline.stats().cache_hit_rate


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("budget", [100_000, 10**8])
@pytest.mark.parametrize(
    "settings",
    [{}, {"scaled_decode": True}, {"transform": T.Views(*[T.RandomResizedCrop(9)] * 2)}],
    ids=["inception", "scaled", "views"],
)
def test_the_cache_changes_no_batch(data, on_disk, is_on_disk, budget, settings):
    cache = (on_disk if is_on_disk else {}) | {"decoded_cache_bytes": budget}
    assert hit_rate_of_unchanged_run(data, cache, num_epochs=3, exif="apply", **settings) > 0
    assert sum(entry.stat().st_size for entry in entries(on_disk)) <= budget


@pytest.mark.parametrize("simd", ["portable", "avx2", "avx512"])
@pytest.mark.slow
def test_no_odd_file_changes_with_the_cache(real_data, tmp_path, simd):
    write_images(tmp_path, [path.read_bytes() for path in sorted(real_data.glob("images/*/*"))])
    code = """
from tests.support import *
from inception_input.transforms import RandomResizedCrop
for recipe in ({"image_size": 64}, {"transform": [RandomResizedCrop(64)]}):
    common = {"num_epochs": 3, "max_bad_records": 99, **recipe}
    plain = run(Path(sys.argv[1]), **common)
    for folder in (None, sys.argv[1] + "/.cache"):
        cache = {"decoded_cache_bytes": 10**9, "decoded_cache_dir": folder}
        assert_same_batches(run(Path(sys.argv[1]), **common, **cache), plain)
"""
    python(code, tmp_path, env={"INCEPTION_INPUT_SIMD": simd})


@pytest.mark.parametrize("options", [None, {}, {"progressive": True}], ids=str)
@pytest.mark.libjpeg
def test_photos_fit_into_one_and_a_half_times_their_bytes(real_data, tmp_path, options):
    images = [path.read_bytes() for path in sorted(real_data.glob("imagenet-sample/*.JPEG"))[:40]]
    if options is not None:
        images = [encode(decoding.decode_rgb(image, 10**8), **options) for image in images]
    cache = {"decoded_cache_bytes": int(1.5 * sum(map(len, images)))}
    common = {"num_epochs": 2, "num_preprocess_threads": 1}
    assert hit_rate_of_unchanged_run(write_images(tmp_path, images), cache, **common) == 0.5


@pytest.mark.parametrize(("budget", "decodes"), [(0, 24), (10_000, 8 + 2 * 5), (10**6, 8)])
def test_what_fits_the_budget_is_decoded_once(tmp_path, monkeypatch, budget, decodes):
    write_images(tmp_path, [encode(photo(30, 30, n), "BMP") for n in range(8)])
    calls, open_image = [], decoding.open_image
    monkeypatch.setattr(decoding, "open_image", lambda *args: calls.append(1) or open_image(*args))
    run(tmp_path, num_epochs=3, decoded_cache_bytes=budget, num_preprocess_threads=1)
    assert len(calls) == decodes


@pytest.mark.libjpeg
def test_a_later_run_starts_warm_whatever_its_recipe(data, on_disk):
    assert hit_rate_of_unchanged_run(data, on_disk) == 0
    assert hit_rate_of_unchanged_run(data, on_disk, transform=[T.CenterCrop(50)], seed=3) == 1


@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_a_changed_image_is_decoded_anew(tmp_path, on_disk, format):
    image = bytearray(encode(photo(90, 90), format))
    run(write_images(tmp_path / "data", [bytes(image)]), **on_disk)
    image[len(image) // 2] ^= 1
    assert not hit_rate_of_unchanged_run(write_images(tmp_path / "data", [bytes(image)]), on_disk)


@pytest.mark.parametrize("other", [{"exif": "apply"}, {"background_color": "red"}], ids=str)
def test_pixels_are_not_shared_with_a_run_that_decodes_in_another_way(tmp_path, on_disk, other):
    pixels = photo(30, 40)[..., [0, 1, 2, 0]]
    data = write_images(tmp_path / "data", [encode(pixels, "PNG", exif=TURNED)])
    run(data, **on_disk)
    assert hit_rate_of_unchanged_run(data, on_disk, **other) == 0


@pytest.mark.libjpeg
def test_damaged_entries_are_missed_and_replaced(data, on_disk):
    run(data, **on_disk)
    first, second, third, fourth, *others = entries(on_disk)
    shutil.copy(first, second)
    first.write_bytes(b"")
    third.write_bytes(third.read_bytes()[:-9])
    fourth.write_bytes(bytes(fourth.stat().st_size))
    for number, entry in enumerate(others):
        flip_byte(entry, (entry.stat().st_size - 1) * number // (len(others) - 1))
    assert hit_rate_of_unchanged_run(data, on_disk) == 0
    assert hit_rate_of_unchanged_run(data, on_disk) == 1


def test_a_folder_that_cannot_be_written_gives_a_warning_and_the_same_batches(data, caplog):
    broken = PLENTY | {"decoded_cache_dir": str(data / "train-0" / "cache")}
    assert hit_rate_of_unchanged_run(data, broken, num_epochs=2) == 0
    assert caplog.text.count("cannot add to the cache") == 1


@pytest.mark.slow
@pytest.mark.libjpeg
def test_a_full_or_read_only_disk_serves_what_it_has(data, on_disk):
    code = f"""
from tests.pipeline.test_decoded_cache import *
folder, data = "{on_disk["decoded_cache_dir"]}", Path("{data}")
execute(["mkdir", folder])
execute(["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", folder])
first, second = (hit_rate_of_unchanged_run(data, {on_disk}) for _ in range(2))
execute(["mount", "-o", "remount,ro", folder])
assert first == 0 < second <= hit_rate_of_unchanged_run(data, {on_disk}) < 1
"""
    said = execute(isolated([sys.executable, "-c", "from pathlib import Path" + code]))
    assert "No space left" in said
    assert "Read-only" in said


@pytest.mark.slow
@pytest.mark.libjpeg
def test_rivals_that_are_killed_leave_the_cache_sound_and_within_its_budget(tmp_path, on_disk):
    data = write_images(tmp_path / "data", [encode(photo(90, 90, n)) for n in range(900)])
    on_disk["decoded_cache_bytes"] = 4096 * 601
    code = f"from tests.support import *; run(Path('{data}'), num_epochs=None, **{on_disk})"
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            rival = stack.enter_context(subprocess.Popen([sys.executable, "-c", code], cwd=ROOT))
            stack.callback(rival.kill)
        wait_until(lambda: entries(on_disk), 90)
    hit_rate_of_unchanged_run(data, on_disk)
    blocks = sum(-(-entry.stat().st_size // 4096) for entry in entries(on_disk))
    assert 598 <= blocks <= 600
    assert hit_rate_of_unchanged_run(data, on_disk) == len(entries(on_disk)) / 900


@pytest.mark.libjpeg
def test_a_cache_of_version_1_is_read_and_is_what_we_write(tmp_path, on_disk):
    stored = PLENTY | {"decoded_cache_dir": shutil.copytree(FIXTURE / "cache", tmp_path / "old")}
    data = write_images(tmp_path / "data", [(FIXTURE / "photo.jpg").read_bytes()])
    assert hit_rate_of_unchanged_run(data, stored, transform=[T.CenterCrop(80)]) == 1
    run(data, **on_disk)
    assert [path.read_bytes() for path in entries(on_disk)] == [entries(stored)[0].read_bytes()]


@pytest.mark.parametrize(
    ("budget", "advice"), [(0, "set decoded_cache_bytes"), (9, "raise decoded_cache_bytes")]
)
def test_the_statistics_suggest_the_cache_if_decoding_is_the_bottleneck(tmp_path, budget, advice):
    write_images(tmp_path, [encode(photo(400, 400), "WEBP")] * 16)
    config = config_for(tmp_path, decoded_cache_bytes=budget, num_preprocess_threads=1)
    with ii.Pipeline(config) as pipeline:
        assert sum(1 for _ in pipeline) == 4
        assert advice in pipeline.stats().advice
        assert ("0% hit rate" in str(pipeline.stats())) == bool(budget)


def test_a_folder_without_a_budget_is_refused():
    with pytest.raises(ii.ConfigError, match="Set decoded_cache_bytes"):
        ii.load_config(decoded_cache_dir="cache")
