"""Reads are retried and watched, whatever they are for."""

import pytest

from inception_input.storage.reads import Watcher
from inception_input.storage.stalls import RetryPolicy, StallClock
from tests.discovery.support import write_images
from tests.streams.support import Store, remote
from tests.support import labels_of, run, wait_until


@pytest.mark.parametrize("derive", [lambda r: r.uncached(), lambda r: r.served_by(None)])
def test_any_read_that_ends_is_progress(monkeypatch, derive):
    events = []
    monkeypatch.setattr(StallClock, "restart", lambda _: events.append("restart"))
    monkeypatch.setattr(StallClock, "check", lambda *_: events.append("check"))

    def while_another_waits(reads):
        events.clear()
        wait_until(lambda: events[-2:] == ["check", "check"])
        events.clear()
        derive(reads)("quick", bytes)
        wait_until(lambda: "restart" in events)

    Watcher(RetryPolicy()).run(lambda reads: reads("slow", lambda: while_another_waits(reads)))


@pytest.mark.parametrize("failing", ["labels.csv", "classes.txt"])
def test_a_table_or_a_list_is_read_again_after_a_fault(tmp_path, monkeypatch, failing):
    write_images(tmp_path, ["0.jpg", "1.jpg"])
    (tmp_path / "labels.csv").write_text("file,label\n0.jpg,cat\n1.jpg,dog\n")
    (tmp_path / "classes.txt").write_text("dog\ncat\n")
    fetch, faults = Store.cat_file, [OSError("a passing fault")]

    def fail_once(store, path, *arguments, **options):
        if path.endswith(failing) and faults:
            raise faults.pop()
        return fetch(store, path, *arguments, **options)

    monkeypatch.setattr(Store, "cat_file", fail_once)
    assert labels_of(run(remote(tmp_path), labels_file="classes.txt", shuffle="none")) == [1, 0]
    assert not faults
