import inception_input as ii
from inception_input import transforms as T
from tests.support import class_folders, config_for, run, write_shards


def test_a_pipeline_tells_what_it_reads(tmp_path):
    write_shards(tmp_path, [8])
    start = f"Pipeline({str(tmp_path)!r}, subset='train', training=True, batch_size=4"
    assert repr(ii.Pipeline(config_for(tmp_path))) == start + ")"
    assert repr(ii.Pipeline(config_for(tmp_path, rank=1, world_size=2))) == start + ", rank=1 of 2)"


def test_a_batch_tells_its_types_and_shapes(tmp_path):
    write_shards(tmp_path, [4])
    assert repr(run(tmp_path)[0]) == "Batch(images=float32[4, 8, 8, 3], labels=int32[4])"


def test_a_batch_tells_of_targets_features_and_views(tmp_path):
    class_folders(tmp_path)
    mixed = run(tmp_path, transform=[T.Resize((4, 6))], mixup_alpha=1.0, features=["filename"])
    assert repr(mixed[0]).endswith("labels=int32[4], targets=float32[4, 3], features=['filename'])")
    views = T.Views([T.Resize((4, 6))], [T.Resize((2, 2))])
    assert repr(run(tmp_path, transform=views, dtype="uint8")[0]) == (
        "Batch(views=[uint8[4, 4, 6, 3], uint8[4, 2, 2, 3]], labels=int32[4])"
    )
