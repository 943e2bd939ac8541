"""What a run of streams must remember beside its position: the streams, and the weights so far."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from inception_input.errors import ConfigError

LARGE_STRETCH = 100  # A source is large if it has so many records for each stream.


class Phase(NamedTuple):
    """A part of a run in which the weights and the length of an epoch stay the same."""

    start: int
    stop: int  # 0 in the last phase.
    period: int  # The length of an epoch if each starts with a new batch, and otherwise 0.
    is_large: int  # 1 if every source has so many records that its epochs may blur by a few.
    weights: tuple[float, ...]  # Of the sources that the run had by then.


class Course(NamedTuple):
    num_streams: int
    # In the order in which they joined, each with a line that identifies its records.
    sources: tuple[tuple[str, str], ...]
    phases: tuple[Phase, ...]

    def encode(self) -> dict[str, Any]:
        return {
            "num_streams": self.num_streams,
            "sources": [list(source) for source in self.sources],
            "phases": [[*phase[:4], *phase.weights] for phase in self.phases],
        }

    @classmethod
    def decode(cls, state: Mapping[str, Any]) -> "Course":
        """Raises KeyError, TypeError or ValueError if the state is malformed."""
        sources = tuple((str(name), str(identity)) for name, identity in state["sources"])
        phases = tuple(
            Phase(a, b, c, d, tuple(map(float, rest))) for a, b, c, d, *rest in state["phases"]
        )
        numbers = [state["num_streams"] - 1, *(n for phase in phases for n in phase[:4])]
        if (
            not all(type(number) is int and 0 <= number < 2**62 for number in numbers)
            or not all(min(p.weights) >= 0 < sum(p.weights) < float("inf") for p in phases)
            or max(len(phase.weights) for phase in phases) != len(sources)
        ):
            raise ValueError(phases)
        return cls(state["num_streams"], sources, phases)

    def followed_by(self, fresh: "Course", position: int) -> tuple["Course", int]:
        """The course and the position with which a run goes on under the settings of `fresh`.

        A source that has been left out stays, with the weight 0, so that it can come back.
        """
        before, now, last = dict(self.sources), dict(fresh.sources), self.phases[-1]
        if ("" in before) != ("" in now):
            raise ConfigError(
                "cannot resume: only one of the state and the settings has a mixture. Set it back, "
                "or start without the state. A mixture of one source can be added to later."
            )
        for name in sorted(before.keys() & now.keys()):
            if before[name] != now[name]:
                raise ConfigError(
                    f"cannot resume: {f'the source {name}' if name else 'the data'} has "
                    f"{now[name]}, but had {before[name]} when the state was saved. Restore the "
                    "shards and any filters, or start without the state."
                )
        sources, period = before | now, fresh.phases[0].period
        by_name = dict(zip(now, fresh.phases[0].weights, strict=True))
        weights = tuple(by_name.get(name, 0.0) for name in sources)
        if (weights, period) == (last.weights, last.period):
            return self, position
        if bool(period) != bool(last.period) or 0 < last.period < self.num_streams:
            raise ConfigError(
                "cannot resume with other weights or epochs: the state is of another kind of "
                "loader, or its epochs had fewer records than num_streams. Start without it."
            )
        epoch, done = divmod(position, last.period) if period else (0, position)
        start = epoch * period + min(done, period or done)
        phases = (
            *self.phases[:-1],
            last._replace(stop=position),
            fresh.phases[0]._replace(start=start, weights=weights),
        )
        return Course(self.num_streams, tuple(sources.items()), phases), start

    def at(self, position: int) -> "Course":
        """Before the latest change, a run goes as if today's weights had always held."""
        last = self.phases[-1]
        return self if position >= last.start else self._replace(phases=(last._replace(start=0),))
