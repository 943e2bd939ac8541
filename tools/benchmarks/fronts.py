"""What a sampler and the fronts for Keras cost, and the race against Keras's own reader."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import inception_input as ii
from tools.benchmarks.peers import BATCH
from tools.benchmarks.recipes import count_for_ever, make_transforms
from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import Workspace

_SIZE = 224
# Keras's reader only resizes the whole image, and these settings give its pixels.
_AS_KERAS_DOES = {
    "resize_grid": "tf2",
    "area_range": (1, 1),
    "flip": False,
    "color_distortion": "none",
    "resize_method": "bilinear",
}


def run_sampler(workspace: Workspace) -> None:
    loader = partial(_resnet_loader, str(workspace.class_folders))
    rivals = {
        "WeightedRandomSampler": partial(loader, True),
        "shuffle=True": partial(loader, False),
    }
    compare(dict(rivals), workspace.rounds)


def run_keras(workspace: Workspace) -> None:
    folder = str(workspace.class_folders)
    print("Inception's recipe")
    rivals = {"as_tf_dataset, endless": partial(_front, "as_tf_dataset", folder, num_epochs=None)}
    rivals |= {front: partial(_front, front, folder) for front in ("as_tf_dataset", "as_keras")}
    rivals["Pipeline"] = partial(_front, "Pipeline", folder, num_epochs=None)
    compare(dict(rivals), workspace.rounds)
    print("Resizing only")
    ours = partial(_front, "as_tf_dataset", folder, **_AS_KERAS_DOES)
    theirs = partial(_keras_reader, folder)
    compare({"as_tf_dataset": ours, "image_dataset_from_directory": theirs}, workspace.rounds)


def _resnet_loader(folder: str, has_sampler: bool) -> Iterator[int]:
    from torch.utils.data import WeightedRandomSampler
    from torchvision.datasets import ImageFolder

    from inception_input.pytorch import DataLoader

    dataset = ImageFolder(folder, *make_transforms("resnet"))
    weights = [1 + label for label in dataset.targets]
    sampler = WeightedRandomSampler(weights, len(dataset)) if has_sampler else None
    return count_for_ever(DataLoader(dataset, BATCH, not has_sampler, sampler))


def _front(front: str, folder: str, **settings: Any) -> Iterator[int]:
    """Each pass over a front is one epoch, as it is in `fit`."""
    settings = {"num_epochs": 1} | settings
    config = ii.load_config(data_dir=folder, image_size=_SIZE, batch_size=BATCH, **settings)
    pipeline = ii.Pipeline(config)
    if front == "Pipeline":
        return (len(batch.labels) for batch in pipeline)
    passes = itertools.repeat(getattr(pipeline, front)())
    return (len(labels) for _, labels in itertools.chain.from_iterable(passes))


def _keras_reader(folder: str) -> Iterator[int]:
    import keras

    size = (_SIZE, _SIZE)
    return count_for_ever(
        keras.utils.image_dataset_from_directory(folder, batch_size=BATCH, image_size=size)
    )
