"""The random generators that a sampler may draw from. A state keeps them, to draw again."""

import base64
import contextlib
import json
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

Generators = dict[str, Any]  # By name.
States = Mapping[str, Any]  # By the same names, and fit for JSON.

GLOBAL: Generators = {"torch": torch.default_generator, "python": random, "numpy": np.random}
_KINDS = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)


def generators_of(owners: Iterable[object]) -> Generators:
    """Those that are attributes of these objects."""
    return {
        f"{number}.{name}": value
        for number, owner in enumerate(owners)
        for name, value in getattr(owner, "__dict__", {}).items()
        if isinstance(value, _KINDS) and not isinstance(value, random.SystemRandom)
    }


def get_states(generators: Generators) -> States:
    return {name: _get_state(generator) for name, generator in generators.items()}


def set_states(generators: Generators, states: States) -> None:
    for name in generators.keys() & states.keys():
        generator, state = generators[name], states[name]
        if isinstance(generator, torch.Generator):
            # A program that has given its sampler another seed wants other indices.
            if name in GLOBAL or generator.initial_seed() == state["seed"]:
                data = bytearray(base64.b64decode(state["bytes"]))
                generator.set_state(torch.frombuffer(data, dtype=torch.uint8))
        elif isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state
        elif hasattr(generator, "set_state"):
            generator.set_state(state)
        else:
            generator.setstate((state[0], tuple(state[1]), state[2]))


@contextlib.contextmanager
def rewound(generators: Generators, states: States) -> Iterator[None]:
    """Afterwards all the generators are as they were before."""
    before = get_states(generators)
    try:
        set_states(generators, states)
        yield
    finally:
        set_states(generators, before)


def _get_state(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        data = base64.b64encode(generator.get_state().numpy().tobytes()).decode()
        return {"seed": generator.initial_seed(), "bytes": data}
    if isinstance(generator, np.random.Generator):
        state = generator.bit_generator.state
    elif hasattr(generator, "get_state"):
        state = generator.get_state(legacy=False)
    else:
        state = generator.getstate()
    return json.loads(json.dumps(state, default=np.ndarray.tolist))
