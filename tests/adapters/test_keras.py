import random
import sys
import time

import numpy as np
import pytest

import inception_input as ii
from inception_input.engine.batch import RecyclingAllocator
from tests.support import (
    config_for,
    example,
    execute,
    labels_of,
    python,
    run,
    write_shard,
    write_shards,
)

both_fronts = pytest.mark.parametrize("front", ["as_tf_dataset", "as_keras"])


def labels_in(data):
    return [int(label) for batch in data for label in batch[1]]


def noting_model(tf, seen):
    """It notes the labels. Under its strategy Keras looks at a batch first, and is slow at it."""
    import keras

    def loss(labels, scores):
        tf.numpy_function(lambda labels: seen.extend(labels), [labels], [], stateful=True)
        return scores

    with tf.distribute.OneDeviceStrategy("CPU:0").scope():
        slow = keras.layers.Lambda(lambda x: x, output_shape=lambda shape: time.sleep(0.3) or shape)
        model = keras.Sequential([slow, keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile("sgd", loss, jit_compile=False)
    return model


@both_fronts
def test_each_pass_is_the_next_epoch_without_padding(tf, tmp_path, front):
    write_shards(tmp_path, [7, 6])
    with ii.Pipeline(config_for(tmp_path)) as pipeline:
        data = getattr(pipeline, front)()
        assert len(data) == 4
        next(iter(data))  # A look costs no batch.
        found = [labels_in(data) for _ in range(3)]
    expected = labels_of(run(tmp_path, num_epochs=3))
    assert found == [expected[:13], expected[13:26], expected[26:]]


def test_masked_batches_have_static_shapes(tf, tmp_path):
    write_shards(tmp_path, [7, 6])
    dataset = ii.Pipeline(config_for(tmp_path, num_epochs=2)).as_tf_dataset(masked=True)
    assert [spec.shape for spec in dataset.element_spec] == [(4, 8, 8, 3), (4,), (4,)]
    expected = [(b.images, b.labels, b.mask.astype("f")) for b in run(tmp_path, num_epochs=2)]
    np.testing.assert_equal(list(dataset.as_numpy_iterator()), expected)


def test_an_endless_dataset_goes_on_after_more_than_a_look(tf, tmp_path):
    write_shards(tmp_path, [200])
    dataset = ii.Pipeline(config_for(tmp_path, num_epochs=None)).as_tf_dataset()
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    first, second = (labels_in(dataset.take(12)) for _ in range(2))
    assert len({*first, *second}) == 96


@pytest.mark.parametrize(
    ("front", "num_epochs", "records"),
    [("as_keras", 1, 8), ("as_tf_dataset", 1, 16), ("as_tf_dataset", None, 200)],
)
def test_kerass_own_look_costs_no_batch(tf, tmp_path, front, num_epochs, records):
    write_shards(tmp_path, [records])
    seen, data = [], getattr(ii.Pipeline(config_for(tmp_path, num_epochs=num_epochs)), front)()
    data = data.prefetch(20) if front == "as_tf_dataset" else data
    noting_model(tf, seen).fit(data, steps_per_epoch=2, shuffle=False, verbose=0)
    assert seen == labels_of(run(tmp_path))[:8]


@pytest.mark.parametrize(("steps", "has_callback"), [(10, True), (4, True), (9, False)])
def test_a_repeated_dataset_gives_each_epoch_once(tf, tmp_path, steps, has_callback):
    def after(seconds):
        def wait(images, labels):
            with tf.control_dependencies([tf.numpy_function(lambda: time.sleep(seconds), [], [])]):
                return images, tf.identity(labels)

        return wait

    write_shards(tmp_path, [40])
    seen, pipeline = [], ii.Pipeline(config_for(tmp_path))
    # The next pass begins while Keras looks at the validation data, or before the callback runs.
    other = tf.data.Dataset.from_tensors((np.zeros((1, 8, 8, 3), "f"), [-1])).map(after(0.1))
    noting_model(tf, seen).fit(
        pipeline.as_tf_dataset().repeat().map(after(0.02)).prefetch(2),
        validation_data=other,
        epochs=4,
        steps_per_epoch=steps,
        callbacks=[pipeline.keras_callback()] * has_callback,
        shuffle=False,
        verbose=0,
    )
    assert [n for n in seen if n >= 0] == labels_of(run(tmp_path, num_epochs=4))[: 16 * steps]


def test_an_older_iterators_batches_do_not_end_the_newest_pass(tf, tmp_path):
    write_shards(tmp_path, [16])
    data = ii.Pipeline(config_for(tmp_path)).as_tf_dataset()
    older, newer = iter(data), iter(data)
    for iterator in (older, newer, older, older, older):
        next(iterator)
    assert labels_in(data) == labels_of(run(tmp_path))


def test_the_callback_undoes_whatever_was_taken_before(tf, tmp_path):
    write_shards(tmp_path, [80])
    pipeline = ii.Pipeline(config_for(tmp_path))
    data, callback = pipeline.as_tf_dataset(), pipeline.keras_callback()
    labels_in(data.take(12))
    callback.set_params({})
    callback.on_epoch_begin(0)
    assert labels_in(data) == labels_of(run(tmp_path))


@both_fronts
def test_a_resumed_run_goes_on_into_the_next_epoch(tf, tmp_path, front):
    write_shards(tmp_path, [12])
    data = getattr(ii.Pipeline(config_for(tmp_path), state=run(tmp_path)[0].state), front)()
    found = labels_in(data) + labels_in(data)
    assert len(found) >= 16
    assert found == labels_of(run(tmp_path, num_epochs=3))[4 : 4 + len(found)]


@both_fronts
def test_an_evaluation_is_whole_whatever_was_taken(tf, tmp_path, front):
    write_shards(tmp_path, [10], "validation")
    pipeline = ii.Pipeline(config_for(tmp_path), training=False)
    next(pipeline)
    data = getattr(pipeline, front)()
    assert labels_in(data) == labels_in(data) == labels_of(pipeline) == list(range(10))


def test_keras_may_ask_for_the_batches_in_any_order(tf, tmp_path):
    write_shards(tmp_path, [21])
    data = ii.Pipeline(config_for(tmp_path)).as_keras()
    data.on_epoch_begin()
    indices = random.Random(0).sample(range(6), data.num_batches)
    assert labels_in(data[index] for index in indices) == labels_of(run(tmp_path))


@both_fronts
def test_training_gets_no_empty_batch_for_a_skipped_record(tf, tmp_path, front):
    write_shard(tmp_path / "train-00000-of-00001", [example(0), example(1, b"?"), example(2)])
    config = config_for(tmp_path, batch_size=1, max_bad_records=1, shuffle="none")
    batches = [batch[1] for batch in getattr(ii.Pipeline(config), front)()]
    assert [list(labels) for labels in batches[:2]] == [[0], [2]]


@both_fronts
def test_features_come_beside_the_images(tf, tmp_path, front):
    write_shards(tmp_path, [5])
    config = config_for(tmp_path, shuffle="none", features=["filename", "image/class/label"])
    _, (inputs, labels) = getattr(ii.Pipeline(config), front)(features=True)
    assert inputs["images"].shape == (1, 8, 8, 3)
    assert np.ravel(inputs["image/class/label"]).tolist() == np.ravel(labels).tolist() == [4]
    assert tf.constant(inputs["filename"]).numpy().tolist() == [b"photo4.jpg"]


@both_fronts
def test_with_mixup_an_evaluations_labels_are_one_hot(tf, tmp_path, front):
    write_shards(tmp_path, [3], "validation")
    config = config_for(tmp_path, mixup_alpha=0.2, num_classes=3)
    ((_, labels),) = getattr(ii.Pipeline(config, training=False), front)()
    np.testing.assert_array_equal(labels, np.eye(3, dtype="f"), strict=True)


def test_a_ranks_share_is_not_sharded_again(tf, tmp_path):
    write_shards(tmp_path, [8])
    options = ii.Pipeline(config_for(tmp_path, world_size=2, rank=1)).as_tf_dataset().options()
    policy = options.experimental_distribute.auto_shard_policy
    assert policy == tf.data.experimental.AutoShardPolicy.OFF


def test_tensorflow_gets_the_very_memory_of_the_batch(tf, tmp_path, monkeypatch):
    from inception_input.training.devices import to_tensor

    write_shards(tmp_path, [4])
    made, allocate = [], RecyclingAllocator.__call__
    monkeypatch.setattr(
        RecyclingAllocator, "__call__", lambda *a: (made.append(allocate(*a)), made[-1])[1]
    )
    ((images, _),) = ii.Pipeline(config_for(tmp_path)).as_tf_dataset()
    tensors = [images, to_tensor(made[0])]
    made[0][...] = 7
    assert all((tensor.numpy() == 7).all() for tensor in tensors)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "fronts"),
    [
        ("tensorflow", ["as_keras", "as_tf_dataset"]),
        ("jax", ["as_keras", "as_tf_dataset"]),
        ("torch", ["as_keras"]),
    ],
)
def test_ordinary_programs_give_their_ordinary_numbers(tmp_path, backend, fronts):
    pytest.importorskip(backend)
    hide = "" if "as_tf_dataset" in fronts else "import sys; sys.modules['tensorflow'] = None\n"
    code = f"{hide}import tests.adapters.keras_scenarios"
    execute([sys.executable, "-c", code, tmp_path, *fronts], env={"KERAS_BACKEND": backend})


@pytest.mark.slow
def test_a_program_ends_while_tensorflow_prefetches(tmp_path):
    write_shards(tmp_path, [8])
    code = f"""
import time, inception_input as ii
from inception_input import transforms
steps = [transforms.Resize((4, 4)), lambda image: time.sleep(0.02) or image]
config = ii.load_config(data_dir={str(tmp_path)!r}, batch_size=2, transform=steps)
kept = {{"batches": iter(ii.Pipeline(config).as_tf_dataset().prefetch(1000))}}
print(len(next(kept["batches"])[1]))
"""
    assert "2" in python(code, timeout=90).splitlines()
