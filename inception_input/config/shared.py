"""The settings that reading and sharding have in common."""

from dataclasses import dataclass
from typing import Literal

from inception_input.errors import ConfigError
from inception_input.images.levels import parse_color, require_spread
from inception_input.schema import LONGEST_WAIT_S, Settings, setting

DEFAULT_MAX_IMAGE_PIXELS = 2**28


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    """How images are found, labelled, split and shown."""

    SECTION = "data"
    image_key: str | None = setting(None, "The feature with the encoded image.", unset="detected")
    label_key: str | None = setting(None, "The feature with the label.", unset="detected")
    unlabelled: bool = setting(False, "Ask for no label, and give -1.")
    label_type: Literal["class", "numbers", "multilabel"] = setting(
        "class",
        "numbers and multilabel give batch.targets, from label_key or label_column. Those may then "
        "name several, with commas between them.",
    )
    label_maps: str | None = setting(
        None, "A folder of maps with a class for each pixel, or the feature that holds them."
    )
    ignore_label: int = setting(
        255,
        "In label maps, the value of padding and of other pixels without a class.",
        at_least=-(2**31),
        at_most=2**31 - 1,
    )
    label_maps_upright: bool | None = setting(
        None,
        "Whether maps were drawn on photos that EXIF had turned, where their size does not tell.",
        unset="as exif shows the photos",
    )
    features: str | tuple[str, ...] | None = setting(
        None,
        "What to put in batch.features: filename, a column, or a file beside each image such as "
        "txt or json.score (in a flag, comma-separated).",
    )
    validation_fraction: float = setting(
        0.0,
        "Where there is no validation subset, hold out this share of the training one.",
        at_least=0,
        at_most=0.99,
    )
    labels_file: str | None = setting(
        None, "The names of the classes, in the order of their labels.", unset="found in the data"
    )
    train_labels_file: str | None = setting(
        None,
        "A table with the class of each image: CSV, JSON Lines, or a list.",
        unset="the tables beside them",
    )
    validation_labels_file: str | None = setting(
        None, "The same for the held-out images; also ImageNet's devkit."
    )
    label_mapping_file: str | None = setting(
        None, "The class of each id in a label table, such as the devkit's ids."
    )
    file_column: str | None = setting(
        None,
        "The column of a label table that names the images: its title, or its number from 1.",
        unset="detected",
    )
    label_column: str | None = setting(
        None,
        "The same for the labels. One-hot columns are given with commas between them, and folder "
        "follows the class folders.",
        unset="detected",
    )
    split_column: str | None = setting(
        None, "The same for the subset that each image belongs to, or none.", unset="detected"
    )
    class_order: Literal["text", "numeric"] | None = setting(
        None,
        "How classes are sorted without labels_file: text puts 10 before 2, and numeric after it.",
        unset="text, except for the numbers in a table",
    )
    exif: Literal["auto", "apply", "ignore"] = setting(
        "auto",
        "Whether to turn photos upright as their EXIF data says. auto does, except in ImageNet's "
        "folders, TFRecords and ArrayRecords.",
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
    defaults_version: int = setting(
        2,
        "1 holds out images by seed, ignores EXIF unless asked, and sorts classes as text, as "
        "releases before 0.3.0 did. Their states and runs set it.",
        at_least=1,
        at_most=2,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_spread(self.pixel_range)
        if self.unlabelled and self.label_type != "class":
            raise ConfigError(f"label_type is {self.label_type}, so unlabelled cannot be set")

    @property
    def other_targets(self) -> str | None:
        """The setting that asks for other targets than one class for each image, if any does."""
        if self.label_type != "class":
            return "label_type"
        return "label_maps" if self.label_maps else None


@dataclass(frozen=True, kw_only=True)
class PixelLimit(Settings):
    SECTION = "faults"
    max_image_pixels: int = setting(
        DEFAULT_MAX_IMAGE_PIXELS, "A larger image is a bad record.", at_least=1, at_most=2**32
    )


@dataclass(frozen=True, kw_only=True)
class RaySettings(Settings):
    SECTION = "workers"
    ray_address: str | None = setting(
        None, "Work on this Ray cluster (host:port), or on a private one (local)."
    )
    ray_timeout_s: float = setting(
        30.0, "How long to try to reach the Ray cluster.", above=0, at_most=LONGEST_WAIT_S
    )
