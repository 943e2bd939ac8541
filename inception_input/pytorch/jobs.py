"""Makes a loader's job, in which a transform gives what it would give in PyTorch."""

import dataclasses
from collections.abc import Collection
from typing import Any

import torch
from PIL import Image
from torch.utils.data import default_collate

from inception_input.assembly import choose_backend, make_job
from inception_input.config import Config
from inception_input.discovery.source import Source
from inception_input.engine.job import Job
from inception_input.errors import ConfigError
from inception_input.pytorch.results import LoaderProcessor, keeping_results, take_result
from inception_input.transforms.compiling import compile_transform
from inception_input.transforms.recipe import Scaling

_ROW_TYPES = (torch.uint8, torch.float16, torch.float32)


def make_loader_job(
    config: Config, records: Source, asked: Collection[str] | None, collates: bool
) -> Job:
    """Raises ConfigError where PyTorch could not make a batch of the transform's results.

    Args:
        config: The loader's settings.
        records: Its data.
        asked: For a PyTorch data set, the names of the settings that the program gave. It gets no
            recipe and no scaling beyond those.
        collates: Whether the program has a `collate_fn`.
    """

    def make(keeps_results: bool) -> Job:
        transform = keeping_results(config.transform) if keeps_results else config.transform
        training = config.shuffle != "none" or transform is not None
        used = dataclasses.replace(config, transform=transform)
        job = make_job(used, records, training, choose_backend(config))
        fields = {f.name: getattr(job.processor, f.name) for f in dataclasses.fields(job.processor)}
        fields["map_dtype"] = "int64"
        processor = LoaderProcessor(
            **fields,
            keeps_results=keeps_results,
            follows_pillow=asked is not None,
        )
        order = dataclasses.replace(
            job.order, drop_remainder=config.drop_remainder, restarts_ranks_each_epoch=True
        )
        return dataclasses.replace(job, order=order, processor=processor)

    views = () if config.transform is None else compile_transform(config.transform).views
    may_scale = asked is None or ("dtype" if views else "image_size") in asked
    is_plain = not views or any(v.scaling == Scaling() and not v.ends_in_python for v in views)
    stays_pillow = is_plain and not may_scale
    may_keep = len(views) < 2 and not (config.mixup_alpha or config.cutmix_alpha)
    is_open = any(view.ends_in_python or view.size is None for view in views)
    if may_keep and collates and (stays_pillow or is_open):
        return make(True)
    if stays_pillow:
        raise _no_tensor_error(bool(views))
    if may_keep and views and views[0].ends_in_python:
        job, result = make(True), take_result()  # Making a job tries a few images.
        if not (_fits_a_row(result) or (may_scale and isinstance(result, Image.Image))):
            try:
                default_collate([result])
            except TypeError:
                raise _no_tensor_error(True) from None
            return job
    return make(False)


def _fits_a_row(result: Any) -> bool:
    return isinstance(result, torch.Tensor) and result.ndim == 3 and result.dtype in _ROW_TYPES


def _no_tensor_error(has_transform: bool) -> ConfigError:
    if has_transform:
        return ConfigError(
            "the transform gives no tensor to make a batch of. End it with ToTensor."
        )
    return ConfigError(
        "the data set has no transform, so it gives no tensors to make a batch of. Give it one "
        "that ends with ToTensor, or give image_size for Inception's recipe."
    )
