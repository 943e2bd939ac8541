"""The loader's state. docs/formats.md describes it."""

from collections.abc import Mapping
from typing import Any

from inception_input.errors import ConfigError, require_version
from inception_input.pytorch.passes import Place, Share
from inception_input.pytorch.setup import Setup

_VERSIONS = (1, 2)


def encode(setup: Setup, share: Share, place: Place) -> dict[str, Any]:
    order = share.job.codec().encode(share.progress(place))
    order.pop("rank", None)
    state = {"version": setup.state_version, "epoch": place.epoch, "step": place.step}
    if sampling := setup.sampling:
        order["position"] = 0
        return state | {"order": order, "seed": setup.seed, "sampler": sampling.encode(place.drawn)}
    ranks = place.left or share.job.order.world_size
    return state | {"order": order, "seed": setup.seed, "world_size": ranks}


def resume(setup: Setup, state: Mapping[str, Any]) -> Place:
    """Has the setup take on the state's seed and rules. Raises ConfigError unless it fits."""
    try:
        require_version(state["version"], _VERSIONS, "the loader's state")
        seed = state.get("seed", state["order"].get("seed"))
        numbers = state["epoch"], state["step"], state.get("world_size", 1), (seed or 0) // 2
        if not all(type(number) is int and 0 <= number < 2**31 for number in numbers):
            raise ValueError(numbers)
        setup.follow(state["version"], state["order"], seed)
        return _decode(setup, state)
    except ConfigError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ConfigError(
            f"the state is not one that this DataLoader's state_dict() gave ({error!r}). Pass that "
            "dict whole, or start without the state."
        ) from error


def _decode(setup: Setup, state: Mapping[str, Any]) -> Place:
    share, sampling, step = setup.share(), setup.sampling, state["step"]
    order = share.job.order
    saved = {**state["order"], "rank": order.rank}
    if ("sampler" in state) != bool(sampling):
        raise ConfigError(
            f"cannot resume: the state is of a loader {'without' if sampling else 'with'} a "
            "sampler. Make this one alike, or leave the state out and call set_epoch."
        )
    if state.get("seed", 0) is None:
        saved["seed"] = order.seed
    if not step:  # An epoch can start with any batch size and on any number of ranks.
        saved |= {"batch_size": order.batch_size, "world_size": order.world_size}
        streams = saved.get("num_streams", order.batch_size)
        fits = order.batch_size % streams == streams % order.world_size == 0
        if order.sources and not fits and not order.sources_have_own_epochs:
            saved["num_streams"] = order.count_streams()
    elif saved["batch_size"] != order.batch_size:
        raise ConfigError(
            f"cannot resume in mid-epoch: batch_size times the number of ranks is "
            f"{order.batch_size}, but was {saved['batch_size']} when the state was saved. "
            "Set it back, or leave the state out and start an epoch with set_epoch."
        )
    progress = share.job.decode(saved)
    place = Place(state["epoch"], step, progress.bad_records)
    setup.keep_course(progress.course)
    if progress.position != saved["position"]:  # An epoch of streams has another length now.
        epoch, done = divmod(progress.position, share.job.count_records())
        return place._replace(epoch=epoch, step=-(-done // order.batch_size))
    if sampling:
        return place._replace(drawn=sampling.restore(state["sampler"]))
    # Ranks whose last batch would have been empty have each kept an example back for it.
    ranks, rest = state.get("world_size", order.world_size), share.job.count_records()
    rest -= step * order.batch_size
    has_kept = step and 0 < rest < ranks < order.batch_size and not order.drop_remainder
    if has_kept and ranks != order.world_size and progress.course:
        raise ConfigError(
            f"cannot resume on other ranks just before this epoch's last step, for which each of "
            f"{ranks} ranks holds one example. Resume on {ranks}, or from another state."
        )
    return place._replace(left=ranks) if has_kept and ranks != order.world_size else place
