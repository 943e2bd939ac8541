"""Plans a copy of existing shards with seek indexes added."""

import functools
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from inception_input import _native
from inception_input.containers.example import (
    BYTES,
    SEEK_INDEX_KEY,
    Feature,
    encode_example,
    frame_record,
    parse_example,
)
from inception_input.containers.parsing import IMAGE_KEYS, describe_damage
from inception_input.discovery.source import Source
from inception_input.discovery.splits import TRAIN
from inception_input.discovery.survey import open_source
from inception_input.errors import ConfigError
from inception_input.images.decoding import jpeg_info
from inception_input.order.state import COMPRESSION_SUFFIX
from inception_input.sharding.conversion import LEFT_PROGRESSIVE, MADE_BASELINE
from inception_input.sharding.options import ShardOptions
from inception_input.sharding.version_1 import fingerprint_copy
from inception_input.sharding.work import Encoded, ShardingJob, ShardPlan, fingerprint, in_pieces

_NEED_CONVERSION = (
    "validation_fraction",
    "max_side",
    "quality",
    "exif",
    "pixel_range",
    "background_color",
)


def plan_indexing(options: ShardOptions) -> ShardingJob:
    """Plans one copy for each shard. Raises ConfigError if a copy would replace another file."""
    if ignored := [n for n in _NEED_CONVERSION if getattr(options, n) not in (None, 0, "auto")]:
        raise ConfigError(
            f"--index_shards copies the records as they are, so it cannot follow --{ignored[0]}. "
            "Leave that out, or give the shards with --train_directory instead."
        )
    settings = {"data_dir": options.index_shards, "file_pattern": options.file_pattern}
    source = open_source(options.as_config(**settings, unlabelled=True), TRAIN)
    subsets = source.manifest.subsets if source.manifest else {}
    output = Path(options.output_directory or "").expanduser().resolve()
    encode = functools.partial(
        add_indexes, baseline_jpeg=options.baseline_jpeg, max_pixels=options.max_image_pixels
    )
    plans: dict[str, ShardPlan] = {}
    for number, shard in enumerate(source.shards.files):
        folder, name = posixpath.split(shard.path)
        if Path(folder).resolve() == output:
            raise ConfigError(
                f"{shard.path} lies in the output folder. Give a new --output_directory."
            )
        subset = next((subset for subset, names in subsets.items() if name in names), "all")
        name = COMPRESSION_SUFFIX.sub("", name)  # The copy is not compressed.
        if name in plans:
            raise ConfigError(f"two shards would both be named {name}. Narrow --file_pattern.")
        mark = fingerprint(shard.path, shard.size, shard.stamp, options.baseline_jpeg)
        mark = fingerprint_copy(options, shard) if options.defaults_version == 1 else mark
        pieces = functools.partial(_read_pieces, source, number)
        plans[name] = ShardPlan(name, subset, mark, None, pieces, list, encode, shard.size)
    return ShardingJob(list(plans.values()), source.manifest.classes if source.manifest else {})


def _read_pieces(source: Source, number: int) -> Iterable[list[bytes]]:
    def payloads() -> Iterator[bytes]:
        for record in source.shards.records(number):
            problem = describe_damage(record)
            try:
                _native.parse_example(payload := record.payload)
            except _native.MalformedExample as error:
                problem = str(error)
            if problem:
                cure = "Restore the shard, or leave it out with --file_pattern."
                raise source.shards.error_at(record.id, record.start, f"{problem}. {cure}")
            yield payload

    return in_pieces(payloads(), len)


def add_indexes(payloads: list[bytes], baseline_jpeg: bool, max_pixels: int) -> Encoded:
    """Frames each Example again, with a seek index if its image can have one."""
    encoded = Encoded()
    for payload in payloads:
        features = parse_example(payload)
        keys = [k for k in IMAGE_KEYS if (f := features.get(k)) and f.kind == BYTES and f.values]
        image, *others = features[keys[0]].values if keys else [b""]
        info = jpeg_info(image)
        index = _native.build_seek_index(image) if info and info.has_end_marker else None
        if info and index is None and info.components != 4:
            may_rewrite = baseline_jpeg and info.height * info.width <= max_pixels
            if may_rewrite and (single := _native.to_single_scan(image)):
                features[keys[0]] = Feature(BYTES, [single, *others])
                payload, index = encode_example(features), _native.build_seek_index(single)
                encoded.tally.notes[f"images {MADE_BASELINE}"] += 1
            elif info.is_progressive and not baseline_jpeg:
                encoded.tally.notes[f"images {LEFT_PROGRESSIVE}"] += 1
        if index:
            payload = encode_example(features | {SEEK_INDEX_KEY: Feature(BYTES, [index])})
        encoded.frames += frame_record(payload)
        encoded.tally.written += 1
        encoded.tally.notes["images indexed" if index else "images left without an index"] += 1
    return encoded
