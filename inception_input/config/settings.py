"""The settings, by section. A name is unique: it is the YAML key, the keyword and the flag."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from inception_input.config.shared import DataSettings, PixelLimit, RaySettings
from inception_input.config.sources import Filters, Mixture, parse_filters, parse_mixture
from inception_input.errors import ConfigError, without_secrets
from inception_input.machine import MOST_THREADS, usable_cores
from inception_input.schema import Implied, Settings, setting, settings_of
from inception_input.training.settings import TrainerSettings
from inception_input.transforms import Compose, translate

_INT32 = 2**31 - 1
_MOST_ROWS = 2**24
DEFAULT_MAX_RECORD_BYTES = 2**28


def _default_readers() -> int:
    return Implied(min(16, max(2, usable_cores() // 4)))


@dataclass(frozen=True, kw_only=True)
class _Data(DataSettings):
    SECTION = "data"
    data_dir: str | None = setting(
        None,
        "The folder of shards or images: local, or a URL such as s3:// or gs://. It may have "
        "braces, but no wildcards.",
    )
    subset: str = setting("train", "The subset to train on.")
    file_pattern: str | tuple[str, ...] = setting(
        "{subset}-*",
        "A glob within data_dir, or a list of them (in a flag, comma-separated). With the "
        "default, the subsets are found by their names.",
    )
    validation_file_pattern: str | tuple[str, ...] | None = setting(
        None, "The same for the subset validation.", unset="file_pattern"
    )
    label_offset: int = setting(
        0, "Subtracted from stored labels.", at_least=-_INT32, at_most=_INT32
    )
    num_classes: int | None = setting(
        None,
        "The model's outputs. Labels are checked against it when it is known.",
        at_least=1,
        at_most=_INT32,
        unset="from the data's class names",
    )
    filters: Filters | None = setting(
        None,
        "Read only the records that pass these, as pyarrow takes them: [[width, '>=', 256]].",
        parse=parse_filters,
    )
    keep_keys: str | None = setting(
        None, "Read only the records that this file lists: a key a line, or DataComp's array."
    )
    mixture: Mixture | None = setting(
        None,
        "With shuffle: streams, the sources by name, each with a weight and its own data settings.",
        parse=lambda value: parse_mixture(value, settings_of(_Data)),
    )
    index_file: str | None = setting(
        None, "What inception-input index has written.", unset="the one in data_dir, if any"
    )
    cache_dir: str | None = setting(
        None, "Where scans and listings are kept.", unset="$XDG_CACHE_HOME/inception_input"
    )


@dataclass(frozen=True, kw_only=True)
class _Order(Settings):
    SECTION = "order"
    batch_size: int = setting(
        32, "Rows in a batch, over all ranks.", at_least=1, at_most=_MOST_ROWS
    )
    num_epochs: int | None = setting(None, "Passes over the data.", at_least=1, unset="endless")
    drop_remainder: bool = setting(False, "Drop a training run's last batch instead of padding it.")
    shuffle: Literal["queue", "global", "streams", "none"] = setting(
        "queue",
        "queue reads shard after shard; global permutes all records and needs seekable shards; "
        "streams starts quickly on any amount of data, and resumes on other ranks.",
    )
    num_streams: int | None = setting(
        None,
        "With shuffle: streams. It divides batch_size, and world_size must divide it.",
        at_least=1,
        at_most=_MOST_ROWS,
        unset="the most that fit, up to 16 or four for each rank",
    )
    epoch_size: int | None = setting(
        None,
        "With shuffle: streams, the records in an epoch. The data goes through its own epochs.",
        at_least=1,
        at_most=2**50,
        unset="all records",
    )
    min_after_dequeue: int = setting(16384, "Records that the shuffle queue holds.", at_least=0)
    interleave_width: int = setting(16, "Shards that feed the shuffle queue in turn.", at_least=1)
    class_balance: float = setting(
        0.0,
        "From 0, which keeps the classes' shares, to 1, which makes them alike.",
        at_least=0,
        at_most=1,
    )
    data_fraction: float = setting(
        1.0, "Train on this share of the data, chosen once by seed.", above=0, at_most=1
    )
    repeats: int = setting(
        1,
        "Copies of each example in a row, each distorted anew. An epoch keeps its length.",
        at_least=1,
        at_most=1000,
    )
    seed: int = setting(
        0, "Decides order, augmentation and initial weights.", at_least=0, at_most=2**32 - 1
    )
    rank: int = setting(0, "Which of the world_size processes this is.", at_least=0)
    world_size: int = setting(
        Implied(1), "Processes that share the data.", at_least=1, at_most=2**20
    )


@dataclass(frozen=True, kw_only=True)
class _Image(Settings):
    SECTION = "image"
    transform: Compose | None = setting(
        None,
        "The steps for training: ours, their YAML, or a torchvision or timm transform. They "
        "outrank image_size and the settings from area_range to scaled_decode.",
        unset="Inception's recipe",
        parse=translate,
    )
    eval_transform: Compose | None = setting(
        None,
        "The same for evaluation.",
        unset="Inception's central crop, with the size and scaling of transform",
        parse=translate,
    )
    mixup_alpha: float = setting(
        0.0, "Mixup's alpha in training; 0 is off.", at_least=0, at_most=1000
    )
    cutmix_alpha: float = setting(
        0.0, "CutMix's alpha in training; 0 is off.", at_least=0, at_most=1000
    )
    data_format: Literal["channels_last", "channels_first"] = setting(
        "channels_last", "Whether a batch is (N, height, width, 3) or (N, 3, height, width)."
    )
    image_size: int = setting(299, "Height and width of the output.", at_least=1, at_most=16384)
    dtype: Literal["float32", "float16", "uint8"] = setting(
        "float32", "Floats lie in [-1, 1] unless a transform scales them, and uint8 in [0, 255]."
    )
    area_range: tuple[float, float] = setting(
        (0.05, 1.0), "The share of the image that a training crop covers.", above=0, at_most=1
    )
    aspect_ratio_range: tuple[float, float] = setting(
        (0.75, 1.33), "A training crop's width over its height.", at_least=0.001, at_most=1000
    )
    min_object_covered: float = setting(
        0.1,
        "The share of some box (with no boxes, of the image) that a training crop must hold.",
        at_least=0,
        at_most=1,
    )
    central_fraction: float = setting(
        0.875,
        "The share of each side that the evaluation crop keeps; 1 by default with label_maps.",
        above=0,
        at_most=1,
    )
    flip: bool = setting(True, "Mirror half of the training images.")
    resize_method: Literal["random", "bilinear", "nearest", "bicubic", "area"] = setting(
        "random", "For training; random draws one for each example."
    )
    resize_grid: Literal["tf1", "tf2"] = setting(
        "tf1", "tf1 aligns the top left corners; tf2, the default with label_maps, pixel centres."
    )
    color_distortion: Literal["inception", "slim", "fast", "none"] = setting(
        "inception", "inception has two orders, slim four; fast leaves hue and contrast alone."
    )
    dct_method: Literal["fast", "accurate"] = setting(
        "fast", "fast gives TensorFlow's pixels, accurate Pillow's."
    )
    scaled_decode: bool = setting(
        False, "Decode a JPEG at 1/2, 1/4 or 1/8 scale when the crop is that much too large."
    )


@dataclass(frozen=True, kw_only=True)
class _Workers(RaySettings):
    SECTION = "workers"
    num_readers: int = setting(
        _default_readers,
        "Reader threads.",
        at_least=1,
        at_most=MOST_THREADS,
        unset="a quarter of the cores, 2 to 16; 16 for remote data",
    )
    num_preprocess_threads: int = setting(
        usable_cores,
        "Preprocessing threads.",
        at_least=1,
        at_most=MOST_THREADS,
        unset="the usable cores",
    )
    prefetch_batches: int = setting(
        2, "Finished batches that wait for the consumer.", at_least=1, at_most=2**16
    )
    max_buffer_bytes: int | None = setting(
        None,
        "The most memory for records that have been read. It never changes the order.",
        at_least=1,
        at_most=2**50,
        unset="4 GB, or a quarter of the usable memory if that is less",
    )
    disk_cache_bytes: int = setting(
        0,
        "Keep remote shards in cache_dir, up to this budget for the host. It changes no batch.",
        at_least=0,
        at_most=2**50,
    )
    decoded_cache_bytes: int = setting(
        0,
        "Keep decoded images up to this budget: about 1.3 times a JPEG's bytes, and 3 bytes a "
        "pixel for other formats. It changes no batch.",
        at_least=0,
        at_most=2**50,
    )
    decoded_cache_dir: str | None = setting(
        None,
        "A folder for that cache, which all processes on the host and later runs then share.",
        unset="in memory",
    )
    ray_max_in_flight: int = setting(
        64,
        "The most batches out on Ray at once; never over two for each of its CPUs.",
        at_least=1,
        at_most=MOST_THREADS,
    )


@dataclass(frozen=True, kw_only=True)
class _Faults(PixelLimit):
    SECTION = "faults"
    max_bad_records: int = setting(0, "Records that a rank may skip in an epoch.", at_least=0)
    max_record_bytes: int = setting(
        DEFAULT_MAX_RECORD_BYTES, "A longer record is a bad one.", at_least=1, at_most=_INT32
    )
    read_retries: int = setting(
        6, "Retries of a failed read, after waits that double from 0.1 s.", at_least=0
    )
    stall_warning_s: float = setting(
        60.0, "Name the stalled stage each time a batch takes this long.", above=0
    )
    stall_timeout_s: float | None = setting(
        1800.0, "Give up when a batch takes this long; none waits for ever.", above=0
    )


@dataclass(frozen=True, kw_only=True)
class Config(_Data, _Order, _Image, _Workers, _Faults, TrainerSettings):
    """A checked and frozen set of settings, each of which is an attribute.

    `load_config` makes one, and `dataclasses.replace` makes a changed copy. Every setting is listed
    in docs/settings.md with its default and its meaning.

    Raises:
        ConfigError: If a value has the wrong type or is out of range, `rank` is not below
            `world_size`, or `batch_size` is not a multiple of `world_size`.
    """

    def __repr__(self) -> str:
        """It shows what differs from the defaults, and no URL's secret."""
        plain = vars(Config())
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value != plain[name])
        return f"Config({', '.join(map(without_secrets, shown))})"

    def sources(self) -> dict[str, Self]:
        """Returns the config of each source of the `mixture`, by name. It is empty without one."""
        names = self.features.split(",") if isinstance(self.features, str) else self.features or ()
        stored = tuple(name for name in names if name.strip() != "source") or None
        return {
            name: replace(
                self, mixture=None, features=stored, **{k: own[k] for k in own.keys() - {"weight"}}
            )
            for name, own in (self.mixture or {}).items()
        }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.defaults_version == 1 and self.exif == "auto":
            object.__setattr__(self, "exif", "ignore")
        given = [name for name in ("num_streams", "epoch_size") if getattr(self, name)]
        if given and self.shuffle not in ("streams", "none"):
            raise ConfigError(f"{given[0]} needs shuffle: streams, but shuffle is {self.shuffle}")
        if self.shuffle == "streams" and (self.class_balance or self.repeats > 1):
            raise ConfigError(
                "class_balance and repeats pick records from anywhere, which shuffle: streams does "
                "not. Turn them off, or set shuffle: global."
            )
        if self.decoded_cache_dir and not self.decoded_cache_bytes:
            raise ConfigError(
                "decoded_cache_dir needs a budget. Set decoded_cache_bytes, to 1.5 times the size "
                "of the JPEGs if all are to fit."
            )
        if self.rank >= self.world_size:
            raise ConfigError(
                f"rank is {self.rank}, but must be below world_size ({self.world_size}): "
                "ranks count from 0"
            )
        if extra := self.batch_size % self.world_size:
            raise ConfigError(
                f"batch_size ({self.batch_size}) is shared among the ranks, so it must be a "
                f"multiple of world_size ({self.world_size}); try "
                f"{self.batch_size - extra + self.world_size}"
            )
