"""The order of streams over random sizes, weights and stopping points, with no file read."""

import dataclasses
import itertools
import json
import random
import zlib
from collections import Counter

import pytest

from inception_input.order.course import Course, Phase
from inception_input.order.ids import record_id
from inception_input.order.plan import Order, Plan, WeightedSource
from inception_input.order.streams import Take, schedule_streams


@dataclasses.dataclass(frozen=True)
class Case:
    order: Order
    counts: list[int]

    @classmethod
    def drawn(cls, seed, sources=1, **settings):
        rng, counts, weighted = random.Random(seed), [], []
        for number in range(sources):
            sizes = [rng.choice([0, 1, 3, 40, 64, 150]) for _ in range(rng.randint(0, 6))]
            shards = range(len(counts), len(counts := [*counts, *sizes, rng.randint(1, 90)]))
            weight = rng.choice([0.1, 1.0, 2.5, 9.0])
            weighted.append(WeightedSource(f"s{number}", weight, shards, rng.random() < 0.2))
        streams = rng.choice([1, 2, 6, 12, 20])
        sizes = streams * rng.choice([1, 2, 5, 70]), rng.choice([0, 50, 999]), rng.choice([1, 50])
        order = Order(True, "streams", sizes[0], seed, 0, 1, *sizes[1:], 3, False)
        settings = {"num_streams": streams, "sources": tuple(weighted)} | settings
        return cls(dataclasses.replace(order, **settings), counts)

    def changed(self, **settings):
        return Case(dataclasses.replace(self.order, **settings), self.counts)

    @property
    def size(self):
        return self.order.epoch_size or sum(self.counts)

    @property
    def course(self):
        order = self.order
        weights = tuple(source.weight for source in order.sources)
        phase = Phase(
            0, 0, self.size * order.restarts_ranks_each_epoch, order.seed % 3 // 2, weights
        )
        return Course(order.num_streams, tuple((s.name, "") for s in order.sources), (phase,))

    def ids(self, source):
        return [record_id(shard, n) for shard in source.shards for n in range(self.counts[shard])]

    def rank_batches(self, rank, ranks, start=0, course=None):
        order = dataclasses.replace(self.order, rank=rank, world_size=ranks)
        plan = Plan(order, len(self.counts), self.counts, start)
        arrived, taken, records = [], {}, []
        for draw in schedule_streams(plan, course or self.course):
            for read in draw.reads:
                if isinstance(read, Take):
                    span, done = taken.get(id(read.span), (read.span, read.span.done))
                    taken[id(span)] = span, done + read.size
                    ids = [record_id(span.shard, span.part[done + n]) for n in range(read.size)]
                else:
                    ids = read.ids.tolist()
                arrived += [(read.epoch, id) for id in ids]
            records += [arrived[number] for number in draw.records]
        return [records[step * order.rows :][: order.rows] for step in range(plan.steps)]

    def batches(self, ranks=1, start=0, course=None):
        each = [self.rank_batches(rank, ranks, start, course) for rank in range(ranks)]
        return [flat(parts) for parts in zip(*each, strict=True)]

    def allowed_ranks(self):
        streams = self.order.num_streams
        return [ranks for ranks in range(1, streams + 1) if streams % ranks == 0]

    def assert_each_once_in_its_own_epoch(self, records):
        assert len(set(records)) == len(records)
        for source in self.order.sources:
            ids = set(self.ids(source))
            epochs = Counter(epoch for epoch, id in records if id in ids)
            # The streams of a mixture are a few rows apart, and so may be in different epochs.
            lag = 2 * len(self.order.sources) * self.order.batch_size // len(ids) + 2
            assert all(epochs[e] == len(ids) for e in range(max(epochs, default=0) - lag))


def flat(lists):
    return list(itertools.chain.from_iterable(lists))


def each_seed(count):
    return pytest.mark.parametrize("seed", range(count))


@each_seed(30)
def test_each_record_comes_once_in_each_epoch(seed):
    case = Case.drawn(seed)
    records, ids = flat(case.batches()), case.ids(case.order.sources[0])
    assert len(records) == 3 * case.size
    for epoch in range(3):
        assert sorted(records[epoch * case.size :][: case.size]) == [(epoch, id) for id in ids]


@each_seed(30)
def test_every_allowed_world_size_resumes_with_the_same_batches(seed):
    case = Case.drawn(seed, sources=1 + seed % 3)
    whole, rng = case.batches(), random.Random(seed)
    for ranks in case.allowed_ranks():
        step = rng.randrange(len(whole)) if ranks % 3 else 0
        assert case.batches(ranks, step * case.order.batch_size) == whole[step:]


