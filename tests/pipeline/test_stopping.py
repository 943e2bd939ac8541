"""Stopping is safe at any moment and from anywhere, and loses no batch."""

import contextlib
import gc
import itertools
import os
import signal
import sys
import threading

import pytest

import inception_input as ii
from inception_input.discovery import tree
from inception_input.engine.processor import Processor
from tests.conftest import our_threads
from tests.support import assert_same_batches, config_for, python, run, wait_until, write_shards


@pytest.fixture
def shards(tmp_path):
    return write_shards(tmp_path, [9, 11])[0].parent


@contextlib.contextmanager
def at_line(number, action):
    """Calls `action` just before this thread runs its so-manieth line of the package."""
    lines, reached = itertools.count(), []

    def trace(frame, event, _):
        if "inception_input" not in frame.f_code.co_filename:
            return None
        if event == "line" and next(lines) == number:
            reached.append(True)
            action()
        return trace

    gc.disable()  # Python swallows an exception in a finalizer.
    sys.settrace(trace)
    try:
        yield reached
    finally:
        sys.settrace(None)
        gc.enable()


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("taken", "stride"), [(0, 23), (2, 1)])
def test_ctrl_c_at_any_line_loses_no_batch(shards, taken, stride):
    expected = run(shards)
    for number in itertools.count(0, stride):
        pipeline = ii.Pipeline(config_for(shards))
        batches = [next(pipeline) for _ in range(taken)]
        with at_line(number, interrupt) as reached, contextlib.suppress(KeyboardInterrupt):
            batches.append(next(pipeline))
        assert_same_batches([*batches, *pipeline], expected)
        assert pipeline.stats().batches == len(expected)
        if not reached:
            break
    assert number > 20


@pytest.mark.parametrize(("taken", "stride"), [(0, 23), (2, 1)])
def test_close_at_any_line_of_the_consumer_ends_all_threads(shards, taken, stride):
    for number in itertools.count(0, stride):
        pipeline = ii.Pipeline(config_for(shards, num_epochs=None))
        for _ in range(taken):
            next(pipeline)
        with at_line(number, pipeline.close) as reached, contextlib.suppress(ii.PipelineError):
            next(pipeline)
        if not reached:
            break
        with pytest.raises(ii.PipelineError, match="closed"):
            next(pipeline)
        assert not our_threads()
    pipeline.close()
    assert number > 20


def test_close_from_a_signal_handler_and_from_a_worker(shards, monkeypatch):
    pipeline = ii.Pipeline(config_for(shards, num_epochs=None))
    previous = signal.signal(signal.SIGUSR1, lambda *_: pipeline.close())
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1]).start()
    with pytest.raises(ii.PipelineError, match="closed"):
        for _ in pipeline:
            pass
    signal.signal(signal.SIGUSR1, previous)
    pipeline, process = ii.Pipeline(config_for(shards)), Processor.process
    monkeypatch.setattr(Processor, "process", lambda *a: (pipeline.close(), process(*a))[1])
    with pytest.raises(ii.PipelineError, match="closed"):
        next(pipeline)


@pytest.mark.parametrize("where", ["consumer", "worker"])
def test_an_abandoned_iterator_does_not_disturb_a_later_loop(shards, monkeypatch, where):
    expected, process = run(shards, num_epochs=20), Processor.process
    pipeline = ii.Pipeline(config_for(shards, num_epochs=20))
    abandoned = [iter(pipeline)]
    batches = [next(abandoned[0])]
    for batch in pipeline:
        batches.append(batch)
        if where == "consumer":
            threads = our_threads()
            abandoned.clear()
            assert len(batches) > 2 or our_threads() == threads
        else:
            monkeypatch.setattr(
                Processor, "process", lambda *a: (abandoned.clear(), process(*a))[1]
            )
    assert not abandoned
    assert_same_batches(batches, expected)


def test_an_iterator_closed_by_another_thread_only_pauses(shards):
    pipeline, batches = ii.Pipeline(config_for(shards, num_epochs=10)), []
    for _ in range(25):
        batches.append(next(loop := iter(pipeline)))
        threading.Thread(target=loop.close).start()
        batches.append(next(pipeline))
    assert_same_batches(batches, run(shards, num_epochs=10))


@contextlib.contextmanager
def hung_file(path):
    """Opening it waits, as on a dead network mount, until the block ends."""
    os.mkfifo(path)
    try:
        yield
    finally:
        descriptor = os.open(path, os.O_RDWR)
        wait_until(lambda: not our_threads())
        os.close(descriptor)


@pytest.mark.parametrize("use", [next, len, lambda pipeline: pipeline.num_records])
@pytest.mark.parametrize("shuffle", ["queue", "global"])
def test_a_hung_read_before_the_first_batch_is_a_stall(tmp_path, caplog, use, shuffle):
    config = config_for(tmp_path, shuffle=shuffle, stall_warning_s=0.1, stall_timeout_s=0.3)
    with hung_file(path := tmp_path / "train-00000-of-00001"):
        with pytest.raises(ii.PipelineError, match=f"stalled on {path}.*stall_timeout_s"):
            use(ii.Pipeline(config))
        assert f"stalled on {path}" in caplog.text


def test_a_hung_listing_is_a_stall_and_close_ends_a_hung_scan(tmp_path, monkeypatch):
    with hung_file(tmp_path / "train-00000-of-00001"):
        pipeline = ii.Pipeline(config_for(tmp_path))
        threading.Timer(0.2, pipeline.close).start()
        with pytest.raises(ii.PipelineError, match="closed"):
            len(pipeline)
    released = threading.Event()
    monkeypatch.setattr(tree, "_list_local", lambda *_: released.wait())
    with pytest.raises(ii.PipelineError, match=f"stalled on {tmp_path}"):
        ii.Pipeline(config_for(tmp_path, stall_timeout_s=0.2))
    released.set()


def test_a_read_that_returns_during_the_exit_does_not_abort(tmp_path):
    code = """
import os, sys, time
from tests.support import *
os.mkfifo(path := sys.argv[1] + "/train-00000-of-00001")
try:
    next(ii.Pipeline(config_for(sys.argv[1], stall_timeout_s=0.2)))
except ii.PipelineError:
    print("gave up")
class Teardown:
    def __del__(self, path=path, open=os.open, flags=os.O_RDWR, sleep=time.sleep):
        open(path, flags), sleep(0.5)
sys.teardown = Teardown()
"""
    assert python(code, tmp_path, timeout=60) == "gave up\n"
