"""Stage 1: what to read, in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from inception_input.order.ids import record_id
from inception_input.order.plan import Plan
from inception_input.order.replay import replay_window
from inception_input.order.sampling import draw_epoch
from inception_input.queues.producers import epoch_order, epochs

# Records that a shard gives at its turn. It is part of the order, and so of the state's format.
TURN = 64
_PICKED_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Span:
    """Consecutive records of a shard."""

    shard: int
    part: range | None  # None for the whole of a shard whose count is not known.
    done: int = 0  # After a resume, how many of them had already entered the shuffle queue.


@dataclass(frozen=True)
class Group:
    """Spans that take turns, until all have ended."""

    epoch: int
    spans: list[Span]
    ends_epoch: bool


@dataclass(frozen=True)
class Picks:
    """Single records, from anywhere in the data set."""

    epoch: int
    ids: NDArray[np.int64]
    copies: NDArray[np.int64] | None = (
        None  # Which copy of its record each is, if there are several.
    )


class Refill(Picks):
    """The records that the shuffle queue held when the state was saved, slot by slot."""


Work = Group | Picks


def schedule(plan: Plan) -> Iterator[Work]:
    """Yields this rank's records, in the order in which they enter the shuffle queue."""
    order = plan.order
    for epoch in epochs(order.num_epochs, plan.first_epoch):
        if order.listed is not None:
            for ids, copies in order.listed.picks(plan.counts or (), plan.first_step):
                yield Picks(epoch, ids, copies)
            continue
        if order.picks_records:
            yield from _permute(plan, epoch)
            continue
        groups = group_spans(
            _spans(plan, epoch), order.interleave_width if order.shuffle == "queue" else 1
        )
        if epoch == plan.first_epoch and plan.draws_made:
            window, groups = _resume(plan, groups)
            yield Refill(epoch, window)
        for spans in groups:
            yield Group(epoch, spans, ends_epoch=spans is groups[-1])


def _spans(plan: Plan, epoch: int) -> list[Span]:
    """Lays the epoch's shards end to end, and cuts out this rank's stretch."""
    order, counts, shuffle = plan.order, plan.counts, plan.order.shuffle == "queue"
    shards = epoch_order(plan.num_shards, shuffle=shuffle, seed=order.seed, epoch=epoch).tolist()
    if counts is None:
        return [Span(shard, None) for shard in shards]
    if order.world_size == 1:  # Empty shards keep their turn, as they do when counts are unknown.
        return [Span(shard, range(counts[shard])) for shard in shards]
    # The ranks' stretches rotate, so that a rank meets other records even in a single shard.
    ranks = [(n + epoch * shuffle) % order.world_size for n in range(order.world_size)]
    size = plan.epoch_size
    shares = [order.share(rank, epoch * size, (epoch + 1) * size) for rank in ranks]
    place = ranks.index(order.rank)
    start, stop = sum(shares[:place]), sum(shares[: place + 1])
    spans = []
    for shard in shards:
        if part := range(max(start, 0), min(stop, counts[shard])):
            spans.append(Span(shard, part))
        start, stop = start - counts[shard], stop - counts[shard]
    return spans


def group_spans(spans: list[Span], width: int) -> list[list[Span]]:
    """Groups of nearly equal size, so that the last is not a poorly mixed remainder."""
    count = max(1, -(-len(spans) // width))
    return [spans[len(spans) * n // count : len(spans) * (n + 1) // count] for n in range(count)]


def _resume(plan: Plan, groups: list[list[Span]]) -> tuple[NDArray[np.int64], list[list[Span]]]:
    """The ids in the shuffle queue at the plan's start, and what had not yet arrived there."""
    spans = [span for group in groups for span in group]
    parts = [span.part or range(0) for span in spans]
    owners, offsets, lengths = _list_turns([len(part) for part in parts], list(map(len, groups)))
    starts = np.cumsum(lengths) - lengths  # Of each turn, in the order of arrival.
    window, arrived = replay_window(
        plan.queue_seed, plan.first_epoch, plan.shuffle_window, int(lengths.sum()), plan.draws_made
    )
    turns = np.searchsorted(starts, window, "right") - 1
    first_ids = np.array([record_id(s.shard, p.start) for s, p in zip(spans, parts, strict=True)])
    ids = first_ids[owners[turns]] + offsets[turns] + window - starts[turns]
    done = iter(np.bincount(owners, np.clip(arrived - starts, 0, lengths), len(spans)).tolist())
    marked = [[replace(span, done=int(next(done))) for span in group] for group in groups]
    left = [group for group in marked if any(s.done < len(s.part or ()) for s in group)]
    return ids, left or [[]]


def _list_turns(sizes: Sequence[int], group_sizes: Sequence[int]) -> list[NDArray[np.int64]]:
    """Each turn's span, its offset in that span and its length, in the order of the turns."""
    counts = -(-np.array(sizes) // TURN)
    owners = np.repeat(np.arange(len(sizes)), counts)
    offsets = TURN * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
    lengths = np.minimum(TURN, np.array(sizes)[owners] - offsets)
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)[owners]
    in_turn = np.lexsort((owners, offsets, groups))
    return [owners[in_turn], offsets[in_turn], lengths[in_turn]]


def _permute(plan: Plan, epoch: int) -> Iterator[Picks]:
    """Every rank makes the same permutation, and takes its own rows of each batch."""
    order, size = plan.order, plan.epoch_size
    if order.is_resampled:
        shuffle = order.shuffle != "none"
        permutation, copies = draw_epoch(
            size, plan.labels, order.class_balance, order.repeats, shuffle, order.seed, epoch
        )
    else:
        permutation, copies = epoch_order(size, shuffle=True, seed=order.seed, epoch=epoch), None
    firsts = np.cumsum([0, *(plan.counts or ())])
    passed = plan.start - epoch * size  # The place in this epoch at which the run started.
    for start in range(max(0, passed), size, _PICKED_AT_ONCE):
        places = np.arange(start, min(size, start + _PICKED_AT_ONCE))
        rows = (places - passed) % order.batch_size
        # Repeats are dealt out in turn, so that the copies of a record go to different ranks.
        in_turn = order.repeats > 1 or order.restarts_ranks_each_epoch
        places = places[(rows % order.world_size if in_turn else rows // order.rows) == order.rank]
        picked = permutation[places]
        shards = np.searchsorted(firsts, picked, "right") - 1
        yield Picks(
            epoch,
            record_id(shards, picked - firsts[shards]),
            None if copies is None else copies[places],
        )
