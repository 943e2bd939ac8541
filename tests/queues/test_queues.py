import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inception_input import ConfigError, PipelineError, queues
from inception_input.queues import (
    END_OF_EPOCH,
    CancelledError,
    Coordinator,
    FIFOQueue,
    OutOfRangeError,
    QueueRunner,
    RandomShuffleQueue,
    string_input_producer,
)
from inception_input.queues.prefetch import NotReady, Prefetcher
from tests.support import wait_until


@pytest.mark.parametrize("seed", range(8))
def test_closing_and_draining_agree_with_tensorflow(tf, seed):
    """Random calls that cannot block, on our queue and on TensorFlow's."""
    rng = random.Random(seed)
    ours, theirs = (
        RandomShuffleQueue(50, 3),
        tf.queue.RandomShuffleQueue(50, 3, [tf.int32], shapes=[[]]),
    )

    def outcome(queue, name, argument):
        try:
            result = getattr(queue, name)(*argument)
        except (OutOfRangeError, CancelledError, tf.errors.OpError) as error:
            return type(error).__name__
        return len(result) if name.startswith("dequeue_") else None

    for step in range(30):
        count = rng.randint(1, 4)
        calls = [("enqueue", [step]), ("enqueue_many", [np.full(count, step, np.int32)])]
        if step > 15:
            calls.append(("close", []))
        if ours.is_closed() or ours.size() >= 3 + count:
            calls += [("dequeue", []), ("dequeue_many", [count]), ("dequeue_up_to", [count])]
        call = rng.choice(calls if ours.size() < 40 else calls[2:])
        assert outcome(ours, *call) == outcome(theirs, *call), call
        assert ours.size() == int(theirs.size())


def test_a_dequeue_may_exceed_the_capacity():
    queue = FIFOQueue(2)
    with ThreadPoolExecutor() as pool:
        pool.submit(queue.enqueue_many, range(7))
        assert queue.dequeue_many(7, timeout_s=10) == list(range(7))


def test_a_plain_close_waits_for_a_blocked_enqueue_and_a_cancelling_one_fails_it():
    for cancel in (False, True):
        queue = FIFOQueue(1)
        with ThreadPoolExecutor() as pool:
            blocked = pool.submit(queue.enqueue_many, "ab")
            wait_until(queue.size)
            closing = pool.submit(queue.close, cancel)
            if cancel:
                assert isinstance(blocked.exception(10), CancelledError)
            else:
                time.sleep(0.05)
                assert not closing.done()
            assert list(queue) == (["a"] if cancel else ["a", "b"])


def test_the_floor_holds_while_open_and_a_timeout_loses_nothing():
    queue = RandomShuffleQueue(10, 3)
    queue.enqueue_many(range(5))
    with pytest.raises(TimeoutError):
        queue.dequeue_many(3, timeout_s=0.01)
    queue.close()
    assert sorted(queue) == list(range(5))


def test_the_draw_ignores_read_ahead_and_never_crosses_an_epoch():
    items = [*range(50), END_OF_EPOCH, *range(50, 100), END_OF_EPOCH]
    orders = []
    for capacity in (6, 500):
        queue = RandomShuffleQueue(capacity, 5, seed=1)
        with Coordinator() as coordinator:
            QueueRunner(queue, items).create_threads(coordinator)
            orders.append(list(queue))
    assert orders[0] == orders[1] != list(range(100))
    assert sorted(orders[0][:50]) == list(range(50))
    assert all(item <= place + 5 for place, item in enumerate(orders[0]))


def test_a_runner_keeps_order_and_its_last_thread_closes_the_queue():
    def slow_square(n):
        time.sleep(0.003 * (n % 3))
        return n * n

    queue, coordinator = FIFOQueue(2), Coordinator()
    threads = QueueRunner(queue, range(40), slow_square, num_threads=5).create_threads(coordinator)
    assert list(queue) == [n * n for n in range(40)]
    coordinator.join(threads)
    assert not coordinator.should_stop()


def test_only_the_first_stop_request_records_an_error():
    coordinator = Coordinator()
    coordinator.request_stop(KeyError("first"))
    coordinator.request_stop(ValueError("second"))
    with pytest.raises(KeyError):
        coordinator.join()
    coordinator.clear_stop()
    with coordinator.stop_on_exception():
        raise OutOfRangeError
    coordinator.request_stop(ValueError("late"))
    coordinator.join()
    assert coordinator.should_stop()


def test_join_names_threads_that_outlast_the_grace():
    release = threading.Event()
    thread = threading.Thread(target=release.wait, name="stubborn")
    thread.start()
    coordinator = Coordinator()
    coordinator.request_stop()
    coordinator.join([thread], 0.01, ignore_live_threads=True)
    with pytest.raises(RuntimeError, match="stubborn"):
        coordinator.join([thread], 0.01)
    release.set()


def test_a_finalizer_may_close_from_a_thread_that_holds_the_queues_lock():
    coordinator = Coordinator()

    class Collecting(FIFOQueue):
        def _draw(self, count):
            coordinator.close()

    first, second = Collecting(1), FIFOQueue(1)
    QueueRunner(first, range(9)).create_threads(coordinator)
    threads = QueueRunner(second, first).create_threads(coordinator)
    threads[0].join(10)
    assert not threads[0].is_alive()


def test_string_input_producer():
    names = list("abcdefgh")
    order = list(string_input_producer(names, num_epochs=3, seed=1))
    epochs = [order[:8], order[8:16], order[16:]]
    assert all(sorted(epoch) == names for epoch in epochs)
    assert epochs[0] != epochs[1]
    assert order == string_input_producer(names, seed=1).dequeue_many(24)
    assert list(string_input_producer(names, shuffle=False, num_epochs=2)) == names * 2
    for arguments in ({"names": []}, {"names": names, "num_epochs": 0}):
        with pytest.raises(ConfigError):
            string_input_producer(**arguments)


@pytest.mark.parametrize("kind", [OutOfRangeError, StopIteration, TimeoutError, CancelledError])
@pytest.mark.parametrize("way", ["batch", "shuffle_batch", "runner", "prefetcher"])
def test_no_error_of_a_function_passes_for_the_end_or_for_a_wait(kind, way):
    error = kind("mine")

    def fail(number):
        if number == 5:
            raise error
        return number

    with pytest.raises((kind, PipelineError)) as caught:
        if way == "runner":
            QueueRunner(FIFOQueue(20), range(20), fail).create_threads(stopper := Coordinator())
            stopper.join()
        elif way == "prefetcher":
            results = Prefetcher(range(20), fail, 2)
            for _ in range(1000):
                with contextlib.suppress(NotReady, StopIteration):
                    results.get(0.01)
        else:
            list(getattr(queues, way)(range(20), 2, function=fail, num_threads=2))
    disguised = kind in (OutOfRangeError, StopIteration)
    assert (caught.value.__cause__ if disguised else caught.value) is error
