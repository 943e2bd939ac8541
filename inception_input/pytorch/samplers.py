"""Runs a program's sampler, and keeps track of its epoch."""

import contextlib
import hashlib
import itertools
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data

from inception_input.adapters.pytorch import process_group
from inception_input.errors import ConfigError, brief
from inception_input.order.listed import Listed
from inception_input.pytorch import generators

# A sampler may be endless, so it is run for so many indices at a time, or for four epochs' worth.
_FEWEST_AT_ONCE = 1 << 16


class SetEpoch:
    """Takes the place of a sampler's `set_epoch`, to see whether anybody else has called it."""

    def __init__(self, sampler: Any) -> None:
        self._sampler, self._calls, self._epoch = sampler, 0, 0

    @classmethod
    def install(cls, *samplers: Any) -> "SetEpoch":
        """On the first sampler that has epochs. Loaders that share a sampler share this too."""
        for sampler in samplers:
            if hasattr(type(sampler), "set_epoch") and hasattr(sampler, "__dict__"):
                if not isinstance(sampler.set_epoch, cls):
                    sampler.set_epoch = cls(sampler)
                return sampler.set_epoch
        return cls(None)

    def __call__(self, epoch: int, *more: Any, **named: Any) -> None:
        self._calls, self._epoch = self._calls + 1, epoch
        if self._sampler is not None:
            type(self._sampler).set_epoch(self._sampler, epoch, *more, **named)

    @property
    def epoch(self) -> int:
        return _whole(getattr(self._sampler, "epoch", None), int(self._epoch))

    @property
    def mark(self) -> tuple[int, int]:
        """It stays the same until somebody sets the epoch."""
        return self._calls, self.epoch


class OwnSampler:
    """Stands for the sampler or the batch sampler of a loader that makes its own order."""

    def __init__(self, length: Callable[[], int], sampler: Any = None) -> None:
        self._length, self.sampler, self.epoch = length, sampler, 0

    def __len__(self) -> int:
        return self._length()

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


class Stretch(NamedTuple):
    """Consecutive batches of a pass. Most passes have one stretch."""

    first_step: int
    listed: Listed
    drawn: dict[str, Any]  # What a state keeps of the pass up to this stretch's end.


