"""`shuffle: streams`: an order that is worked out from the shards' counts, whatever their sum.

Each epoch of a source lays its shards end to end in a new order, and cuts them into one stretch
for each stream. A stream reads its stretch forwards, and shuffles it window by window. A global
batch holds the next rows of every stream, and a rank has some neighbouring streams. So the ranks
decide only who reads what, and a position tells each stream's window without any replay.
"""

import bisect
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input.order.course import Course, Phase
from inception_input.order.ids import record_id
from inception_input.order.mixture import Blend, Deal
from inception_input.order.plan import USUAL_STREAMS, Plan, WeightedSource
from inception_input.order.schedule import TURN, Picks, Span, group_spans
from inception_input.queues.producers import epoch_order

_NO_END = 2**62
_MOST_SHARING = 64  # Up to so many streams share min_after_dequeue. It is part of the order.


class Take(NamedTuple):
    """The next records of a span. Its takes all have the same Span object."""

    epoch: int
    span: Span
    size: int


@dataclass
class Draw:
    """Some reads, and the records that come next. Those are named by their number of arrival."""

    reads: list[Take | Picks] = field(default_factory=list)
    records: list[int] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)  # They came before the resumed position.


class _Drawing:
    """The Draw in the making."""

    def __init__(self) -> None:
        self.draw, self._arrived = Draw(), 0

    def read(self, read: Take | Picks) -> range:
        self.draw.reads.append(read)
        start = self._arrived
        self._arrived += read.size if isinstance(read, Take) else len(read.ids)
        return range(start, self._arrived)

    def finish(self) -> Draw:
        draw, self.draw = self.draw, Draw()
        return draw


def schedule_streams(plan: Plan, course: Course) -> Iterator[Draw]:
    """Yields this rank's reads, and the order of its records."""
    order, drawing = plan.order, _Drawing()
    given = {source.name: source for source in order.sources}
    sources = {
        number: _Source(plan, course, number, given[name])
        for number, (name, _) in enumerate(course.sources)
        if course.phases[-1].weights[number]
    }
    own, rows = course.num_streams // order.world_size, order.batch_size // course.num_streams
    streams = [
        _stream(plan, course, sources, stream, drawing)
        for stream in range(order.rank * own, (order.rank + 1) * own)
    ]
    for _ in itertools.count() if plan.steps is None else range(plan.steps):
        for stream, done in itertools.product(streams, range(0, rows, TURN)):
            drawing.draw.records += itertools.islice(stream, min(TURN, rows - done))
            if len(drawing.draw.records) >= TURN:
                yield drawing.finish()
    yield drawing.finish()


def _run_deal(plan: Plan, course: Course, period: int) -> Deal:
    """After whole batches, rounds of one row come to the same, and so outlast a new batch_size."""
    return Deal(course.num_streams, course.num_streams if period else plan.order.batch_size, period)


