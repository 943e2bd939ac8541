import numpy as np
import pytest

import inception_input as ii
from inception_input.engine.batch import RecyclingAllocator
from tests.support import config_for, run, write_shards


def test_static_shapes_cardinality_and_passes(tf, tmp_path):
    write_shards(tmp_path, [7, 6])
    with ii.Pipeline(config_for(tmp_path, num_epochs=2)) as pipeline:
        dataset = pipeline.as_tf_dataset()
        assert [spec.shape for spec in dataset.element_spec] == [(4, 8, 8, 3), (4,), (4,)]
        assert dataset.cardinality() == 7
        next(iter(dataset))  # A peek costs no batch.
        first, second = (list(dataset.as_numpy_iterator()) for _ in range(2))
    np.testing.assert_equal(
        first, [(b.images, b.labels, b.mask.astype("f")) for b in run(tmp_path, num_epochs=2)]
    )
    orders = [
        np.concatenate([labels[weights > 0] for _, labels, weights in batches]).tolist()
        for batches in (first, second)
    ]
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1])
    assert (
        ii.Pipeline(config_for(tmp_path, num_epochs=None)).as_tf_dataset().cardinality()
        == tf.data.INFINITE_CARDINALITY
    )


def test_no_pass_silently_leaves_records_out(tf, tmp_path):
    write_shards(tmp_path, [12])
    evaluation = ii.Pipeline(config_for(tmp_path), subset="train", training=False)
    next(evaluation)
    assert len(list(evaluation.as_tf_dataset())) == 3
    rest = ii.Pipeline(config_for(tmp_path), state=run(tmp_path)[0].state).as_tf_dataset()
    assert len(list(rest)) == 2
    with pytest.raises(tf.errors.OpError, match="middle of a finite run"):
        list(rest)


def test_tensorflow_gets_the_very_memory_of_the_batch(tf, tmp_path, monkeypatch):
    from inception_input.training.devices import to_tensor

    write_shards(tmp_path, [4])
    made, allocate = [], RecyclingAllocator.__call__
    monkeypatch.setattr(
        RecyclingAllocator, "__call__", lambda *a: (made.append(allocate(*a)), made[-1])[1]
    )
    ((images, _, _),) = ii.Pipeline(config_for(tmp_path)).as_tf_dataset()
    tensors = [images, to_tensor(made[0])]
    made[0][...] = 7
    assert all((tensor.numpy() == 7).all() for tensor in tensors)


def test_keras_evaluates_exactly_with_weighted_metrics(tf, tmp_path):
    write_shards(tmp_path, [5], "validation")
    layers = [tf.keras.layers.Flatten(), tf.keras.layers.Dense(5, kernel_initializer="zeros")]
    model = tf.keras.Sequential([tf.keras.Input((8, 8, 3)), *layers])
    model.compile(
        loss=tf.keras.losses.SparseCategoricalCrossentropy(True), weighted_metrics=["accuracy"]
    )
    with ii.Pipeline(config_for(tmp_path), training=False) as pipeline:
        dataset = pipeline.as_tf_dataset()
        assert [round(model.evaluate(dataset, verbose=0)[1], 5) for _ in range(2)] == [0.2, 0.2]
