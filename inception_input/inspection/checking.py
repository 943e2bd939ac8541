"""Reads every record of a subset, and reports what it holds and what is wrong."""

import functools
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from inception_input._native import BadImage, Record
from inception_input.assembly import make_parser
from inception_input.config import Config
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord, Parser
from inception_input.discovery.site import split_names
from inception_input.discovery.source import Source
from inception_input.engine.variety import ShuffleQuality
from inception_input.errors import printable
from inception_input.images.decoding import verify_image
from inception_input.images.levels import Levels
from inception_input.inspection.targets import TargetTally, format_targets
from inception_input.queues.prefetch import Prefetcher

_MIXING_WINDOW = 32
_MOST_LINES = 20


@dataclass
class _Findings:
    counts: Counter[str] = field(default_factory=Counter)
    labels: list[int] = field(default_factory=list)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    damage: list[dict[str, Any]] = field(default_factory=list)
    notes: list[dict[str, Any]] = field(default_factory=list)
    targets: TargetTally = field(default_factory=TargetTally)


def check_subset(config: Config, source: Source) -> dict[str, Any]:
    """A JSON-ready report. docs/shards.md describes its keys."""
    parser = make_parser(config, source)
    check = functools.partial(_check_shard, config, source, parser)
    numbers = range(len(source.shards))
    results = Prefetcher(numbers, check, config.num_preprocess_threads, "checker")
    total, mixing = _Findings(), ShuffleQuality()
    classes: Counter[int] = Counter()
    for found in tqdm(
        results, total=len(numbers), unit=" shards", leave=False, disable=not sys.stderr.isatty()
    ):
        total.counts.update(found.counts)
        total.sizes.update(found.sizes)
        total.damage += found.damage
        total.notes += found.notes
        total.targets.add(found.targets)
        classes.update(found.labels)
        for start in range(0, len(found.labels), _MIXING_WINDOW):
            mixing.add(found.labels[start : start + _MIXING_WINDOW])
    counts = total.counts
    return {
        "shards": len(source.shards),
        "records": counts["records"],
        "good_records": classes.total(),
        "indexed": counts["indexed"],
        "classes": [
            {"label": label, "name": source.class_text(label), "records": count}
            for label, count in sorted(classes.items())
        ],
        "boxes": {
            key: counts[key] for key in ("images_with_boxes", "usable", "repaired", "dropped")
        },
        "height": _spread(total.sizes, 0),
        "width": _spread(total.sizes, 1),
        "mixing": {
            "observed": mixing.observed,
            "chance": mixing.chance,
            "poor": mixing.poor and not source.shards.needs_global_shuffle,
        },
        "damage": _lost_shards(source) + total.damage,
        "notes": total.notes,
    } | total.targets.report(source, parser)


def _check_shard(config: Config, source: Source, parser: Parser, number: int) -> _Findings:
    found = _Findings()
    levels = Levels(config.pixel_range, config.background_color)

    def describe(record: Record, problem: str) -> dict[str, Any]:
        error = source.shards.error_at(
            record.id, record.start, problem, text_feature(record.payload)
        )
        return {**vars(error), "message": str(error)}

    for record in source.shards.records(number):
        found.counts["records"] += 1
        try:
            example = parser.parse(record)
            image = verify_image(example.image, config.max_image_pixels, levels)
            if config.features:
                parser.read_features(record, split_names(config.features))
            row = parser.read_targets(record) if parser.targets else None
            if parser.maps:
                limits = source.turns_photos, config.max_image_pixels
                found.targets.add_map(parser.read_map(record, *limits))
            if row is not None:
                found.targets.add_row(row)
        except (BadRecord, BadImage) as error:
            found.damage.append(describe(record, str(error)))
            continue
        found.labels.append(example.label)
        found.sizes[image.height, image.width] += 1
        found.counts.update(
            indexed=bool(example.seek_index),
            images_with_boxes=bool(example.boxes),
            usable=len(example.boxes),
            repaired=example.boxes_repaired,
            dropped=example.boxes_dropped,
        )
        if example.boxes_dropped:
            found.damage.append(
                describe(
                    record, f"{example.boxes_dropped} boxes are unusable, and training drops them"
                )
            )
        if example.boxes_repaired:
            found.notes.append(
                describe(
                    record,
                    f"{example.boxes_repaired} boxes are reversed or overshoot, and training "
                    "repairs them",
                )
            )
        if example.seek_index and example.seek_index != image.seek_index:
            found.notes.append(
                describe(record, "the seek index does not fit the image, and training ignores it")
            )
    return found


def _lost_shards(source: Source) -> list[dict[str, Any]]:
    """Those that are missing, empty, or at odds with their stored count."""
    problems = {name: f"{name}: this shard is missing" for name in source.missing}
    place = {"record": None, "offset": None, "filename": None}
    problems |= source.shards.miscounts
    return [{"shard": name, **place, "message": message} for name, message in problems.items()]


def _spread(sizes: Counter[tuple[int, int]], axis: int) -> dict[str, int] | None:
    if not sizes:
        return None
    sides = np.repeat([size[axis] for size in sizes], list(sizes.values()))
    return {"min": int(sides.min()), "median": int(np.median(sides)), "max": int(sides.max())}


def _format_classes(classes: list[dict[str, Any]]) -> Iterator[str]:
    if by_size := sorted(classes, key=lambda entry: entry["records"]):
        smallest, largest = (
            f"{c['records']:,} ({c['name'] or c['label']})" for c in (by_size[0], by_size[-1])
        )
        yield (
            f"  classes  {len(classes):,}, labels {classes[0]['label']} to "
            f"{classes[-1]['label']}; from {smallest} to {largest} records each"
        )


def format_report(subset: str, report: dict[str, Any]) -> str:
    """What `check_subset` has found, as lines for people."""
    good, boxes, mixing = report["good_records"], report["boxes"], report["mixing"]
    lines = [
        f"{subset}: {report['records']:,} records in {report['shards']:,} "
        f"shard{'s' * (report['shards'] != 1)}, {good:,} of them good"
    ]
    if good:
        sides = [
            f"{side} {{min}} to {{max}}, median {{median}}".format(**report[side])
            for side in ("width", "height")
        ]
        verdict = "poorly mixed; use shuffle: global" if mixing["poor"] else "well mixed"
        if not mixing["poor"] and mixing["observed"] > 2 * mixing["chance"] + 0.1:
            verdict = "stored by class, which needs a full shuffle, as a folder always gets"
        pairs = "{observed:.1%} of nearby pairs share a class, {chance:.1%} by chance".format(
            **mixing
        )
        lines += [
            *_format_classes(report["classes"]),
            *format_targets(report),
            f"  boxes    {boxes['usable']:,}, on {boxes['images_with_boxes'] / good:.1%} of "
            f"images; {boxes['repaired']:,} repaired, {boxes['dropped']:,} dropped",
            f"  sizes    {'; '.join(sides)}",
            *[f"  mixing   {pairs}: {verdict}"] * ("targets" not in report),
            f"  indexed  {report['indexed'] / good:.1%} of images have a seek index",
        ]
    for title, entries in (("note  ", report["notes"]), ("DAMAGE", report["damage"])):
        lines += [f"  {title}   {entry['message']}" for entry in entries[:_MOST_LINES]]
        if entries[_MOST_LINES:]:
            lines.append(f"           and {len(entries) - _MOST_LINES:,} more, which --json lists")
    return "\n".join(map(printable, lines))
