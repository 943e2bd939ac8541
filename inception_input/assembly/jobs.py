"""From the settings and a data set to a job."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator

from inception_input.assembly.datasets import make_parser
from inception_input.assembly.mixtures import join
from inception_input.assembly.recipes import TrialImage, make_mixer, make_recipe, size_recipe
from inception_input.assembly.targets import check_settings
from inception_input.config import Config
from inception_input.config.loading import DEFAULTS_FOR_MAPS
from inception_input.containers.chosen import ChosenShards
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord, Parser
from inception_input.discovery.holding_out import take_fraction
from inception_input.discovery.label_scan import all_labels
from inception_input.discovery.site import buffer_bytes, split_names
from inception_input.discovery.source import Member, Source
from inception_input.discovery.splits import TRAIN, VALIDATION, split_of
from inception_input.engine.backend import Backend, ThreadBackend
from inception_input.engine.job import Job
from inception_input.engine.processor import Processor
from inception_input.engine.ray.workers import RayBackend
from inception_input.errors import ConfigError, log
from inception_input.machine import require_memory, usable_memory
from inception_input.order.plan import Order, WeightedSource
from inception_input.schema import Implied
from inception_input.storage.backends import is_local
from inception_input.transforms.recipe import Recipe

_REMOTE_READERS = 16


def evaluation_subset(config: Config) -> str:
    """The subset that evaluation reads when it is given none. Raises ConfigError if in doubt."""
    if (split := split_of(config.subset)) == TRAIN:
        return VALIDATION
    if not split:
        raise ConfigError(
            f"subset is {config.subset!r}, which may be the one to train on or the one to "
            "evaluate. Name the one to evaluate in Pipeline(config, subset=...), or give evaluate "
            "its --subset."
        )
    return config.subset


def make_order(config: Config, dataset: Source, training: bool) -> Order:
    sampling = {
        name: getattr(config, name)
        for name in ("class_balance", "repeats", "data_fraction")
        if training
    }
    shuffle = config.shuffle if training else "none"
    # The queue could not mix a folder's classes, and resampled records do not lie together.
    if shuffle == "queue" and (
        dataset.shards.needs_global_shuffle or config.class_balance or config.repeats > 1
    ):
        shuffle = "global"
    order = Order(
        training,
        shuffle,
        config.batch_size,
        config.seed,
        config.rank,
        int(config.world_size),
        config.min_after_dequeue,
        config.interleave_width,
        config.num_epochs if training else 1,
        training and config.drop_remainder,
        validation_fraction=config.validation_fraction if dataset.is_split else 0,
        defaults_version=config.defaults_version,
        **sampling,
    )
    is_pass = not training or (shuffle == "none" and config.subset == VALIDATION)
    if dataset.members and shuffle != "streams" and not is_pass:
        raise ConfigError(f"a mixture needs shuffle: streams, but shuffle is {shuffle}. Set that.")
    if shuffle != "streams":
        if (config.filters or config.keep_keys) and isinstance(dataset.shards, ChosenShards):
            return dataclasses.replace(order, filtered=dataset.shards.digest())
        return order
    sources = tuple(
        WeightedSource(name, weight, numbers, source.shards.needs_global_shuffle)
        for (name, weight, source), numbers in _members(dataset)
    )
    order = dataclasses.replace(
        order, num_streams=config.num_streams, epoch_size=config.epoch_size, sources=sources
    )
    order.count_streams()
    return order


def choose_backend(config: Config) -> Backend:
    if config.ray_address is None:
        return ThreadBackend(config.num_preprocess_threads)
    return RayBackend(config.ray_address, config.ray_timeout_s, config.ray_max_in_flight)


def make_job(config: Config, dataset: Source, training: bool, backend: Backend) -> Job:
    if training and config.data_fraction < 1:
        take = functools.partial(take_fraction, fraction=config.data_fraction, seed=config.seed)
        members = [member._replace(source=take(member.source)) for member in dataset.members]
        dataset = join(members) if members else take(dataset)
    order = make_order(config, dataset, training)
    parser = make_parser(config, dataset)
    check_settings(config, training, parser)
    recipe = _with_cache(recipe_for(config, dataset, training), config)
    mixer = make_mixer(config, recipe, parser.num_classes) if training else None
    features = split_names(config.features)
    names = tuple(file.name for file in dataset.shards.files if "filename" in features)
    processor = Processor(parser, recipe, config.seed, mixer, features, names)
    if dataset.members:
        processor = _for_mixture(processor, dataset)
    batch_bytes, quarter = order.rows * processor.row_bytes, usable_memory() // 4
    require_batch_memory(batch_bytes)
    return Job(
        dataset.shards,
        order,
        processor,
        backend,
        _count_readers(config, dataset),
        min(config.prefetch_batches, max(1, quarter // batch_bytes)),
        buffer_bytes(config),
        config.max_bad_records,
        functools.partial(all_labels, dataset.shards, parser, config.cache_dir),
    )


def _members(dataset: Source) -> Iterator[tuple[Member, range]]:
    """Each source, with the numbers of its shards. Data that is no mixture is its own."""
    first = 0
    for member in dataset.members or [Member("", 1.0, dataset)]:
        yield member, range(first, first := first + len(member.source.shards))


def _for_mixture(common: Processor, dataset: Source) -> Processor:
    recipes, sources = {common.recipe.apply_exif: common.recipe}, []
    for (name, _, source), numbers in _members(dataset):
        turns, offset = source.turns_photos, common.parser.label_offset + source.parser.label_offset
        recipe = recipes.setdefault(turns, dataclasses.replace(common.recipe, apply_exif=turns))
        parser = dataclasses.replace(
            source.parser, label_offset=offset, num_classes=common.parser.num_classes
        )
        own = dataclasses.replace(common, parser=parser, recipe=recipe, source_name=name)
        sources.append((numbers.start, own))
    return dataclasses.replace(common, sources=tuple(sources))


def _with_cache(recipe: Recipe, config: Config) -> Recipe:
    budget, folder = config.decoded_cache_bytes, config.decoded_cache_dir or ""
    if budget and config.ray_address and not folder:
        log.warning(
            "with ray_address, decoded_cache_bytes needs decoded_cache_dir to have an effect."
        )
        return recipe
    folder = folder and os.path.abspath(os.path.expanduser(folder))
    return dataclasses.replace(recipe, decoded_cache_bytes=budget, decoded_cache_dir=folder)


def _count_readers(config: Config, dataset: Source) -> int:
    """Remote readers mostly wait, so their default does not follow the cores."""
    is_default = isinstance(config.num_readers, Implied)
    is_remote = not all(is_local(file.path) for file in dataset.shards.files)
    return _REMOTE_READERS if is_default and is_remote else int(config.num_readers)


def require_batch_memory(size: int) -> None:
    require_memory(size, "one batch", "Lower batch_size or image_size, or set dtype to uint8.")


def recipe_for(config: Config, dataset: Source, training: bool) -> Recipe:
    """It has its sizes, for which a few records may have to be read."""
    if dataset.parser.maps and not config.label_maps:  # The shards' manifest has asked for them.
        unset = {
            k: v for k, v in DEFAULTS_FOR_MAPS.items() if getattr(config, k) == getattr(Config, k)
        }
        config = dataclasses.replace(config, **unset)
    examples = _first_examples(dataset, make_parser(config, dataset))
    recipe = dataclasses.replace(make_recipe(config, training), apply_exif=dataset.turns_photos)
    return size_recipe(recipe, examples, config.seed)


def _first_examples(dataset: Source, parser: Parser) -> Iterator[TrialImage]:
    shards, problem = dataset.shards, None
    found_any = False
    for record in itertools.chain.from_iterable(map(shards.records, range(len(shards)))):
        try:
            example = parser.parse(record)
        except BadRecord as error:
            problem = problem or shards.error_at(record.id, record.start, f"{error}.")
            continue
        found_any = True
        where = shards.locate(record.id, record.start, text_feature(record.payload))
        yield where, record.id, example.image, example.boxes
    if problem and not found_any:
        raise problem
