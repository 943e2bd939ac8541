"""Turns a Config into the engine's parts, each of which takes only the values that it needs."""

import logging

from inception_input.config import Config
from inception_input.containers.dataset import Dataset, find_dataset
from inception_input.containers.listing import Selection
from inception_input.containers.parsing import Parser
from inception_input.containers.tfrecord.shards import ReadOptions
from inception_input.engine.backend import Backend
from inception_input.engine.job import Job
from inception_input.engine.processor import Processor
from inception_input.machine import require_memory, usable_memory
from inception_input.order.plan import Order
from inception_input.storage.reads import Watcher
from inception_input.storage.stalls import Patience
from inception_input.transforms import inception
from inception_input.transforms.recipe import Recipe, first_crop

_log = logging.getLogger(__name__)
_MOST_BUFFER_BYTES = 4 * 10**9
_TRIAL_CROPS, _TRIAL_SIZE = 100, (375, 500)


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
    processor = Processor(make_parser(config, dataset), make_recipe(config, training), config.seed)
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


def make_recipe(config: Config, training: bool) -> Recipe:
    size = (config.image_size, config.image_size)
    if training:
        nodes = inception.training_preset(
            inception.crop_node(
                config.area_range, config.aspect_ratio_range, config.min_object_covered
            ),
            inception.resize_node(size, config.resize_method, config.resize_grid),
            config.flip,
            inception.color_node(config.color_distortion),
        )
    else:
        resize = inception.resize_node(size, "bilinear", config.resize_grid)
        nodes = inception.evaluation_preset(config.central_fraction, resize)
    recipe = Recipe(
        nodes,
        (*size, 3),
        config.dtype,
        config.dct_method == "fast",
        config.scaled_decode,
        config.max_image_pixels,
    )
    if training and config.area_range[1] < 1:
        _warn_of_whole_images(recipe, config)
    return recipe


def _warn_of_whole_images(recipe: Recipe, config: Config) -> None:
    """Inception's sampler takes the whole image when it finds no crop that the settings allow."""
    crops = [first_crop(recipe.draw((0, 0, n), *_TRIAL_SIZE)) for n in range(_TRIAL_CROPS)]
    if (share := crops.count((0, 0, *_TRIAL_SIZE)) / _TRIAL_CROPS) > 0.1:
        _log.warning(
            "about %.0f%% of images without boxes will not be cropped at all, because few crops or "
            "none fit area_range %s, aspect_ratio_range %s and min_object_covered %s together. "
            "Lower min_object_covered to the smallest area, or widen the ranges.",
            100 * share,
            config.area_range,
            config.aspect_ratio_range,
            config.min_object_covered,
        )
