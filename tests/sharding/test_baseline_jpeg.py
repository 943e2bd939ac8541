import pytest

from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.support import assert_same_batches, encode, photo, run

pytestmark = pytest.mark.libjpeg


def shard(output, **options):
    return str(make_shards(ShardOptions(output_directory=output, **options)))


@pytest.mark.parametrize("source", ["train_directory", "index_shards"])
def test_progressive_jpegs_get_an_index_and_keep_their_pixels(tmp_path, source):
    for number in range(6):
        path = tmp_path / "photos" / f"class{number % 2}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        options = {"progressive": number > 0, "subsampling": number % 3, "quality": 90}
        path.write_bytes(encode(photo(120, 150, number), **options))
    kept, rewritten = tmp_path / "kept", tmp_path / "rewritten"
    assert "Add --baseline_jpeg" in shard(kept, train_directory=tmp_path / "photos")
    given = {source: kept if source == "index_shards" else tmp_path / "photos"}
    assert "5 images left as progressive" in shard(rewritten, **given)
    summary = shard(rewritten, baseline_jpeg=True, overwrite=True, **given)
    assert "5 images rewritten as baseline" in summary
    assert "--baseline_jpeg" not in summary
    stored = b"".join(path.read_bytes() for path in rewritten.glob("train-*"))
    assert stored.count(b"image/seek_index") == 6
    for dct_method in ("fast", "accurate"):
        settings = {"dct_method": dct_method, "image_size": 64}
        assert_same_batches(run(rewritten, **settings), run(kept, **settings))
