"""Stage 1: what to read, in which order. Nothing here touches a shard."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from inception_input._native import Record
from inception_input.containers.framing import record_id
from inception_input.order.plan import Plan
from inception_input.queues import RandomShuffleQueue
from inception_input.queues.producers import epoch_order, epochs

# Records that a shard gives at its turn. It is part of the order, and so of the state's format.
BLOCK = 64


@dataclass(frozen=True)
class Span:
    """Consecutive records of a shard."""

    shard: int
    part: range | None  # None for the whole of a shard that is streamed unseen.
    pending: NDArray[np.bool_] | None = None  # After a resume: which are yet to be delivered.


@dataclass(frozen=True)
class Group:
    """Spans that give a block each in turn, until all have ended."""

    epoch: int
    spans: list[Span]
    ends_epoch: bool


Work = Group | list[Record]


def plan_reads(plan: Plan) -> Iterator[Work]:
    """Yields groups of spans or, for a global shuffle, blocks of records that are not read yet."""
    for epoch in epochs(plan.num_epochs, plan.first_epoch):
        if plan.shuffle == "global":
            yield from _scattered_blocks(plan, epoch)
            continue
        groups = _group(
            _spans(plan, epoch), plan.config.interleave_width if plan.shuffle == "queue" else 1
        )
        if epoch == plan.first_epoch and plan.delivered_in_first_epoch:
            groups = _mark_delivered(plan, groups)
        for spans in groups:
            yield Group(epoch, spans, ends_epoch=spans is groups[-1])


def make_shuffle_queue(plan: Plan, read_ahead: int) -> RandomShuffleQueue[Record]:
    seed = plan.config.seed + (plan.config.rank << 32)
    floor = plan.min_after_dequeue
    return RandomShuffleQueue(
        floor + 1 + read_ahead, floor, seed=seed, first_epoch=plan.first_epoch
    )


def _spans(plan: Plan, epoch: int) -> list[Span]:
    """Lays the epoch's shards end to end, and cuts out this rank's stretch."""
    config, shuffle = plan.config, plan.shuffle == "queue"
    order = epoch_order(
        len(plan.dataset.shards), shuffle=shuffle, seed=config.seed, epoch=epoch
    ).tolist()
    if plan.table is None:
        return [Span(shard, None) for shard in order]
    if config.world_size == 1:  # Empty shards keep their turn, as they do when streamed unseen.
        return [Span(shard, range(len(plan.table[shard]))) for shard in order]
    # The ranks' stretches rotate, so that a rank meets other records even in a single shard.
    ranks = [(n + epoch * shuffle) % config.world_size for n in range(config.world_size)]
    size = plan.epoch_size
    shares = [plan.share(rank, epoch * size, (epoch + 1) * size) for rank in ranks]
    place = ranks.index(config.rank)
    start, stop = sum(shares[:place]), sum(shares[: place + 1])
    spans = []
    for shard in order:
        count = len(plan.table[shard])
        if part := range(max(start, 0), min(stop, count)):
            spans.append(Span(shard, part))
        start, stop = start - count, stop - count
    return spans


def _group(spans: list[Span], width: int) -> list[list[Span]]:
    """Groups of nearly equal size, so that the last is not a poorly mixed remainder."""
    count = max(1, -(-len(spans) // width))
    return [spans[len(spans) * n // count : len(spans) * (n + 1) // count] for n in range(count)]


def _mark_delivered(plan: Plan, groups: list[list[Span]]) -> list[list[Span]]:
    """Replays the shuffle on bare numbers, to learn which records it has let out."""
    total = sum(len(span.part or ()) for spans in groups for span in spans)
    rehearsal: RandomShuffleQueue[int] = make_shuffle_queue(plan, total)  # type: ignore[assignment]
    rehearsal.enqueue_many(range(total))
    rehearsal.close()
    pending = np.ones(total, bool)  # In the order of arrival.
    pending[rehearsal.dequeue_many(plan.delivered_in_first_epoch)] = False
    marked = []
    for spans in groups:
        sizes = [len(span.part or ()) for span in spans]
        turns = np.concatenate([np.arange(size) // BLOCK for size in sizes])
        by_span = np.empty(len(turns), bool)
        by_span[np.argsort(turns, kind="stable")], pending = np.split(pending, [len(turns)])
        parts = np.split(by_span, np.cumsum(sizes)[:-1])
        marked.append(
            [replace(span, pending=part) for span, part in zip(spans, parts, strict=True)]
        )
    return marked


def _scattered_blocks(plan: Plan, epoch: int) -> Iterator[list[Record]]:
    """Every rank makes the same permutation, and takes its own rows of each batch."""
    config, table, size = plan.config, plan.dataset.table, plan.epoch_size
    order = epoch_order(size, shuffle=True, seed=config.seed, epoch=epoch)
    steps_in = np.arange(size) + (epoch * size - plan.start)
    order = order[(steps_in >= 0) & (steps_in % config.batch_size // plan.rows == config.rank)]
    del steps_in
    firsts = np.cumsum([0, *map(len, table)])
    offsets = np.concatenate([layout.offsets for layout in table])
    for start in range(0, len(order), 64 * BLOCK):
        picked = order[start : start + 64 * BLOCK]
        shards = np.searchsorted(firsts, picked, "right") - 1
        ids = map(record_id, shards.tolist(), (picked - firsts[shards]).tolist())
        places = picked + shards  # Each shard has one offset more than records.
        records = list(
            map(Record, ids, repeat(epoch), offsets[places].tolist(), offsets[places + 1].tolist())
        )
        while records:  # No reference may stay here once a record has its bytes.
            yield records[:BLOCK]
            del records[:BLOCK]
