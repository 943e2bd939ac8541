"""The resume state. docs/formats.md describes it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from inception_input.errors import ConfigError, require_version, some_of
from inception_input.order.course import Course
from inception_input.order.plan import Order

FORMAT_VERSIONS = (1, 2)  # They hold the same keys. The number is the run's defaults_version.
COMPRESSION_SUFFIX = re.compile(r"\.(gz|z|zz|zlib)$")  # A plain copy of a shard goes without it.
# A state has these only where they differ from these values.
_OPTIONAL = {
    "class_balance": 0,
    "repeats": 1,
    "data_fraction": 1,
    "validation_fraction": 0,
    "filtered": "",
}
_COUNTERS = ("position", "bad_epoch", "bad_records")
_START_AFRESH = "or start without the state"


class Progress(NamedTuple):
    position: int = 0  # Records that all ranks together have delivered or skipped.
    bad_epoch: int = 0  # The epoch of the latest bad record,
    bad_records: int = 0  # and how many this rank skipped in it.
    course: Course | None = None  # Of streams that were resumed. Otherwise the settings give it.


@dataclass(frozen=True)
class StateCodec:
    order: Order
    shards: Sequence[Mapping[str, Any]]  # What the container keeps about each.
    course: Course | None = None  # What a run of streams keeps in their place.

    def encode(self, progress: Progress) -> dict[str, Any]:
        course = progress.course or self.course
        return {
            "version": self.order.defaults_version,
            **{name: getattr(progress, name) for name in _COUNTERS},
            **_order_settings(self.order),
            **(course.encode() if course else {"shards": [dict(shard) for shard in self.shards]}),
        }


def decode_state(
    state: Mapping[str, Any],
    order: Order,
    names: Sequence[str],
    explain_change: Callable[[int, Mapping[str, Any]], str | None],
    course: Course | None = None,
) -> Progress:
    """Raises ConfigError, naming the difference, unless the state fits the order and the shards."""
    try:
        require_version(state["version"], FORMAT_VERSIONS, "the state")
        if state["version"] != order.defaults_version:
            raise ConfigError(
                f"cannot resume: defaults_version is {order.defaults_version}, but was "
                f"{state['version']} when the state was saved. Set it back, {_START_AFRESH}."
            )
        progress = Progress(*(state[name] for name in _COUNTERS))
        if not all(type(value) is int and 0 <= value < 2**62 for value in progress[:3]):
            raise ValueError(progress)
        _compare_settings({**_OPTIONAL, **state}, _OPTIONAL | _order_settings(order))
        if course:
            saved = Course.decode(state)
            order.count_streams(saved.num_streams)
            course, position = saved.followed_by(course, progress.position)
            return progress._replace(position=position, course=course)
        _compare_names([str(shard["name"]) for shard in state["shards"]], names)
        for number, shard in enumerate(state["shards"]):
            if change := explain_change(number, shard):
                raise ConfigError(
                    f"cannot resume: the shard {names[number]} {change}. Restore it, "
                    f"{_START_AFRESH}."
                )
    except ConfigError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise ConfigError(
            f"the state is not one that batch.state gave ({error!r}). Pass that dict whole, "
            f"{_START_AFRESH}."
        ) from None
    return progress


def _order_settings(order: Order) -> dict[str, Any]:
    names = ["training", "shuffle", "batch_size"]
    names += ["seed"] if order.training or order.validation_fraction else []
    names += ["world_size", "rank"] if order.shuffle not in ("global", "streams") else []
    names += (
        ["min_after_dequeue", "interleave_width"] if order.shuffle in ("queue", "streams") else []
    )
    names += [name for name, default in _OPTIONAL.items() if getattr(order, name) != default]
    return {name: getattr(order, name) for name in names}


def _compare_settings(state: Mapping[str, Any], settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if state[name] != value:
            hint = {
                "filtered": " It tells what filters and keep_keys leave.",
                "world_size": " Only shuffle: global and streams resume at another world_size.",
                "rank": (
                    f" All ranks stand at the same position, so {{**state, 'rank': {value}}} "
                    "serves this one."
                ),
            }.get(name, "")
            raise ConfigError(
                f"cannot resume: {name} is {value!r}, but was {state[name]!r} when the state was "
                f"saved, and it decides the order. Set it back, {_START_AFRESH}.{hint}"
            )


def _compare_names(before: Sequence[str], now: Sequence[str]) -> None:
    plain = [[COMPRESSION_SUFFIX.sub("", name) for name in names] for names in (before, now)]
    if plain[0] != plain[1]:
        changes = {"missing": sorted(set(before) - set(now)), "new": sorted(set(now) - set(before))}
        listed = "; ".join(f"{kind}: {some_of(names)}" for kind, names in changes.items() if names)
        raise ConfigError(
            f"cannot resume: the shard list differs from the state's ({listed or 'in its order'}). "
            f"Restore the shards or file_pattern, {_START_AFRESH}."
        )
