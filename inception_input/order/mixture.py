"""How positions are dealt out to streams, and a stream's places to the sources of a mixture."""

import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple


class Deal(NamedTuple):
    """Positions go to the streams in rounds, of which each stream gets one equal piece.

    With a period, dealing starts anew after so many positions, and a short last round is spread
    evenly. Any equal groups of neighbouring streams then differ by at most one position.
    """

    streams: int
    round: int
    period: int = 0

    def below(self, stream: int, position: int) -> int:
        """How many of the positions before this one go to the streams before this one."""
        periods, position = divmod(position, self.period) if self.period else (0, position)
        rest = position % self.round
        size = min(self.round, self.period - position + rest) if self.period else self.round
        whole, done, last = (
            -(-stream * count // self.streams) for count in (self.period, position - rest, size)
        )
        return periods * whole + done + min(rest, last)

    def share(self, stream: int, position: int) -> int:
        """How many of the positions before this one go to the stream."""
        return self.below(stream + 1, position) - self.below(stream, position)


class Blend:
    """Which source fills each place of one stream. It needs no random numbers.

    The first source takes its share of the places at even steps, the second does so among those
    that are left, and so on. Each rounds by less than one place. Where the streams round at
    different points, a global batch has the right shares even if a stream has one row in it.

    Args:
        weights: Of the sources.
        stream: Which of the `streams` this is. With one stream, it rounds down.
        dealt: How many records each source has given before, so that the rounding goes on in turn.
    """

    def __init__(
        self, weights: Sequence[float], stream: int = 0, streams: int = 1, dealt: Sequence[int] = ()
    ) -> None:
        exact = [Fraction(str(weight)) for weight in weights]
        self._steps = []  # For each source: its share of what is left, and where it rounds.
        for source, weight in enumerate(exact):
            share = weight and weight / sum(exact[source:])
            phase = (
                sum(dealt[source : source + 1]) + (stream if source % 2 else ~stream)
            ) % streams
            self._steps.append((*share.as_integer_ratio(), share.denominator * phase // streams))

    def counts(self, places: int) -> list[int]:
        """How many of the first places each source fills."""
        counts = []
        for step, whole, phase in self._steps:
            counts.append((places * step + phase) // whole)
            places -= counts[-1]
        return counts

    def sources(self, start: int) -> Iterator[int]:
        """The source of each place from `start` on."""
        reached = itertools.accumulate(self.counts(start), int.__sub__, initial=start)
        rests = [
            (n * s + phase) % w for n, (s, w, phase) in zip(reached, self._steps, strict=False)
        ]
        while True:
            for source, (step, whole, _) in enumerate(self._steps):
                is_its_turn, rests[source] = divmod(rests[source] + step, whole)
                if is_its_turn:
                    yield source
                    break
