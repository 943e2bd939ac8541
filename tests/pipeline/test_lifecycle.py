import itertools
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import inception_input as ii
from inception_input.engine.batch import RecyclingAllocator
from inception_input.engine.memory import Budget
from inception_input.engine.processor import Processor
from tests.conftest import our_threads
from tests.support import (
    ROOT,
    assert_same_batches,
    config_for,
    open_files,
    python,
    run,
    wait_until,
    write_shards,
)

STAGES = {"reader": (Budget, "load"), "preprocessing": (Processor, "process")}
START = (
    "import os, sys; from tests.support import *; p = ii.Pipeline(config_for(sys.argv[1], "
    "num_epochs=None, image_size=299))\n"
)


@pytest.fixture
def endless(tmp_path):
    write_shards(tmp_path, [20, 20, 20])
    return lambda **settings: ii.Pipeline(config_for(tmp_path, **{"num_epochs": None} | settings))


def hinder(monkeypatch, stage, action):
    owner, name = STAGES[stage]
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: (action(), original(*arguments))[1])


@pytest.mark.parametrize("way", ["close", "break", "exception", "drop"])
def test_every_way_out_leaves_no_thread_or_descriptor(endless, way):
    descriptors = len(os.listdir("/dev/fd"))
    pipeline = endless()
    assert not our_threads()
    next(pipeline)
    time.sleep(0.05)  # The queues fill up.
    assert our_threads()
    if way == "close":
        pipeline.close()
        pipeline.close()
        with pytest.raises(ii.PipelineError, match="closed"):
            next(pipeline)
    elif way == "drop":
        del pipeline
    elif way == "break":
        for _ in pipeline:
            break
    else:
        with pytest.raises(ZeroDivisionError):
            for _ in pipeline:
                raise ZeroDivisionError
    assert not our_threads()
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_a_new_loop_goes_on_where_the_last_one_broke_off(endless, tmp_path):
    pipeline = endless(num_epochs=2)
    assert_same_batches(
        [b for _ in range(5) for b in itertools.islice(pipeline, 7)], run(tmp_path, num_epochs=2)
    )


@pytest.mark.parametrize("stage", STAGES)
def test_a_threads_error_comes_out_as_itself_every_time(endless, monkeypatch, stage):
    error, calls = MemoryError("mine"), itertools.count()

    def fail_later():
        if next(calls) >= 5:
            raise error

    hinder(monkeypatch, stage, fail_later)
    pipeline = endless()
    for _ in range(2):
        with pytest.raises(MemoryError) as caught:
            for batch in pipeline:
                assert batch.mask.all()
        assert caught.value is error


@pytest.mark.parametrize("stage", STAGES)
def test_a_stalled_stage_is_named(endless, monkeypatch, caplog, stage):
    hinder(monkeypatch, stage, lambda: time.sleep(0.8))
    with pytest.raises(ii.PipelineError, match=f"the {stage} stage is stalled.*stall_timeout_s"):
        next(endless(stall_warning_s=0.1, stall_timeout_s=0.4))
    assert f"the {stage} stage is stalled" in caplog.text


def test_close_from_another_thread_wakes_the_consumer(endless, monkeypatch):
    hinder(monkeypatch, "reader", lambda: time.sleep(0.5))
    pipeline = endless()
    threading.Timer(0.1, pipeline.close).start()
    with pytest.raises(ii.PipelineError, match="closed"):
        next(pipeline)


@pytest.mark.parametrize(
    ("slow", "bottleneck", "setting"),
    [
        ("reader", "storage", "num_readers"),
        ("preprocessing", "preprocessing", "num_preprocess_threads"),
        (None, "consumer", "num_preprocess_threads"),
    ],
)
def test_stats_name_the_slowed_stage(endless, monkeypatch, slow, bottleneck, setting):
    if slow:
        hinder(monkeypatch, slow, lambda: time.sleep(0.05))
    with endless() as pipeline:
        assert pipeline.stats().bottleneck is None
        for _ in itertools.islice(pipeline, 25):
            time.sleep(0 if slow else 0.04)
    stats = pipeline.stats()
    assert (stats.bottleneck, stats.batches, stats.examples) == (bottleneck, 25, 100)
    assert bottleneck in str(stats).splitlines()[-1]
    assert setting in str(stats).splitlines()[-1]
    stages = {stage.name: stage for stage in stats.stages}
    slowed = stages[{"reader": "readers", None: "consumer"}.get(slow, slow)]
    assert slowed.busy == max(stage.busy for stage in stats.stages) > 0.5
    assert (stages["consumer"].starved > 0.5) == bool(slow)


