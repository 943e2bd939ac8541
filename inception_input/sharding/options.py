"""The flags of make_shards."""

from dataclasses import dataclass
from typing import Literal

from inception_input.config.settings import DEFAULT_MAX_IMAGE_PIXELS, LONGEST_WAIT_S
from inception_input.errors import ConfigError
from inception_input.images.levels import parse_color, require_spread
from inception_input.machine import MOST_THREADS, usable_cores
from inception_input.schema import Settings, setting


@dataclass(frozen=True, kw_only=True)
class _Images(Settings):
    SECTION = "images"
    train_directory: str | None = setting(
        None,
        "Class folders, a flat folder, an archive of either or of tars; or WebDataset, Parquet, "
        "ArrayRecord or TFRecord files.",
    )
    validation_directory: str | None = setting(None, "The same, for validation.")
    validation_fraction: float = setting(
        0.0, "Instead, hold out this share of each class.", at_least=0, at_most=0.99
    )
    index_shards: str | None = setting(
        None, "Instead of images: a folder of shards, to copy with seek indexes added."
    )
    file_pattern: str = setting("*", "The files to take from a folder of shards.")
    image_key: str | None = setting(
        None, "In such files, the feature with the image.", unset="detected"
    )
    label_key: str | None = setting(None, "The same for the label.", unset="detected")
    unlabelled: bool = setting(False, "Such files have no labels.")


@dataclass(frozen=True, kw_only=True)
class _Labels(Settings):
    SECTION = "labels and boxes"
    labels_file: str | None = setting(
        None, "The classes, one a line; the first gets label 1.", unset="the sorted class names"
    )
    train_labels_file: str | None = setting(
        None, "A table with the class of each image: CSV, JSON Lines, or a list."
    )
    validation_labels_file: str | None = setting(
        None, "The same for validation; also ImageNet's devkit, or its ground truth file."
    )
    label_mapping_file: str | None = setting(
        None,
        "The class of each id in those tables: lines of id and class, or the devkit's meta.mat.",
    )
    file_column: str | None = setting(
        None,
        "The column of a label table that names the images: its title, or its number from 1.",
        unset="detected",
    )
    label_column: str | None = setting(
        None,
        "The same for the labels. One-hot columns are given with commas between them.",
        unset="detected",
    )
    class_order: Literal["text", "numeric"] | None = setting(
        None,
        "How classes are sorted without labels_file: text puts 10 before 2, and numeric after it.",
        unset="text, with a warning if that puts numbers out of order",
    )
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
    exif: Literal["auto", "apply", "ignore"] = setting(
        "auto", "Whether to turn photos upright; auto does, except for ImageNet and containers."
    )
    max_side: int | None = setting(None, "Shrink images with a longer side.", at_least=1)
    quality: int | None = setting(
        None,
        "For images that are encoded anew. Without max_side, also for any JPEG that it "
        "makes smaller.",
        at_least=1,
        at_most=100,
        unset="95",
    )
    pixel_range: tuple[float, float] | None = setting(
        None,
        "In images of floats or of more than 8 bits, the values that become black and white.",
        unset="0,65535 for integers and 0,255 for floats",
    )
    background_color: tuple[int, int, int] | None = setting(
        None,
        "The colour behind transparent images: a name, #rrggbb, or three levels.",
        unset="alpha is dropped",
        parse=parse_color,
    )
    max_image_pixels: int = setting(
        DEFAULT_MAX_IMAGE_PIXELS, "Larger images are rejected.", at_least=1, at_most=2**32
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
    seed: int = setting(12345, "For the shuffle and the split.", at_least=0, at_most=2**32 - 1)
    overwrite: bool = setting(
        False, "Write every shard anew, and remove other shards from the output folder."
    )
    num_threads: int = setting(
        usable_cores, "Worker threads.", at_least=1, at_most=MOST_THREADS, unset="the usable cores"
    )
    ray_address: str | None = setting(
        None, "Check and convert images on this Ray cluster, or local."
    )
    ray_timeout_s: float = setting(
        30.0, "How long to try to reach the Ray cluster.", above=0, at_most=LONGEST_WAIT_S
    )


@dataclass(frozen=True, kw_only=True)
class ShardOptions(_Images, _Labels, _Conversion, _Output):
    """The checked flags. Raises ConfigError if one is wrong, or two contradict each other."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_spread(self.pixel_range)
        if bool(self.train_directory or self.validation_directory) == bool(self.index_shards):
            raise ConfigError(
                "give the images with --train_directory (one folder for each class), or else "
                "existing shards with --index_shards. See --help."
            )
        if not self.output_directory or "://" in self.output_directory:
            raise ConfigError("give a local folder for the shards with --output_directory")
        if self.validation_fraction and self.validation_directory:
            raise ConfigError("give --validation_directory or --validation_fraction, not both")
