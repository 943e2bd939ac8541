import itertools
from collections import Counter

import numpy as np
import pytest

from inception_input import DataError
from inception_input.queues import batch, batch_join, shuffle_batch, shuffle_batch_join
from inception_input.sources import read_csv
from tests.conftest import our_threads

ALL_FOUR = {
    "batch": lambda sources, size, **options: batch(
        itertools.chain(*sources) if sources[1:] else sources[0], size, **options
    ),
    "shuffle_batch": lambda sources, size, **options: shuffle_batch(
        itertools.chain(*sources), size, min_after_dequeue=4, **options
    ),
    "batch_join": batch_join,
    "shuffle_batch_join": lambda *arguments, **options: shuffle_batch_join(
        *arguments, min_after_dequeue=4, **options
    ),
}
each_function = pytest.mark.parametrize("function", ALL_FOUR.values(), ids=ALL_FOUR)


@each_function
@pytest.mark.parametrize("readers", [1, 2])
def test_csv_pairs_stay_together_for_three_epochs(tmp_path, function, readers):
    pairs = [
        (f"{word}{n}", f"{letter}{n}")
        for word, letter in [("Alpha", "A"), ("Bee", "B"), ("Sea", "C")]
        for n in (1, 2, 3)
    ]
    files = [tmp_path / f"{letter}.csv" for letter in "ABC"]
    for number, file in enumerate(files):
        file.write_text("".join(f"{a},{b}\n" for a, b in pairs[3 * number : 3 * number + 3]))
    rows = read_csv(files, [["null"], ["null"]], shuffle=True, num_epochs=3, num_readers=readers)
    batches = list(function([rows] * readers, 5, allow_smaller_final_batch=True))
    assert [len(examples) for examples, _ in batches] == [5, 5, 5, 5, 5, 2]
    assert Counter(
        pair for columns in batches for pair in zip(*columns, strict=True)
    ) == dict.fromkeys(pairs, 3)


@each_function
def test_threads_change_no_batch_and_the_remainder_is_dropped(function):
    def run(threads):
        sources = [range(20), range(100, 107)]
        examples = function(
            sources,
            4,
            function=lambda n: {"x": np.full(2, n), "y": (n, str(n))},
            num_threads=threads,
        )
        return [(b["x"].tolist(), b["y"][0].tolist(), b["y"][1].tolist()) for b in examples]

    assert run(1) == run(4)
    assert len(run(1)) == 6
    assert all(x == [[n, n] for n in y] and text == list(map(str, y)) for x, y, text in run(2))


def test_joins_take_their_sources_in_turn():
    assert next(batch_join([[1, 2, 3], [10], [20, 30]], 6)).tolist() == [1, 10, 20, 2, 30, 3]


@each_function
@pytest.mark.parametrize("where", ["source", "function"])
def test_a_workers_error_reaches_the_consumer(function, where):
    def failing():
        yield from range(6)
        raise ZeroDivisionError

    options = {"function": lambda n: 1 // (n - 6), "num_threads": 3} if where == "function" else {}
    with pytest.raises(ZeroDivisionError):
        list(function([failing() if where == "source" else range(9), range(3)], 4, **options))


def test_threads_start_on_first_use_and_end_when_dropped():
    batches = batch_join([itertools.count(), itertools.count()], 2)
    assert not our_threads()
    next(batches)
    assert our_threads()
    del batches
    assert not our_threads()


def test_a_generator_may_reuse_its_buffer():
    def reusing():
        buffer = np.zeros(1)
        for buffer[0] in range(8):
            yield buffer, 0

    assert next(batch(reusing(), 8))[0].ravel().tolist() == list(range(8))


def test_examples_that_do_not_stack_are_named():
    with pytest.raises(DataError, match=r"example\['x'\].*\(2,\), \(3,\)"):
        next(batch([{"x": np.zeros(2)}, {"x": np.zeros(3)}], 2))
    with pytest.raises(DataError, match="the same parts"):
        next(batch([(1, 2), (1,)], 2))