@each_seed(20)
def test_epochs_that_start_anew_give_the_ranks_equal_shares(seed):
    case = Case.drawn(seed, restarts_ranks_each_epoch=True, num_epochs=2)
    whole = case.batches(start=case.size)
    assert sorted(flat(whole)) == [(1, id) for id in case.ids(case.order.sources[0])]
    for ranks in case.allowed_ranks():
        assert case.batches(ranks, case.size) == whole
        order = dataclasses.replace(case.order, world_size=ranks)
        shares = [len(flat(case.rank_batches(rank, ranks, case.size))) for rank in range(ranks)]
        assert shares == [order.share(rank, 0, case.size) for rank in range(ranks)]
        assert max(shares) - min(shares) <= 1


@each_seed(15)
def test_no_stream_strays_from_its_shares(seed):
    case = Case.drawn(seed, sources=2 + seed % 5, epoch_size=600)
    sources, streams = case.order.sources, case.order.num_streams
    total = sum(source.weight for source in sources)
    shards = [id >> 32 for _, id in flat(case.rank_batches(seed % streams, streams))]
    for source in sources:
        counts = itertools.accumulate(shard in source.shards for shard in shards)
        errors = (abs(count - n * source.weight / total) for n, count in enumerate(counts, 1))
        assert max(errors, default=0) < len(sources)


@each_seed(12)
def test_small_sources_end_each_epoch_in_all_streams_at_once(seed):
    case = Case.drawn(3 * seed, sources=2 + seed % 3, epoch_size=10**6, num_epochs=1)
    rng, size, course, position = random.Random(seed), case.order.batch_size, None, 0
    seen = Counter()
    for _ in range(4):
        sources = tuple(s._replace(weight=rng.uniform(1, 5)) for s in case.order.sources)
        now = case.changed(sources=sources, epoch_size=position + size * rng.randint(1, 5))
        course = course.followed_by(now.course, position)[0] if course else now.course
        for batch in now.batches(1, position, course):
            seen.update(id for _, id in batch)
            times = [[seen[id] for id in case.ids(source)] for source in sources]
            assert all(max(each) - min(each) <= 1 for each in times)
        position = now.size


def test_a_batch_has_the_shares_even_with_one_row_a_stream():
    sources = WeightedSource("a", 3, range(1), False), WeightedSource("b", 1, range(1, 2), False)
    case = Case.drawn(0, num_streams=16, batch_size=16, epoch_size=160).changed(sources=sources)
    batches = Case(case.order, [100, 50]).batches()
    assert {sum(id >> 32 for _, id in batch) for batch in batches} == {4}


@each_seed(20)
def test_new_weights_leave_each_source_where_it_was(seed):
    rng, anew = random.Random(seed), seed % 2 == 1
    case = Case.drawn(seed, sources=3, restarts_ranks_each_epoch=anew)
    records, course, position = [], None, 0
    for turn in range(5):
        sources = [s._replace(weight=rng.choice([1.0, 4.0])) for s in case.order.sources]
        sources = sources[: turn + 1] if turn < 3 else rng.sample(sources, 2)
        now = case.changed(sources=tuple(sources), epoch_size=rng.randint(300, 500))
        if course:
            saved = Course.decode(json.loads(json.dumps(course.encode())))
            course, position = saved.followed_by(now.course, position)
        course = course or now.course
        now = now.changed(num_epochs=position // now.size + 1)
        batches = now.batches(rng.choice(now.allowed_ranks()), position, course)
        taken = flat(batches[: rng.randint(1, 2 * len(batches))])
        assert {id >> 32 for _, id in taken} <= set(flat(source.shards for source in sources))
        records, position = records + taken, position + len(taken)
    case.assert_each_once_in_its_own_epoch(records)


def test_a_late_start_on_a_trillion_records_reads_one_window():
    source = WeightedSource("", 1, range(1000), False)
    order = Order(True, "streams", 4096, 0, 700, 1024, 16384, 16, None, False, num_streams=4096)
    case = Case(dataclasses.replace(order, sources=(source,)), [10**9] * 1000)
    draw = next(schedule_streams(Plan(case.order, 1000, case.counts, 9 * 10**11), case.course))
    assert sum(read.size for read in draw.reads) <= 4 * 3 * 256  # A few windows a stream.


def test_the_order_stays_as_stored_states_expect():
    batches = [Case.drawn(seed, sources=1 + seed % 3).batches() for seed in range(6)]
    assert zlib.crc32(json.dumps(batches).encode()) == 2399862525
