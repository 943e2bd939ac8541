"""Where the time went, stage by stage, and what to do about it."""

import os
from dataclasses import dataclass
from typing import Literal

from inception_input import _native
from inception_input.queues.clock import Clock
from inception_input.transforms.recipe import Recipe

Bottleneck = Literal["storage", "preprocessing", "consumer"]

# A consumer that waits for less of its time than this is the limit itself.
_WAIT_THAT_MATTERS = 0.1
_DECODING_THAT_MATTERS = 1 / 3  # Of the time for an image.


@dataclass(frozen=True)
class StageStats:
    """One row of `Stats`. Its three shares of the threads' time add up to 1."""

    name: str
    threads: int
    items_per_s: float
    busy: float
    starved: float  # Waiting for the stage before.
    blocked: float  # Waiting for the stage after.
    queue_fill: float | None  # Of the queue that the stage feeds, at this moment.


@dataclass(frozen=True)
class Stats:
    """What `Pipeline.stats` returns. It prints as a table whose last line names the bottleneck.

    Attributes:
        stages: A row for each of "filenames", "readers", "preprocessing" and "consumer", or no rows
            before the threads start. A row has the stage's `name`, `threads` and `items_per_s`. Its
            shares of time, which add up to 1, are `busy`, `starved` (waiting for the stage before)
            and `blocked` (waiting for the stage after). `queue_fill` says how full the queue that
            it feeds is, from 0 to 1, and is None for the consumer.
        batches: The number of batches delivered.
        examples: The number of examples delivered, without masked rows.
        bad_records: The number of records skipped under `max_bad_records`.
        boxes_repaired: The number of boxes that were reversed or reached beyond their image.
        boxes_dropped: The number of boxes that were left out because they were empty.
        bottleneck: "storage", "preprocessing" or "consumer", or None before the first batch.
        advice: Text that names the bottleneck and says what to change.
        cache_hit_rate: The share of images so far that came from the decoded cache, from 0 to 1.
            It is None without that cache, and with `ray_address`.
    """

    stages: tuple[StageStats, ...]
    batches: int
    examples: int
    bad_records: int
    boxes_repaired: int
    boxes_dropped: int
    bottleneck: Bottleneck | None  # None before the first batch.
    advice: str
    cache_hit_rate: float | None = None

    def __str__(self) -> str:
        lines = [
            f"{'stage':14}{'threads':>8}{'items/s':>10}{'busy':>7}"
            f"{'starved':>9}{'blocked':>9}{'queue fill':>12}"
        ]
        for stage in self.stages:
            fill = "" if stage.queue_fill is None else f"{stage.queue_fill:.0%}"
            lines.append(
                f"{stage.name:14}{stage.threads:8}{stage.items_per_s:10,.0f}{stage.busy:7.0%}"
                f"{stage.starved:9.0%}{stage.blocked:9.0%}{fill:>12}".rstrip()
            )
        lines.append(
            f"{self.examples:,} examples in {self.batches:,} batches; {self.bad_records:,} bad "
            f"records skipped; boxes: {self.boxes_repaired:,} repaired, {self.boxes_dropped:,} "
            "dropped"
        )
        if self.cache_hit_rate is not None:
            lines.append(f"decoded cache: {self.cache_hit_rate:.0%} hit rate")
        return "\n".join([*lines, self.advice])


def measure(
    name: str, clocks: list[Clock], items: int, fill: float | None, seconds: float
) -> StageStats:
    busy, starved, blocked = (
        sum(clock.seconds(activity) for clock in clocks)
        for activity in ("busy", "starved", "blocked")
    )
    total = (busy + starved + blocked) or 1
    return StageStats(
        name,
        len(clocks),
        items / seconds,
        busy / total,
        starved / total,
        blocked / total,
        fill and min(1, fill),
    )


def cache_hit_rate(recipe: Recipe) -> float | None:
    cache = recipe.cache
    return cache.hits / (cache.hits + cache.misses) if cache and cache.hits + cache.misses else None


def cache_advice(recipe: Recipe) -> str:
    """Sentences to append, if the decoded cache could save much."""
    share = recipe.renderer.decoding_share
    if share < _DECODING_THAT_MATTERS or (recipe.cache and not recipe.cache.refusal):
        return ""
    if not recipe.cache:
        cure = "set decoded_cache_bytes to do most of it only once, on disk with decoded_cache_dir"
    elif recipe.cache.refusal == _native.OVER_BUDGET:
        cure = "the decoded cache is full, so raise decoded_cache_bytes"
    else:
        cure = f"the decoded cache cannot grow ({os.strerror(recipe.cache.refusal)})"
    return f" Decoding takes {share:.0%} of the time: {cure}."


def diagnose(stages: tuple[StageStats, ...], preprocessing_cure: str) -> tuple[Bottleneck, str]:
    _, readers, preprocessing, consumer = stages
    if consumer.starved < _WAIT_THAT_MATTERS:
        return "consumer", (
            "Bottleneck: the consumer. Input keeps up; num_preprocess_threads can be lowered "
            "to free cores."
        )
    if preprocessing.starved > 0.5 * preprocessing.busy:
        cure = f"Raise num_readers (now {readers.threads}) or use faster disks."
        return "storage", f"Bottleneck: storage. {cure}"
    return "preprocessing", f"Bottleneck: preprocessing. {preprocessing_cure}"
