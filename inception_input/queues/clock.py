"""Where a thread's time goes."""

import time
from typing import Literal

Activity = Literal["busy", "starved", "blocked"]


class Clock:
    """One thread switches it, and any may read it."""

    def __init__(self) -> None:
        self._totals: dict[Activity, float] = {"busy": 0.0, "starved": 0.0, "blocked": 0.0}
        self._current: tuple[Activity | None, float] = (None, 0.0)
        self.subject: object = None  # What the thread is busy with.

    def switch(self, activity: Activity | None, subject: object = None) -> None:
        now = time.perf_counter()
        previous, since = self._current
        self._current = (activity, now)
        self.subject = subject
        if previous:
            self._totals[previous] += now - since

    def seconds(self, activity: Activity) -> float:
        current, since = self._current
        return self._totals[activity] + (time.perf_counter() - since if current == activity else 0)
