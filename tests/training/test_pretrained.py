"""Each family of keras.applications gets the input that Keras's own pretrained model gets."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import inception_input as ii
from inception_input import transforms as T
from inception_input.training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
KINDS = ("weights", "averages")
FAMILIES = {
    "ConvNeXtTiny": "convnext",
    "DenseNet121": "densenet",
    "EfficientNetV2B0": "efficientnet_v2",
    "EfficientNetV2S": "efficientnet_v2",
    "InceptionResNetV2": "inception_resnet_v2",
    "InceptionV3": "inception_v3",
    "MobileNet": "mobilenet",
    "MobileNetV2": "mobilenet_v2",
    "MobileNetV3Small": "mobilenet_v3",
    "NASNetMobile": "nasnet",
    "ResNet50": "resnet",
    "ResNet50V2": "resnet_v2",
    "VGG16": "vgg16",
    "Xception": "xception",
}


def keras_own(keras, name, size):
    """Built as for ImageNet's weights, with stand-ins for those that would be downloaded."""
    with (
        mock.patch("keras.src.utils.file_utils.get_file"),
        mock.patch.object(keras.Model, "load_weights"),
    ):
        model = getattr(keras.applications, name)(
            weights="imagenet", include_top=False, input_shape=(size, size, 3), pooling="avg"
        )
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization) and layer.weights:
            layer.set_weights([np.float32(MEAN), np.float32(DEVIATION), np.int64(0)])
            layer.finalize_state()
    return model


def at_first_convolution(keras, model, images):
    class Reached(BaseException):
        pass

    def stop(layer, inputs):
        raise Reached(np.asarray(inputs))

    with mock.patch.object(keras.layers.Conv2D, "call", stop), pytest.raises(Reached) as caught:
        model(images)
    return caught.value.args[0]


def pixels(size):
    return np.random.default_rng(0).integers(0, 256, (1, size, size, 3)).astype("f")


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_gets_keras_own_input(tf, name):
    from inception_input.training.network import Network

    keras, size = tf.keras, 224 if "Mobile" in name else 96
    prepared = getattr(keras.applications, FAMILIES[name]).preprocess_input(pixels(size))
    expected = at_first_convolution(keras, keras_own(keras, name, size), prepared)
    network = Network(ii.load_config(model=name, image_size=size), 4)
    found = at_first_convolution(keras, network.model, pixels(size) / 127.5 - 1)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".keras", ".weights.h5"])
def test_efficientnet_keeps_its_input_from_file_to_checkpoint_and_export(tf, tmp_path, suffix):
    from inception_input.training.network import Network
    from inception_input.training.pretrained import load_pretrained

    keras, path = tf.keras, tmp_path / f"b0{suffix}"
    source = keras_own(keras, "EfficientNetB0", 32)
    source.save(path) if suffix == ".keras" else source.save_weights(path)
    config = ii.load_config(model="EfficientNetB0", image_size=32)
    network, evaluated = Network(config, 4), Network(config, 4)
    load_pretrained(network, config, path)
    network.model.save(tmp_path / "model.keras")
    arrays = {f"{k}/{n}": [v.numpy() for v in g] for n, g in network.groups.items() for k in KINDS}
    saved = Checkpoint(1, config.model, 4, "sgd", [{}], arrays | {"optimizer": [np.zeros(1)]}, True)
    evaluated.load_averages(load_checkpoint(save_checkpoint(tmp_path, saved, 1)), "it")
    expected = at_first_convolution(keras, source, pixels(32))
    for model in (
        network.model,
        evaluated.model,
        keras.models.load_model(tmp_path / "model.keras"),
    ):
        found = at_first_convolution(keras, model, pixels(32) / 127.5 - 1)
        np.testing.assert_allclose(found, expected, atol=1e-4)

    # Release 0.1.0 stored the mean and variance too, but trained on levels divided by 255.
    released = save_checkpoint(tmp_path, dataclasses.replace(saved, normalises=False), 1)
    evaluated.load_averages(load_checkpoint(released), "it")
    found = at_first_convolution(keras, evaluated.model, pixels(32) / 127.5 - 1)
    np.testing.assert_allclose(found[:, :32, :32], pixels(32) / 255, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"), [("DenseNet121", True), ("EfficientNetB0", True), ("ResNet50", False)]
)
def test_a_normalize_that_keras_weights_do_not_expect_is_noticed(tf, name, expected):
    from inception_input.training.backbones import expects_input
    from inception_input.training.inputs import describe_inputs

    config = ii.load_config(model=name, transform=[T.CenterCrop(32), T.Normalize(MEAN, DEVIATION)])
    assert expects_input(describe_inputs(config).training, config) == expected
