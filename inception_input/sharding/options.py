"""The flags of make_shards."""

from dataclasses import dataclass
from typing import Any

from inception_input.config import Config
from inception_input.config.shared import DataSettings, PixelLimit, RaySettings
from inception_input.errors import ConfigError
from inception_input.machine import MOST_THREADS, usable_cores
from inception_input.schema import Settings, setting, settings_of


@dataclass(frozen=True, kw_only=True)
class _Images(Settings):
    SECTION = "images"
    train_directory: str | None = setting(
        None,
        "Class folders, a flat folder, an archive of either or of tars; or WebDataset, Parquet, "
        "ArrayRecord or TFRecord files.",
    )
    validation_directory: str | None = setting(None, "The same, for validation.")
    index_shards: str | None = setting(
        None, "Instead of images: a folder of shards, to copy with seek indexes added."
    )
    file_pattern: str = setting("*", "The files to take from a folder of shards.")
    max_bad_records: int = setting(
        0, "How many records may be lost with missing shards, or images be left out.", at_least=0
    )


@dataclass(frozen=True, kw_only=True)
class _Labels(Settings):
    SECTION = "names and boxes"
    imagenet_metadata_file: str | None = setting(None, "Lines of class, tab, readable name.")
    bounding_box_file: str | None = setting(
        None,
        "Boxes as CSV, VOC or CVAT XML, COCO JSON or YOLO text: files, folders or archives, "
        "comma-separated.",
    )
    boxes_upright: bool = setting(
        False, "The boxes were drawn on photos that EXIF had already turned upright."
    )


@dataclass(frozen=True, kw_only=True)
class _Conversion(Settings):
    SECTION = "conversion"
    max_side: int | None = setting(None, "Shrink images with a longer side.", at_least=1)
    quality: int | None = setting(
        None,
        "For images that are encoded anew. Without max_side, also for any JPEG that it "
        "makes smaller.",
        at_least=1,
        at_most=100,
        unset="95",
    )
    baseline_jpeg: bool = setting(
        False, "Rewrite progressive JPEGs without loss, so that they can have a seek index."
    )
    seek_index: bool = setting(True, "Store the index that lets training decode only its crop.")


@dataclass(frozen=True, kw_only=True)
class _Output(Settings):
    SECTION = "output"
    output_directory: str | None = setting(
        None, "The local folder for the shards.", unset="required"
    )
    train_shards: int | None = setting(
        None, "How many files to write.", at_least=1, at_most=99999, unset="by the data's size"
    )
    validation_shards: int | None = setting(
        None, "The same, for validation.", at_least=1, at_most=99999, unset="by the data's size"
    )
    seed: int = setting(12345, "For the shuffle.", at_least=0, at_most=2**32 - 1)
    overwrite: bool = setting(
        False, "Write every shard anew, and remove other shards from the output folder."
    )
    num_threads: int = setting(
        usable_cores, "Worker threads.", at_least=1, at_most=MOST_THREADS, unset="the usable cores"
    )


@dataclass(frozen=True, kw_only=True)
class ShardOptions(_Images, DataSettings, _Labels, _Conversion, _Output, PixelLimit, RaySettings):
    """The checked flags. Raises ConfigError if one is wrong, or two contradict each other."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.train_directory or self.validation_directory) == bool(self.index_shards):
            raise ConfigError(
                "give the images with --train_directory (one folder for each class), or else "
                "existing shards with --index_shards. See --help."
            )
        if not self.output_directory or "://" in self.output_directory:
            raise ConfigError("give a local folder for the shards with --output_directory")
        if self.validation_fraction and self.validation_directory:
            raise ConfigError("give --validation_directory or --validation_fraction, not both")

    def as_config(self, **changes: Any) -> Config:
        """The settings with which the input is found and read."""
        shared = {name: getattr(self, name) for name in settings_of(DataSettings)}
        shared |= {"seed": self.seed, "max_bad_records": self.max_bad_records}
        shared |= {} if self.file_pattern == "*" else {"file_pattern": self.file_pattern}
        return Config(**shared | changes)
