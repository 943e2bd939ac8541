"""Where the time went, stage by stage, and what to do about it."""

from dataclasses import dataclass
from typing import Literal

from inception_input.queues.clock import Clock

Bottleneck = Literal["storage", "preprocessing", "consumer"]

# A consumer that waits for less of its time than this is the limit itself.
_WAIT_THAT_MATTERS = 0.1


@dataclass(frozen=True)
class StageStats:
    """The three shares are of the time of the stage's threads, and add up to 1."""

    name: str
    threads: int
    items_per_s: float
    busy: float
    starved: float  # Waiting for the stage before.
    blocked: float  # Waiting for the stage after.
    queue_fill: float | None  # Of the queue that the stage feeds, at this moment.


@dataclass(frozen=True)
class Stats:
    """Printing it gives a table whose last line names the bottleneck."""

    stages: tuple[StageStats, ...]
    batches: int
    examples: int
    bad_records: int
    boxes_repaired: int
    boxes_dropped: int
    bottleneck: Bottleneck | None  # None before the first batch.
    advice: str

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
