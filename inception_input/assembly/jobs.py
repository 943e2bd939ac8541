"""From the settings to a data set and a job."""

import itertools
import logging
from collections.abc import Iterator

from inception_input.assembly.recipes import TrialImage, make_mixer, make_recipe, size_recipe
from inception_input.config import Config
from inception_input.containers.dataset import Dataset, find_dataset
from inception_input.containers.example import text_feature
from inception_input.containers.listing import Selection
from inception_input.containers.parsing import BadRecord, Parser
from inception_input.containers.tfrecord.shards import ReadOptions
from inception_input.engine.backend import Backend
from inception_input.engine.job import Job
from inception_input.engine.processor import Processor
from inception_input.machine import require_memory, usable_memory
from inception_input.order.plan import Order
from inception_input.storage.reads import Watcher
from inception_input.storage.stalls import Patience
from inception_input.transforms.recipe import Recipe

_log = logging.getLogger(__name__)
_MOST_BUFFER_BYTES = 4 * 10**9


def evaluation_subset(config: Config) -> str:
    """The subset that evaluation reads when it is given none."""
    if "train" not in config.subset.lower() and config.subset != "validation":
        _log.warning(
            "evaluating the subset 'validation', because the setting subset (%r) names the one to "
            "train on. For that one, pass subset=%r to Pipeline, or --subset=%s to evaluate.",
            *[config.subset] * 3,
        )
    return "validation"


def open_dataset(config: Config, subset: str) -> Dataset:
    return find_dataset(
        Selection(
            config.data_dir, config.file_pattern, config.validation_file_pattern, config.subset
        ),
        subset,
        ReadOptions(config.max_record_bytes, config.num_readers, config.cache_dir),
        Watcher(Patience(config.read_retries, config.stall_warning_s, config.stall_timeout_s)),
    )


def make_parser(config: Config, dataset: Dataset) -> Parser:
    """Its `num_classes` is the setting or, failing that, what the manifest implies."""
    num_classes = config.num_classes
    if not num_classes and dataset.manifest and dataset.manifest.classes:
        num_classes = max(1, max(dataset.manifest.classes) + 1 - config.label_offset)
    return Parser(config.image_key, config.label_key, config.label_offset, num_classes)


def make_order(config: Config, training: bool) -> Order:
    return Order(
        training,
        config.shuffle if training else "none",
        config.batch_size,
        config.seed,
        config.rank,
        config.world_size,
        config.min_after_dequeue,
        config.interleave_width,
        config.num_epochs if training else 1,
        training and config.drop_remainder,
    )


def make_job(config: Config, dataset: Dataset, training: bool, backend: Backend) -> Job:
    order = make_order(config, training)
    parser = make_parser(config, dataset)
    recipe = recipe_for(config, dataset, training)
    mixer = make_mixer(config, recipe, parser.num_classes) if training else None
    processor = Processor(parser, recipe, config.seed, mixer)
    batch_bytes, quarter = order.rows * processor.row_bytes, usable_memory() // 4
    require_batch_memory(batch_bytes)
    return Job(
        dataset.shards,
        order,
        processor,
        backend,
        config.num_readers,
        min(config.prefetch_batches, max(1, quarter // batch_bytes)),
        config.max_buffer_bytes or min(_MOST_BUFFER_BYTES, quarter),
        config.max_bad_records,
    )


def require_batch_memory(size: int) -> None:
    require_memory(size, "one batch", "Lower batch_size or image_size, or set dtype to uint8.")


def recipe_for(config: Config, dataset: Dataset, training: bool) -> Recipe:
    """It has its sizes, for which a few records may have to be read."""
    if not training and config.transform is not None and config.eval_transform is None:
        _log.warning(
            "transform is set but eval_transform is not, so evaluation takes Inception's central "
            "crop at image_size %d, without the transform's scaling. Set eval_transform.",
            config.image_size,
        )
    examples = _first_examples(dataset, make_parser(config, dataset))
    return size_recipe(make_recipe(config, training), examples, config.seed)


def _first_examples(dataset: Dataset, parser: Parser) -> Iterator[TrialImage]:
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