def _stream(
    plan: Plan, course: Course, sources: dict[int, "_Source"], stream: int, drawing: _Drawing
) -> Iterator[int]:
    """One stream's records, from the start of the plan to its end."""

    def places(period: int, start: int, stop: int) -> int:
        deal = _run_deal(plan, course, period)
        return deal.share(stream, stop) - deal.share(stream, start)

    def blend_of(phase: Phase) -> Blend:
        """With three sources, streams end an epoch together only if they all round alike."""
        if phase.is_large or len(phase.weights) <= 2:
            return Blend(phase.weights, stream, course.num_streams, dealt)
        return Blend(phase.weights, course.num_streams // 2, course.num_streams)

    *past, now = course.phases
    earlier, dealt = [0] * len(course.sources), [0] * len(course.sources)  # Here, and everywhere.
    for phase in past:
        own = blend_of(phase).counts(places(phase.period, phase.start, phase.stop))
        for number, count in enumerate(Blend(phase.weights).counts(phase.stop - phase.start)):
            earlier[number] += own[number]
            dealt[number] += count
    blend = blend_of(now)
    start, stop = (places(now.period, now.start, p) for p in (plan.start, plan.end or _NO_END))
    starts, stops = blend.counts(start), blend.counts(stop)
    records = {
        n: source.records(stream, earlier[n] + starts[n], earlier[n] + stops[n], drawing)
        for n, source in sources.items()
    }
    for number in itertools.islice(blend.sources(start), max(0, stop - start)):
        yield next(records[number])


class _Source:
    """One source's own epochs, as the streams share them."""

    def __init__(self, plan: Plan, course: Course, number: int, source: WeightedSource) -> None:
        order, self._source = plan.order, source
        self._counts = np.array(plan.counts, np.int64)[source.shards.start : source.shards.stop]
        self._size, self._streams = int(self._counts.sum()), course.num_streams
        # All that follows is fixed when a source joins, so that new weights repeat no record.
        first = next(p for p in course.phases if sum(p.weights[number : number + 1]))
        is_alone = first.weights[number] == sum(first.weights)
        self._deal = Deal(self._streams, self._streams)
        if is_alone or first.period:
            self._deal = _run_deal(plan, course, first.period)
        # As in a Blend, so that two sources each end an epoch in all streams before the next.
        self._is_mirrored = bool(number % 2) and not (is_alone or first.period % self._streams)
        window = max(1, order.min_after_dequeue // min(self._streams, _MOST_SHARING))
        share = first.weights[number] / sum(first.weights)
        self._window = max(min(window, TURN), int(window * share))
        self._width = -(-order.interleave_width // min(self._streams, USUAL_STREAMS))
        self._seed = (order.seed + 0x9E3779B9 * number) % 2**32
        self._generator = np.random.RandomState()  # Seeding it anew is quicker than making one.
        self._lay_out = functools.lru_cache(2)(self._lay_out_epoch)

    def records(self, stream: int, start: int, stop: int, drawing: _Drawing) -> Iterator[int]:
        """A stream's records of this source. Each one that leaves makes room to read another."""
        stream = self._streams - 1 - stream if self._is_mirrored else stream
        windows, ahead = itertools.tee(self._windows(stream, start, stop))
        reads = self._reads(stream, ahead)
        arrived: list[int] = []
        for epoch, window, done in windows:
            size = len(window)
            while len(arrived) < size:
                arrived += drawing.read(next(reads))
            self._generator.seed([self._seed, epoch % 2**32, stream, window.start % 2**32])
            shuffled = [arrived[place] for place in self._generator.permutation(size).tolist()]
            del arrived[:size]
            drawing.draw.dropped += shuffled[:done]
            for count, record in enumerate(shuffled[done:], done):
                # The streams read at different moments, which evens out the readers' work.
                if len(arrived) < count + stream * 4 % TURN and (read := next(reads, None)):
                    arrived += drawing.read(read)
                yield record

    def _dealt(self, stream: int, epochs: int) -> int:
        return self._deal.share(stream, epochs * self._size)

    def _windows(self, stream: int, start: int, stop: int) -> Iterator[tuple[int, range, int]]:
        """Each window's epoch, its places in that epoch's stretch, and how many are done."""
        dealt = functools.partial(self._dealt, stream)
        epoch = bisect.bisect_right(range(_NO_END), start, key=dealt) - 1
        while start < stop:
            stretch = range(dealt(epoch + 1) - (before := dealt(epoch)))
            while start < min(stop, before + len(stretch)):
                done = (start - before) % self._window
                window = stretch[start - before - done :][: self._window]
                yield epoch, window, done
                start += len(window) - done
            epoch += 1

    def _reads(
        self, stream: int, windows: Iterator[tuple[int, range, int]]
    ) -> Iterator[Take | Picks]:
        for epoch, same in itertools.groupby(windows, lambda window: window[0]):
            reads, planned = None, 0
            for _, window, _ in same:
                if reads is None:
                    reads, planned = self._read_stretch(stream, epoch, window.start), window.start
                while planned < window.stop:
                    yield (read := next(reads))
                    planned += read.size if isinstance(read, Take) else len(read.ids)

    def _lay_out_epoch(self, epoch: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The shards in their order, with where each starts. A scattered source orders records."""
        count = self._size if self._source.is_scattered else len(self._counts)
        shuffled = epoch_order(count, shuffle=True, seed=self._seed, epoch=epoch)
        counts = self._counts if self._source.is_scattered else self._counts[shuffled]
        return shuffled, np.concatenate([[0], np.cumsum(counts)])

    def _read_stretch(self, stream: int, epoch: int, skip: int) -> Iterator[Take | Picks]:
        def below(stream: int) -> int:
            start, stop = (self._deal.below(stream, e * self._size) for e in (epoch, epoch + 1))
            return stop - start

        # The stretches rotate, so that a stream meets other records even in a single shard.
        start = (below(stream) - below(epoch % self._streams)) % self._size
        stop = start + below(stream + 1) - below(stream)
        (shuffled, firsts), base = self._lay_out(epoch), self._source.shards.start
        if self._source.is_scattered:
            for first in range(start + skip, stop, TURN):
                picked = shuffled[first : min(stop, first + TURN)]
                shards = np.searchsorted(firsts, picked, "right") - 1
                yield Picks(epoch, record_id(base + shards, picked - firsts[shards]))
            return
        low, high = (int(n) for n in np.searchsorted(firsts, [start, stop - 1], "right"))
        bounds = itertools.pairwise(firsts[low - 1 : high + 1].tolist())
        spans = [
            Span(base + shard, range(max(start, a) - a, min(stop, b) - a))
            for shard, (a, b) in zip(shuffled[low - 1 : high].tolist(), bounds, strict=True)
            if b > a
        ]
        # The last span starts where its shard does, so it goes first. By the time that the first
        # is due, the neighbouring stream has found out at which byte it starts.
        for group in group_spans(spans[::-1], self._width):
            size = sum(len(span.part or ()) for span in group)
            if skip < size:
                yield from _take_turns(group, epoch, skip)
            skip = max(0, skip - size)


def _take_turns(group: list[Span], epoch: int, skip: int) -> Iterator[Take]:
    sizes = [len(span.part or ()) for span in group]
    turns = range(0, max(sizes), TURN)
    first = bisect.bisect_right(turns, skip, key=lambda turn: sum(min(n, turn) for n in sizes)) - 1
    skip -= sum(min(size, turns[first]) for size in sizes)
    opened: dict[int, Span] = {}
    for turn in turns[first:]:
        for span, size in zip(group, sizes, strict=True):
            count = max(0, min(TURN, size - turn))
            if count > skip:
                span = opened.setdefault(span.shard, Span(span.shard, span.part, turn + skip))
                yield Take(epoch, span, count - skip)
            skip = max(0, skip - count)