def test_memory_is_reused_but_never_while_anything_refers_to_it(endless):
    with endless() as pipeline:
        view = next(pipeline).images[1:, ::2]
        capsule = np.from_dlpack(next(pipeline).images)
        copies = view.copy(), capsule.copy()
        addresses = {batch.images.ctypes.data for batch in itertools.islice(pipeline, 300)}
    np.testing.assert_array_equal(view, copies[0])
    np.testing.assert_array_equal(capsule, copies[1])
    assert len(addresses) < 100
    assert not any(address % 64 for address in addresses)


def test_the_interpreter_exits_with_a_pipeline_running(endless, tmp_path):
    printed = python(START + "batches = iter(p); next(batches); print('bye')", tmp_path, timeout=30)
    assert printed == "bye\n"


def test_ctrl_c_ends_the_process(endless, tmp_path):
    code = START + "for _ in p: print(flush=True)"
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path],
        stdout=-1,
        stderr=-1,
        cwd=ROOT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=30)[1].endswith(b"KeyboardInterrupt\n")
        finally:
            process.kill()


def test_dropping_a_batch_runs_no_python_that_could_swallow_a_ctrl_c():
    allocate, calls = RecyclingAllocator(), []
    array = allocate((9,), "f")
    address = array.ctypes.data
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame))
    del array
    sys.setprofile(None)
    assert not calls
    assert allocate((9,), "f").ctypes.data == address


def test_use_after_a_fork_is_a_clear_error_and_the_parent_goes_on(endless, tmp_path):
    code = (
        START
        + "next(p)\nif os.fork() == 0: next(p)\nos.wait(); print(len([next(p) for _ in range(20)]))"
    )
    text = python(code, tmp_path, timeout=30)
    assert "PipelineError: this Pipeline was made before a fork" in text
    assert text.endswith("20\n")


def test_a_further_loop_over_a_finished_training_run_is_refused(tmp_path):
    write_shards(tmp_path, [5])
    pipeline = ii.Pipeline(config_for(tmp_path))
    assert sum(1 for _ in pipeline) == 2
    with pytest.raises(ii.PipelineError, match="Raise num_epochs"):
        iter(pipeline)


def test_each_loop_after_an_evaluations_end_gives_the_data_again(tmp_path):
    write_shards(tmp_path, [5], "validation")
    pipeline = ii.Pipeline(config_for(tmp_path), training=False)
    assert [[int(batch.mask.sum()) for batch in pipeline] for _ in range(3)] == [[4, 1]] * 3


def test_set_state_goes_back_to_what_get_state_gave(tmp_path):
    write_shards(tmp_path, [13])
    pipeline = ii.Pipeline(config_for(tmp_path))
    first = next(pipeline)
    state = pipeline.get_state()
    assert state == first.state
    rest = [batch.ids.tolist() for batch in pipeline]
    pipeline.set_state(state)
    assert [batch.ids.tolist() for batch in pipeline] == rest


def test_a_batchs_dict_holds_its_numeric_arrays(tmp_path):
    write_shards(tmp_path, [4])
    batch = next(ii.Pipeline(config_for(tmp_path, features=["filename", "image/class/label"])))
    assert set(batch.as_dict()) == {"images", "labels", "ids", "mask", "image/class/label"}


def test_training_without_a_rank_is_refused_under_torchrun(tmp_path, monkeypatch):
    write_shards(tmp_path, [5])
    monkeypatch.setenv("WORLD_SIZE", "2")
    next(ii.Pipeline(config_for(tmp_path, world_size=1)))
    next(ii.Pipeline(config_for(tmp_path), subset="train", training=False))
    with pytest.raises(ii.ConfigError, match="train on the same records"):
        next(ii.Pipeline(config_for(tmp_path)))


def test_a_global_shuffle_keeps_its_shards_open_until_it_stops(tmp_path):
    paths = {str(path) for path in write_shards(tmp_path, [8] * 5)}

    def open_shards():
        return paths & set(open_files())

    with ii.Pipeline(config_for(tmp_path, shuffle="global", num_epochs=None)) as pipeline:
        for _ in range(10):
            next(pipeline)
        assert open_shards() == paths
    wait_until(lambda: not open_shards())
