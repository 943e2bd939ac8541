"""Reads one set of files in the ways that share the label readers."""

import json

import inception_input as ii
from inception_input.assembly import open_dataset
from inception_input.containers.example import parse_example
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from inception_input.storage.reads import Watcher
from inception_input.storage.stalls import RetryPolicy
from tests.support import small_jpeg

WATCHER = Watcher(RetryPolicy())


def write_images(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(small_jpeg())
    return root


def stored(folder, subset="train"):
    """Each file name's label in the shards, from 1."""
    shards = open_dataset(ii.load_config(data_dir=folder), subset).shards
    examples = (parse_example(r.payload) for n in range(len(shards)) for r in shards.records(n))
    return {
        e["image/filename"].values[0].decode(): e["image/class/label"].values[0] for e in examples
    }


def sharded(root, subset="train", **flags):
    """Each file name's class as make_shards writes it, and the classes in their order."""
    out = root.parent / "out"
    make_shards(
        ShardOptions(**{f"{subset}_directory": root}, output_directory=out, overwrite=True, **flags)
    )
    classes = [c["name"] for c in json.loads((out / "manifest.json").read_text())["classes"]]
    return {name: classes[label - 1] for name, label in stored(out, subset).items()}, classes


def in_place(root, subset="train", **settings):
    """The same for a folder that is read where it lies."""
    dataset = open_dataset(ii.load_config(data_dir=root, **settings), subset)
    classes = [known.name for known in dataset.classes.values()]
    entries = map(dataset.shards.entry, range(dataset.shards.counts()[0]))
    return {name.decode().rpartition("/")[2]: classes[label] for name, label in entries}, classes


def in_sequence(root, train_labels_file=None, **settings):
    """The same for ImageSequence."""
    from inception_input.sources import ImageSequence

    sequence = ImageSequence(root, train_labels_file, shuffle="none", image_size=4, **settings)
    labels, classes = sequence[0][1], sequence.class_names
    names = [file.rpartition("/")[2] for file in sequence.files]
    return {name: classes[label] for name, label in zip(names, labels, strict=True)}, classes


READERS = [sharded, in_place, in_sequence]
