"""The resume state. docs/formats.md describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from inception_input.config import Config
from inception_input.containers.dataset import Dataset
from inception_input.errors import ConfigError, some_of
from inception_input.order.plan import shuffle_mode, table_at_hand

FORMAT_VERSION = 1
_START_AFRESH = "or start without the state"


class Progress(NamedTuple):
    position: int = 0  # Records that all ranks together have delivered or skipped.
    bad_epoch: int = 0  # The epoch of the latest bad record,
    bad_records: int = 0  # and how many this rank skipped in it.


@dataclass(frozen=True)
class StateCodec:
    settings: dict[str, Any]  # Those that decide order.
    # A shard is known by its count of records or, where only a scan would tell, by its size.
    measure: str
    shards: list[tuple[str, int]]

    @classmethod
    def of(cls, config: Config, dataset: Dataset, training: bool) -> "StateCodec":
        table = table_at_hand(config, dataset, training)
        measure = "bytes" if table is None else "records"
        return cls(_order_settings(config, training), measure, _measured(dataset, measure))

    def encode(self, progress: Progress) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            **progress._asdict(),
            **self.settings,
            "shards": [{"name": name, self.measure: amount} for name, amount in self.shards],
        }


def decode_state(
    state: Mapping[str, Any], config: Config, dataset: Dataset, training: bool
) -> Progress:
    """Raises ConfigError, naming the difference, unless the state fits settings and shards."""
    try:
        if state["version"] != FORMAT_VERSION:
            raise ConfigError(
                f"the state has version {state['version']!r}, but this release reads version "
                f"{FORMAT_VERSION}. Upgrade inception-input, {_START_AFRESH}."
            )
        progress = Progress(*(state[name] for name in Progress._fields))
        if not all(type(value) is int and 0 <= value < 2**62 for value in progress):
            raise ValueError(progress)
        measure = "records" if "records" in state["shards"][0] else "bytes"
        shards = [(str(shard["name"]), int(shard[measure])) for shard in state["shards"]]
        _compare_settings(state, _order_settings(config, training))
    except ConfigError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ConfigError(
            f"the state is not one that batch.state gave ({error!r}). Pass that dict whole, "
            f"{_START_AFRESH}."
        ) from None
    _compare_shards(shards, dataset, measure)
    return progress


def _order_settings(config: Config, training: bool) -> dict[str, Any]:
    shuffle = shuffle_mode(config, training)
    names = ["batch_size"]
    names += ["seed"] if training else []
    names += ["world_size", "rank"] if shuffle != "global" else []
    names += ["min_after_dequeue", "interleave_width"] if shuffle == "queue" else []
    return {"training": training, "shuffle": shuffle} | {
        name: getattr(config, name) for name in names
    }


def _measured(dataset: Dataset, measure: str) -> list[tuple[str, int]]:
    if measure == "bytes":
        return [(shard.name, shard.size) for shard in dataset.shards]
    return [(s.name, len(layout)) for s, layout in zip(dataset.shards, dataset.table, strict=True)]


def _compare_settings(state: Mapping[str, Any], settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if state[name] != value:
            hint = {
                "world_size": " Only shuffle: global resumes at another world_size.",
                "rank": (
                    f" All ranks stand at the same position, so {{**state, 'rank': {value}}} "
                    "serves this one."
                ),
            }.get(name, "")
            raise ConfigError(
                f"cannot resume: {name} is {value!r}, but was {state[name]!r} when the state was "
                f"saved, and it decides the order. Set it back, {_START_AFRESH}.{hint}"
            )


def _compare_shards(saved: list[tuple[str, int]], dataset: Dataset, measure: str) -> None:
    before, now = [name for name, _ in saved], [shard.name for shard in dataset.shards]
    if before != now:
        changes = {"missing": sorted(set(before) - set(now)), "new": sorted(set(now) - set(before))}
        listed = "; ".join(f"{kind}: {some_of(names)}" for kind, names in changes.items() if names)
        raise ConfigError(
            f"cannot resume: the shard list differs from the state's ({listed or 'in its order'}). "
            f"Restore the shards or file_pattern, {_START_AFRESH}."
        )
    for (name, then), (_, amount) in zip(saved, _measured(dataset, measure), strict=True):
        if then != amount:
            raise ConfigError(
                f"cannot resume: the shard {name} has {amount} {measure}, but had {then} when the "
                "state was saved, so its record count cannot be relied on. Restore it, "
                f"{_START_AFRESH}."
            )
