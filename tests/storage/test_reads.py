"""Reads are retried and watched, whatever they are for."""

import pytest

from inception_input.storage.reads import Watcher
from inception_input.storage.stalls import RetryPolicy, StallClock
from tests.support import wait_until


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
