"""Keras's ordinary programs, on the back end in KERAS_BACKEND. Arguments: a folder, and fronts."""

import sys
from pathlib import Path

import keras
import numpy as np

import inception_input as ii
from tests.support import config_for, run, write_shards

folder, fronts = Path(sys.argv[1]), sys.argv[2:]
write_shards(folder, [7, 6])


class Interrupt(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2:
            raise InterruptedError


def new_model():
    keras.utils.set_random_seed(0)
    layers = [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(13, "softmax")]
    model = keras.Sequential(layers)
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def evaluation_equals_that_of_arrays(front):
    model = new_model()
    (whole,) = run(folder, training=False, batch_size=13)
    scores = model.evaluate(whole.images, whole.labels, verbose=0)
    predictions = model.predict(whole.images, verbose=0)
    for size in (1, 5, 32):
        pipeline = ii.Pipeline(config_for(folder, batch_size=size), subset="train", training=False)
        data = getattr(pipeline, front)()
        np.testing.assert_allclose(model.evaluate(data, verbose=0), scores, 1e-5)
        np.testing.assert_allclose(model.predict(data, verbose=0), predictions, atol=1e-6)


def fit(front, num_epochs, steps, callbacks=None, **arguments):
    model = new_model()
    with ii.Pipeline(config_for(folder, num_epochs=num_epochs)) as pipeline:
        callbacks = [] if callbacks is None else [pipeline.keras_callback(), *callbacks]
        data = getattr(pipeline, front)()
        model.fit(
            data, epochs=4, steps_per_epoch=steps, verbose=0, callbacks=callbacks, **arguments
        )
    return model.get_weights()[0]


def interrupted_fit_ends_as_a_whole_one(front, num_epochs, steps):
    whole = fit(front, num_epochs, steps)
    backup = str(folder / "backup")
    try:
        fit(front, num_epochs, steps, [keras.callbacks.BackupAndRestore(backup), Interrupt()])
    except InterruptedError:
        resumed = fit(front, num_epochs, steps, [keras.callbacks.BackupAndRestore(backup)])
    np.testing.assert_allclose(resumed, whole, atol=1e-6)
    return whole


weights = []
for front in fronts:
    evaluation_equals_that_of_arrays(front)
    weights.append(interrupted_fit_ends_as_a_whole_one(front, 1, None))
    interrupted_fit_ends_as_a_whole_one(front, None, 2)
    weighted = fit(front, 1, None, class_weight=dict.fromkeys(range(13), 1.0))
    np.testing.assert_allclose(weighted, weights[-1], atol=1e-6)
np.testing.assert_allclose(weights[0], weights[-1], atol=1e-6)
