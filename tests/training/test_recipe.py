"""The arithmetic of a step, against formulas and TensorFlow 1's optimizer."""

import numpy as np
import pytest

import inception_input as ii
from inception_input import transforms as T
from inception_input.training.inputs import describe_inputs


@pytest.fixture(autouse=True)
def keras(tf):
    yield tf.keras
    tf.keras.config.set_dtype_policy("float32")


def small(**settings):
    return ii.load_config(**{"model": "small", "image_size": 16} | settings)


def test_a_step_is_the_originals(tf):
    from inception_input.training.devices import DeviceBatch
    from inception_input.training.learner import Learner
    from inception_input.training.network import Network

    class OneDevice:
        strategy = tf.distribute.get_strategy()
        first = staticmethod(lambda values: values)

    config = small(dropout_rate=0, weight_decay=0.01)
    ours, theirs = Network(config, 5), Network(config, 5).model
    learner = Learner(config, OneDevice, ours)
    optimizer = tf.compat.v1.train.RMSPropOptimizer(0.1, 0.9, 0.9, 1.0)
    averages = theirs.get_weights()
    images = np.random.default_rng(0).uniform(-1, 1, (4, 16, 16, 3)).astype("f")
    labels, mask = np.int32([0, 3, 4, 1]), np.float32([1, 1, 1, 0])
    for step in range(3):
        with tf.GradientTape() as tape:
            logits = theirs(images, training=True)[:3]
            loss = tf.compat.v1.losses.softmax_cross_entropy(
                np.eye(5)[labels[:3]], logits, label_smoothing=0.1
            )
            loss += 0.01 * sum(
                tf.reduce_sum(v**2) / 2 for v in theirs.trainable_weights if v.ndim > 1
            )
        variables = [variable.value for variable in theirs.trainable_weights]
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        decay = (1 + step) / (10 + step)
        averages = [
            decay * a + (1 - decay) * w for a, w in zip(averages, theirs.get_weights(), strict=True)
        ]
        result = learner.step(
            DeviceBatch(None, list(map(tf.constant, (images, labels, mask)))), step, 0.1, False
        )
        assert (result.loss, result.examples) == (pytest.approx(float(loss), rel=1e-4), 3)
    arrays = learner.arrays()
    for kind, expected in [("weights", theirs.get_weights()), ("averages", averages)]:
        for found, wanted in zip(
            arrays[f"{kind}/backbone"] + arrays[f"{kind}/logits"], expected, strict=True
        ):
            np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_learning_rates():
    from inception_input.training.optimizers import learning_rate

    stair = int(1_281_167 / 32 * 30)
    rates = [
        learning_rate(ii.load_config("imagenet"), step, 1_281_167, 10**7)
        for step in (0, stair - 1, stair, 2 * stair)
    ]
    assert rates == pytest.approx([0.1, 0.1, 0.016, 0.00256])
    cosine = small(learning_rate_schedule="cosine", warmup_steps=10)
    assert [learning_rate(cosine, step, 1, 110) for step in (0, 9, 60, 110)] == pytest.approx(
        [0.01, 0.1, 0.05, 0]
    )


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("inception_v3", "inception_v3"),
        ("ResNet50", "resnet50"),
        ("DenseNet121", "densenet"),
        ("EfficientNetB0", "efficientnet"),
    ],
)
def test_each_model_gets_the_scaling_that_it_expects(keras, name, module):
    from inception_input.training.backbones import scale_input

    pixels = np.random.default_rng(0).integers(0, 256, (1, 2, 2, 3), np.uint8)
    expected = getattr(keras.applications, module).preprocess_input(pixels.astype("f"))
    normalize = [T.Resize((2, 2)), T.Normalize(0.4, 0.2)]
    normalised = (pixels.astype("f") / 255 - 0.4) / 0.2
    for settings, images, wanted in [
        ({"dtype": "uint8"}, pixels, expected),
        ({}, pixels.astype("f") / 127.5 - 1, expected),
        ({"transform": [T.Resize((2, 2)), T.ToTensor()]}, pixels.astype("f") / 255, expected),
        # EfficientNet normalises in its own first layers, and so gets levels again.
        ({"transform": normalize}, normalised, pixels if "Efficient" in name else normalised),
    ]:
        config = small(model=name, **settings)
        view = describe_inputs(config).training
        np.testing.assert_allclose(scale_input(images, view, config), wanted, atol=1e-3)


def test_mixed_targets_enter_the_loss(tf):
    from inception_input.training.learner import masked_cross_entropy

    logits = tf.random.stateless_normal((3, 4), (0, 0))
    targets = tf.constant([[0.7, 0, 0.3, 0], [0, 0, 0, 1], [1, 0, 0, 0]])
    expected = tf.compat.v1.losses.softmax_cross_entropy(
        targets[:2], logits[:2], label_smoothing=0.1
    )
    loss = masked_cross_entropy(logits, targets, tf.constant([1.0, 1, 0]), 0.1)
    assert float(loss) == pytest.approx(2 * float(expected))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"transform": T.Resize(16)}, "leaves it open after Resize"),
        ({"eval_transform": [T.CenterCrop(16), T.Normalize(0, 1)]}, "normalise differently"),
        ({"transform": [T.CenterCrop(16), T.Grayscale()]}, "Set eval_transform"),
    ],
)
def test_inputs_that_a_network_cannot_take_are_refused(settings, expected):
    with pytest.raises(ii.ConfigError, match=expected):
        describe_inputs(small(**settings))


def test_inception_has_the_originals_auxiliary_head_and_initial_weights():
    from inception_input.training.network import Network

    network = Network(ii.load_config("imagenet"), 1001)
    kernels = {
        name: [v.numpy() for v in group if v.ndim > 1] for name, group in network.groups.items()
    }
    assert [k.shape for k in kernels["aux"] + kernels["aux_logits"]] == [
        (1, 1, 768, 128),
        (5, 5, 128, 768),
        (768, 1001),
    ]
    deviations = [
        k.std() / 0.88
        for k in (
            kernels["backbone"][-1],
            *kernels["logits"],
            *kernels["aux"],
            *kernels["aux_logits"],
        )
    ]
    assert deviations == pytest.approx([0.1, 0.01, 0.1, 0.01, 0.001], rel=0.02)
    assert len(network.kernels) == 94 + 4
    assert {
        layer.momentum for layer in network.model.layers[1].layers if hasattr(layer, "momentum")
    } == {0.9997}


@pytest.mark.parametrize("suffix", [".keras", ".weights.h5"])
@pytest.mark.parametrize(
    ("classes", "fine_tune", "kept"), [(1000, False, True), (1000, True, False), (7, False, False)]
)
def test_keras_files_load_with_or_without_their_head(
    keras, tmp_path, suffix, classes, fine_tune, kept
):
    from inception_input.training.network import Network
    from inception_input.training.pretrained import load_pretrained

    source = keras.applications.MobileNet(weights=None)
    path = tmp_path / f"source{suffix}"
    source.save(path) if suffix == ".keras" else source.save_weights(path)
    config = small(model="MobileNet", image_size=32, fine_tune=fine_tune)
    network = Network(config, classes)
    assert ("its own head" in load_pretrained(network, config, path)) == kept
    np.testing.assert_equal(network.model.get_weights()[:-2], source.get_weights()[:-2])
    assert np.array_equal(network.model.get_weights()[-2], source.get_weights()[-2][0, 0]) == kept
    with pytest.raises(ii.ConfigError, match="source"):
        load_pretrained(Network(small(), 3), small(), path)
