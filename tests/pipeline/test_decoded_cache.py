import pytest

import inception_input as ii
from inception_input import transforms as T
from inception_input.images import decoding
from tests.support import assert_same_batches, config_for, encode, example, photo, run, write_shard

KINDS = [{}, {"subsampling": 0}, {"progressive": True}, {"mode": "CMYK"}, {"format": "WEBP"}]


@pytest.mark.parametrize("budget", [100_000, 10**8])
@pytest.mark.parametrize(
    "settings",
    [{}, {"scaled_decode": True}, {"transform": T.Views(*[T.RandomResizedCrop(9)] * 2)}],
    ids=["inception", "scaled", "views"],
)
def test_the_cache_changes_no_batch(tmp_path, budget, settings):
    kinds = [*KINDS, {"format": "PNG"}] * 2
    images = [encode(photo(90, 110, n), **kind) for n, kind in enumerate(kinds)]
    write_shard(tmp_path / "train-0", map(example, range(12), images))
    cached = run(tmp_path, num_epochs=3, decoded_cache_bytes=budget, **settings)
    assert_same_batches(cached, run(tmp_path, num_epochs=3, **settings))


@pytest.mark.parametrize(("budget", "decodes"), [(0, 24), (10_000, 8 + 2 * 5), (10**6, 8)])
def test_what_fits_the_budget_is_decoded_once(tmp_path, monkeypatch, budget, decodes):
    images = [encode(photo(30, 30, n), "PNG") for n in range(8)]
    write_shard(tmp_path / "train-0", map(example, range(8), images))
    calls, open_image = [], decoding.open_image
    monkeypatch.setattr(decoding, "open_image", lambda *args: calls.append(1) or open_image(*args))
    run(tmp_path, num_epochs=3, decoded_cache_bytes=budget, num_preprocess_threads=1)
    assert len(calls) == decodes


def test_a_replaced_file_is_decoded_anew(tmp_path):
    (path := tmp_path / "cat" / "a.png").parent.mkdir()
    path.write_bytes(encode(photo(30, 30), "PNG", compress_level=0))
    config = config_for(tmp_path, decoded_cache_bytes=10**6, num_epochs=None, batch_size=1)
    pipeline = ii.Pipeline(config)
    for _ in pipeline:
        break
    path.write_bytes(encode(photo(30, 30, 1), "PNG", compress_level=0))
    assert_same_batches([next(pipeline)], run(tmp_path, num_epochs=2, batch_size=1)[1:])
    pipeline.close()
