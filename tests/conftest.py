import gc
import os
import sys
import threading
import traceback
from pathlib import Path

import pytest

from inception_input._native import LIBJPEG_VERSION
from tests.support import wait_until


def pytest_runtest_setup(item):
    if item.get_closest_marker("libjpeg") and not LIBJPEG_VERSION:
        pytest.skip("needs a build with libjpeg-turbo")


def our_threads():
    """The names of the other threads that are running any of the package's code."""
    stacks = sys._current_frames()
    return [
        thread.name
        for thread in threading.enumerate()
        if thread is not threading.current_thread()
        and thread.ident in stacks
        and any(
            frame.f_globals.get("__name__", "").startswith("inception_input.")
            for frame, _ in traceback.walk_stack(stacks[thread.ident])
        )
    ]


@pytest.fixture(autouse=True)
def _private_cache_and_no_thread_left(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    yield
    if our_threads():
        gc.collect()
        wait_until(lambda: not our_threads(), 5)


@pytest.fixture(scope="session")
def real_data():
    """Real photos, annotations and other tools' shards, which cannot be kept in this repository."""
    if not (folder := os.environ.get("INCEPTION_INPUT_TEST_DATA")):
        pytest.skip("INCEPTION_INPUT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow
