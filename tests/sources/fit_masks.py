"""Fits a small fully convolutional network: fit_masks FOLDER DEVICES."""

import collections
import json
import sys

import keras
import tensorflow as tf

from inception_input.sources import ImageSequence

folder, devices = sys.argv[1], int(sys.argv[2])
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
strategy = tf.distribute.get_strategy()
if devices > 1:
    strategy = tf.distribute.MirroredStrategy([f"CPU:{n}" for n in range(devices)])
seen = collections.defaultdict(collections.Counter)


class Counting(ImageSequence):
    def _render(self, member, epoch, out):
        seen[epoch][member] += 1
        return super()._render(member, epoch, out)


options = {
    "label_maps": f"{folder}/maps",
    "image_size": 24,
    "batch_size": 8,
    "color_distortion": "none",
}
train = Counting(f"{folder}/images", split="train", workers=devices, **options)
test = ImageSequence(f"{folder}/images", split="test", **options | {"batch_size": 4})
keras.utils.set_random_seed(0)
with strategy.scope():
    layers = [
        keras.layers.Conv2D(8, 3, padding="same", activation="relu"),
        keras.layers.Conv2D(3, 1),
    ]
    model = keras.Sequential([keras.Input((None, None, 3)), *layers])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=["accuracy"])
model.fit(train, epochs=10, verbose=0)
# Keras also looks at the first batches to learn their shapes.
counts = [list(seen[epoch].values()) for epoch in sorted(seen)[-8:-1]]
print(json.dumps([model.evaluate(test, verbose=0)[1], counts]))
