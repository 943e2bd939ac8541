"""Image files for Keras's `fit`, without shards."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import keras
import numpy as np
from numpy.typing import NDArray

from inception_input._native import Record
from inception_input.assembly import make_recipe, require_batch_memory, size_recipe
from inception_input.assembly.targets import check_settings
from inception_input.config.fronts import SOURCE_SETTINGS, Front
from inception_input.config.loading import DEFAULTS_FOR_MAPS
from inception_input.containers.folder import PARSER
from inception_input.containers.parsing import Parser
from inception_input.containers.targets import MAP_KEY, NAME, LabelMaps
from inception_input.discovery.holding_out import held_out, require_both_sides
from inception_input.discovery.names import canonical, is_imagenets
from inception_input.engine.batch import RecyclingAllocator, Rows, allocate_rows
from inception_input.engine.processor import Processor
from inception_input.errors import ConfigError, DataError, log, some_of
from inception_input.queues.producers import epoch_order
from inception_input.sources.arrays import check_labels, to_one_hot
from inception_input.sources.image_files import (
    Files,
    is_folder,
    label_by_table,
    list_images,
    number_classes,
    open_folder,
    pair_files,
)
from inception_input.transforms.recipe import Recipe

_FRONT = Front(
    "ImageSequence",
    ("image", "batch_size", "seed", "shuffle", "max_image_pixels", "max_bad_records", "data"),
    (
        *("data_dir", "image_key", "label_offset", "unlabelled", "features"),
        "defaults_version",
        *SOURCE_SETTINGS,
    ),
    {
        "validation_fraction": "Give split and test_ratio.",
        "label_type": "For numbers or several labels, use Pipeline.as_keras().",
    },
)


class ImageSequence(keras.utils.PyDataset):
    """Gives Keras batches of `(images, labels)` from image files, without shards.

    A batch depends only on the seed, the epoch and its index.

    Args:
        images: A folder, or a list of files.
        labels: A class number or name for each image, or the path of a label table. The default is
            the setting `train_labels_file` or, without that, the name of each image's folder.
        label_maps: A folder or a list of files with a class for each pixel, in place of `labels`.
            They are matched to the images by name, with or without a mark such as `_mask`. Two
            lists whose names do not match are paired in their order.
        label_maps_upright: Whether the maps were drawn on photos that EXIF had turned upright. It
            matters only where a map itself does not tell. By default they are taken to be upright,
            with a warning.
        split: "train" or "test" takes that part, by a hash of the names. None takes all images.
        test_ratio: About this share of the images is in the test part. Neither part may be empty.
        training: Whether to shuffle and distort. The default is true, except for the test part.
        one_hot: Whether labels come as float32 with a last axis of `num_classes`. With label maps,
            `num_classes` must then be set.
        ignore_label: A value in the label maps, such as 255, that may lie outside the classes. It
            is passed on, or gives zeros with `one_hot`.
        workers, use_multiprocessing, max_queue_size: These are passed to Keras's `PyDataset`.
        **settings: `batch_size`, `seed`, `num_classes`, and the settings for images and label
            tables, as in `load_config`. Mixup, CutMix and `Views` are refused.

    Attributes:
        num_classes: The setting, or else the number that the labels show. With label maps it is
            None unless it is set.
        class_names: The names of the classes, indexed by label, or None if there are no names.

    Raises:
        ConfigError: If an argument is wrong, or there are no images.
        DataError: If a label is out of range, or the images and the maps do not pair up.
    """

    def __init__(
        self,
        images: Files,
        labels: Sequence[int] | Sequence[str] | str | os.PathLike[str] | None = None,
        *,
        label_maps: Files | None = None,
        label_maps_upright: bool | None = None,
        split: Literal["train", "test"] | None = None,
        test_ratio: float = 0.2,
        training: bool | None = None,
        one_hot: bool = False,
        ignore_label: int | None = None,
        workers: int = 1,
        use_multiprocessing: bool = False,
        max_queue_size: int = 10,
        **settings: Any,
    ) -> None:
        super().__init__(
            workers=workers, use_multiprocessing=use_multiprocessing, max_queue_size=max_queue_size
        )
        if label_maps is not None:
            settings = DEFAULTS_FOR_MAPS | settings
        self._config = _FRONT.load_config(**settings)
        self._training = split != "test" if training is None else training
        self._one_hot = one_hot
        self._paths: list[Path] = []
        self.num_classes = self._config.num_classes
        self.class_names: list[str] | None = None
        self._maps: list[Path] = []
        parser = replace(PARSER, label_keys=())
        if label_maps is None:
            self._labels = self._label(images, labels)
        elif labels is not None or (one_hot and not self.num_classes):
            raise ConfigError(
                "with label_maps, give no labels, and give num_classes if one_hot is set"
            )
        else:
            self._paths, self._maps, doubtful = pair_files(images, label_maps)
            maps = LabelMaps(MAP_KEY, ignore_label, label_maps_upright is not False)
            parser = replace(parser, maps=maps, num_classes=self.num_classes)
            if doubtful and label_maps_upright is None:
                log.warning(
                    "EXIF turns or mirrors the photos of these label maps, which are taken to have "
                    "been drawn on the upright photos: %s. If so, give label_maps_upright=True. If "
                    "they lie on the pixels as those are stored, give label_maps_upright=False.",
                    some_of(doubtful, 3),
                )
        if self._config.exif == "auto":
            is_imagenet = is_imagenets("/".join(self._paths[0].parts[-2:]))
            self._config = replace(self._config, exif="ignore" if is_imagenet else "apply")
        self._members = self._choose_members(split, test_ratio)
        self._edges = _batch_edges(len(self._members), self._config.batch_size)
        self._processor = Processor(parser, self._make_recipe(parser), self._config.seed)
        self._rows = min(self._config.batch_size, len(self._members))
        require_batch_memory(self._rows * self._processor.row_bytes)
        self._allocate = RecyclingAllocator()
        self.set_epoch(0)

    @property
    def files(self) -> list[str]:
        """The paths of the images in this split, in an order that no epoch changes."""
        return [str(self._paths[member]) for member in self._members]

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""
        return len(self._edges) - 1

    def __getitem__(self, index: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Makes one batch of the current epoch. The last one may be short.

        Args:
            index: The batch's number, counted from 0, or from the end if it is negative.

        Returns:
            Images of (N, height, width, 3), to which the settings `data_format` and `dtype` apply,
                and int32 labels of (N,). Label maps have the shape (N, height, width).

        Raises:
            IndexError: If there is no such batch.
            DataError: If a file is damaged, or a map has a label that is out of range.
            ConfigError: If an image does not fit a step of the transform.
        """
        batch = range(len(self))[index]
        epoch, order = self._current
        members = order[self._edges[batch] : self._edges[batch + 1]]
        rows = allocate_rows(self._processor.columns, self._rows, self._allocate)
        rows = rows.part(0, len(members))
        for row, member in enumerate(members.tolist()):
            self._render(member, epoch, rows.part(row, row + 1))
        images, labels = rows.views[0], rows["label_maps"] if self._maps else self._labels[members]
        return images, to_one_hot(labels, self.num_classes or 0) if self._one_hot else labels

    @property
    def epoch(self) -> int:
        """The epoch whose batches are being given, counted from 0."""
        return self._current[0]

    def set_epoch(self, epoch: int) -> None:
        """Moves to `epoch`, counted from 0. Keras moves on by itself, so call it only to resume."""
        shuffle = self._training and self._config.shuffle != "none"
        order = epoch_order(
            len(self._members), shuffle=shuffle, seed=self._config.seed, epoch=epoch
        )
        self._current = (epoch, self._members[order])

    def on_epoch_end(self) -> None:
        """Moves on to the next epoch's order and distortions. Keras calls it after each epoch."""
        self.set_epoch(self.epoch + 1)

    def _make_recipe(self, parser: Parser) -> Recipe:
        config = self._config
        recipe = make_recipe(config, self._training)
        if config.mixup_alpha or config.cutmix_alpha or len(recipe.views) > 1:
            raise ConfigError(
                "ImageSequence has no Mixup, CutMix or Views. Use a Pipeline for those."
            )
        if parser.maps:
            check_settings(replace(config, ignore_label=parser.maps.fill), self._training, parser)
        paths = ((member, self._paths[member]) for member in self._members.tolist())
        return size_recipe(recipe, ((str(p), n, p.read_bytes(), ()) for n, p in paths), config.seed)

    def _label(self, images: Files, labels: Any) -> NDArray[np.int32]:
        where, labels = "labels", self._config.train_labels_file if labels is None else labels
        is_table = isinstance(labels, str | os.PathLike)
        if is_folder(images) and (labels is None or is_table):
            source = open_folder(images, labels, self._config)
            root, entries = Path(source.folder.files[0].path), source.images()
            self._paths = [root / name for name, _, _ in entries]
            self.class_names = [known.name for known in source.classes.values()]
            self.num_classes = self.num_classes or len(self.class_names)
            self._config = replace(self._config, exif="apply" if source.turns_photos else "ignore")
            labels = [label for _, _, label in entries]
        else:
            self._paths = list_images(images)
        if labels is None:
            where, labels = "images", [canonical(path.parent.name) for path in self._paths]
        elif isinstance(labels, str | os.PathLike):
            where = os.fspath(labels)
            labels = label_by_table(self._paths, where, self._config)
        values = np.asarray(labels)
        if values.shape != (len(self._paths),):
            raise ConfigError(
                f"give one label for each of the {len(self._paths)} images, not {values.shape}"
            )
        if values.dtype.kind in "UO":
            self.class_names, values = number_classes(where, values, self._config, is_table)
            self._paths = list(itertools.compress(self._paths, values >= 0))
            values = values[values >= 0]
            self.num_classes = self.num_classes or len(self.class_names)
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            raise DataError(
                f"labels: {self._paths[is_finite.argmin()]} has the label {values[~is_finite][0]}, "
                "which marks a missing value. Give it a label, or leave the image out."
            )
        self.num_classes = self.num_classes or int(values.max()) + 1
        check_labels(values, self.num_classes, "labels")
        return values.astype(np.int32)

    def _choose_members(self, split: str | None, test_ratio: float) -> NDArray[np.int64]:
        count = len(self._paths)
        if split is None:
            return np.arange(count)
        if split not in ("train", "test") or not 0 < test_ratio < 1:
            raise ConfigError(
                f"split must be 'train' or 'test' (it is {split!r}), and test_ratio ({test_ratio}) "
                "must lie between 0 and 1"
            )
        flags = held_out((path.name for path in self._paths), test_ratio)
        require_both_sides(flags, "test_ratio", test_ratio)
        return np.flatnonzero(flags if split == "test" else ~flags)

    def _render(self, member: int, epoch: int, out: Rows) -> None:
        path, record = self._paths[member], Record(member, epoch, 0, 0)
        try:
            features = [(PARSER.image_keys[0], path.read_bytes())]
            for own in self._maps[member : member + 1]:
                features += [(MAP_KEY, own.read_bytes()), (MAP_KEY + NAME, os.fsencode(own))]
        except OSError as error:
            raise DataError(f"{path}: {error}. Restore the file.", filename=path.name) from None
        record.fill(features, b"")
        for fault in self._processor.process([record], out).faults:
            if fault.is_misfit:
                raise ConfigError(f"{path}: {fault.problem}.")
            message = f"{path}: {fault.problem}. Repair or remove the file."
            raise DataError(message, filename=path.name)


def _batch_edges(count: int, batch_size: int) -> list[int]:
    """TensorFlow's CPU convolutions fail on an empty batch, which a logical device would get from
    a last batch with too few rows. That batch then takes some from the one before."""
    edges = [*range(0, count, batch_size), count]
    if keras.backend.backend() != "tensorflow":
        return edges
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    devices = len(tf.config.get_logical_device_configuration(cpu) or ())
    if len(edges) > 2 and count - edges[-2] < devices and batch_size >= 2 * devices:
        edges[-2] -= devices
    return edges
