"""Times rivals in turns, so that a machine whose speed drifts still gives fair ratios.

Each rival has a process of its own, and is frozen while another runs.
"""

import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# Yields the number of items each time that it has finished some, without end.
Rival = Callable[[], Iterable[int]]

_TURN_S = 1.5
_FEWEST_ITEMS = 256  # A slow loader's workers finish in bursts, so its turn must hold several.
_WARM_UP_S = 2.0
_PATIENCE_S = 180.0


@dataclass
class Result:
    speeds: list[float] = field(default_factory=list)  # Items a second, in each round.
    cpu_ms: list[float] = field(default_factory=list)  # For one item, in the rival's own process.
    child_cpu_ms: list[float] = field(default_factory=list)  # In the processes that it started.

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds)

    def times(self, other: "Result") -> float:
        """The median over the rounds of the ratio within a round."""
        return statistics.median(a / b for a, b in zip(self.speeds, other.speeds, strict=True))


def _serve(rival: Rival, counter: Any, log: str) -> None:
    os.setsid()
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    for count in rival():
        counter.value += count


class _Process:
    def __init__(self, name: str, rival: Rival, log: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._name, self._log = name, log
        self._counter = context.RawValue("q", 0)
        self._process = context.Process(target=_serve, args=(rival, self._counter, str(log)))
        self._process.start()

    def warm_up(self) -> None:
        self._await_progress()
        time.sleep(_WARM_UP_S)
        self.send(signal.SIGSTOP)

    def take_turn(self, result: Result) -> None:
        """Measures from one finished piece of work to another."""
        self.send(signal.SIGCONT)
        first, started = self._await_progress()
        own, children = self._cpu_seconds()
        time.sleep(_TURN_S)
        last, ended = self._await_progress()
        while last - first < _FEWEST_ITEMS:
            last, ended = self._await_progress()
        self.send(signal.SIGSTOP)
        own_after, children_after = self._cpu_seconds()
        result.speeds.append((last - first) / (ended - started))
        result.cpu_ms.append(1000 * (own_after - own) / (last - first))
        result.child_cpu_ms.append(1000 * (children_after - children) / (last - first))

    def send(self, number: int) -> None:
        for process in self._family():
            try:
                os.kill(process, number)
            except ProcessLookupError:
                continue

    def _await_progress(self) -> tuple[int, float]:
        before, since = self._counter.value, time.perf_counter()
        while (count := self._counter.value) == before:
            if not self._process.is_alive() or time.perf_counter() - since > _PATIENCE_S:
                sys.exit(
                    f"{self._log.read_text()[-3000:]}\n{self._name} stopped; its last "
                    "words are above"
                )
            time.sleep(0.002)
        return count, time.perf_counter()

    def _family(self) -> dict[int, float]:
        """The CPU seconds of this process and of all below it."""
        parents, seconds = {}, {}
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                fields = path.read_text().rpartition(")")[2].split()
            except OSError:
                continue
            parents[int(path.parent.name)] = int(fields[1])
            seconds[int(path.parent.name)] = (int(fields[11]) + int(fields[12])) / os.sysconf(
                "SC_CLK_TCK"
            )
        family = [self._process.pid or 0]
        for member in family:
            family += [process for process, parent in parents.items() if parent == member]
        return {process: seconds[process] for process in family if process in seconds}

    def _cpu_seconds(self) -> tuple[float, float]:
        own, *others = self._family().values()
        return own, sum(others)


def take_turns(rivals: dict[str, Rival], rounds: int) -> dict[str, Result]:
    results = {name: Result() for name in rivals}
    processes: dict[str, _Process] = {}
    with tempfile.TemporaryDirectory() as logs:
        try:
            for number, (name, rival) in enumerate(rivals.items()):
                processes[name] = _Process(name, rival, Path(logs, str(number)))
                processes[name].warm_up()
            for _ in range(rounds):
                for name, process in processes.items():
                    process.take_turn(results[name])
        finally:
            for process in processes.values():
                process.send(signal.SIGKILL)
    return results


def compare(rivals: dict[str, Rival], rounds: int, unit: str = "images") -> dict[str, Result]:
    """Prints each rival's speed, and its paired ratio to the last."""
    results = take_turns(rivals, rounds)
    *_, baseline = results
    for name, result in results.items():
        print(
            f"{name:34}{result.speed:11,.0f} {unit}/s {result.times(results[baseline]):6.2f} "
            f"x {baseline}"
            f"  ({statistics.median(result.cpu_ms):.3f} CPU ms each)"
        )
    return results