class Sampling:
    """A loader's `batch_sampler`, which may be PyTorch's own around its `sampler`."""

    def __init__(self, batch_sampler: Any, generator: Any) -> None:
        self.batch_sampler, self.generator = batch_sampler, generator
        self.sampler = getattr(batch_sampler, "sampler", None)

    def attribute(self, name: str, default: Any = None) -> Any:
        return getattr(self.batch_sampler, name, getattr(self.sampler, name, default))

    @property
    def shuffles(self) -> bool:
        """It only chooses between Inception's two recipes."""
        is_sequential = isinstance(self.sampler, data.SequentialSampler)
        return not is_sequential and bool(self.attribute("shuffle", True))

    @property
    def rank(self) -> int:
        return _whole(self.attribute("rank"), (process_group() or (0, 1))[0])

    @property
    def num_replicas(self) -> int:
        """The ranks among which the sampler says that it shares the data."""
        return _whole(self.attribute("num_replicas"), _whole(self.attribute("world_size"), 1))

    def encode(self, drawn: Mapping[str, Any] | None) -> dict[str, Any]:
        own = generators.get_states(self._own_generators())
        return {"rank": self.rank, "generators": own, "drawn": drawn}

    def restore(self, saved: Mapping[str, Any]) -> dict[str, Any] | None:
        """Takes what `encode` gave, perhaps on another rank. Returns `drawn` as it applies here."""
        drawn: dict[str, Any] | None = saved["drawn"]
        is_own = saved["rank"] == self.rank
        # Ranks whose samplers know nothing of each other must not draw alike.
        draws_alike = is_own or self.num_replicas > 1
        if drawn is not None:
            drawn = {
                "steps": int(drawn["steps"]),
                "ends": bool(drawn["ends"]),
                "digest": drawn["digest"] if is_own else None,
                "generators": dict(drawn["generators"]) if draws_alike else {},
            }
            with generators.rewound(self._all_generators(), drawn["generators"]):
                pass  # A damaged state shows now.
        if draws_alike:
            generators.set_states(self._own_generators(), saved["generators"])
        return drawn

    def run(self, size: int, saved: Mapping[str, Any] | None) -> tuple[int, Iterator[Stretch]]:
        """Starts a pass, or repeats the one that a state was saved in.

        Args:
            size: The length of the data set.
            saved: The `drawn` of the stretch to start with.

        Returns:
            The seed that PyTorch's loader would draw for its workers, and the stretches.
        """
        everyone = self._all_generators()
        again = generators.rewound(everyone, saved["generators"]) if saved else None
        with again or contextlib.nullcontext():
            # These three come in PyTorch's order, so the sampler gets the same random numbers.
            before = generators.get_states(everyone)
            batches = iter(self.batch_sampler)
            used = _changed(before, generators.get_states(everyone))
            seed = torch.empty((), dtype=torch.int64).random_(generator=self.generator)
            stretches = self._stretches(batches, size, before, used)
            first = next(stretches)
            while saved and first.drawn["steps"] < saved["steps"] and not first.drawn["ends"]:
                first = next(stretches)
        if saved and any(saved[k] not in (None, first.drawn[k]) for k in ("steps", "digest")):
            raise ConfigError(
                "cannot resume in mid-epoch: the sampler gives other indices than when the state "
                "was saved. Make it with the same arguments and seed, or leave the state out and "
                "start an epoch with set_epoch."
            )
        return int(seed) % 2**32, itertools.chain([first], stretches)

    def _stretches(
        self, batches: Iterator[Any], size: int, before: generators.States, used: set[str]
    ) -> Iterator[Stretch]:
        everyone, digest, step, ends = self._all_generators(), hashlib.sha256(), 0, False
        while not ends:
            states = generators.get_states(everyone)
            listed, ends = _take_batches(batches, size)
            used |= _changed(states, generators.get_states(everyone))
            digest.update(listed.indices.tobytes() + listed.bounds.tobytes())
            drawn = {
                "steps": step + len(listed),
                "ends": ends,
                "digest": digest.hexdigest()[:32],
                "generators": {name: before[name] for name in sorted(used)},
            }
            yield Stretch(step, listed, drawn)
            step += len(listed)

    def _own_generators(self) -> generators.Generators:
        return generators.generators_of([self, self.batch_sampler, self.sampler])

    def _all_generators(self) -> generators.Generators:
        return generators.GLOBAL | self._own_generators()


def _whole(value: Any, default: int) -> int:
    """A sampler may use an attribute's name for something else."""
    return int(value) if isinstance(value, numbers.Integral) else default


def _changed(before: generators.States, after: generators.States) -> set[str]:
    return {name for name in before if before[name] != after.get(name)}


def _take_batches(batches: Iterator[Any], size: int) -> tuple[Listed, bool]:
    """The next stretch of batches, and whether it is the last."""
    taken: list[Any] = []
    bounds, ends = [0], True
    for batch in batches:
        try:
            taken.extend(batch)
        except TypeError:
            raise ConfigError(
                f"the batch_sampler gave {brief(batch)}, but must give lists of indices. Pass it "
                "as sampler if it gives single ones."
            ) from None
        if len(taken) == bounds[-1]:
            raise ConfigError("the batch_sampler gave an empty batch. Make it leave those out.")
        bounds.append(len(taken))
        if len(taken) >= max(_FEWEST_AT_ONCE, 4 * size):
            ends = False
            break
    return Listed(_as_indices(taken, size), np.array(bounds, np.int64)), ends


def _as_indices(taken: list[Any], size: int) -> Any:
    try:
        indices = np.fromiter(map(range(size).__getitem__, taken), np.int64, len(taken))
    except (IndexError, TypeError, ValueError):
        wrong = next(i for i in taken if not _is_index(i, size))
        raise ConfigError(
            f"the sampler gave {brief(wrong)}, which is no index into {size} examples. Make it "
            "from the data set that the loader gets."
        ) from None
    return indices


def _is_index(value: Any, size: int) -> bool:
    try:
        return isinstance(range(size)[value], int)
    except (IndexError, TypeError):
        return False
