"""What to say about a name that is no setting."""

from collections.abc import Collection

from inception_input.errors import did_you_mean

# Our setting for each name that PyTorch, timm or tf.data users are likely to try.
_OURS = {
    "num_preprocess_threads": ("num_workers", "workers", "num_parallel_calls", "num_threads"),
    "transform": ("transforms", "train_transform", "auto_augment", "aa", "reprob", "mean", "std"),
    "eval_transform": ("val_transform", "test_transform"),
    "mixup_alpha": ("mixup",),
    "cutmix_alpha": ("cutmix",),
    "data_format": ("channels_last", "channels_first", "layout"),
    "drop_remainder": ("drop_last",),
    "prefetch_batches": ("prefetch_factor", "prefetch"),
    "min_after_dequeue": ("buffer_size", "shuffle_buffer", "shuffle_buffer_size"),
    "interleave_width": ("cycle_length",),
    "world_size": ("num_replicas",),
    "data_dir": ("root", "data", "data_path", "dataset"),
    "subset": ("split", "train_split"),
    "num_epochs": ("epochs", "max_epochs"),
    "image_size": ("input_size", "img_size", "size", "crop_size", "resolution"),
    "central_fraction": ("crop_pct",),
    "area_range": ("scale",),
    "aspect_ratio_range": ("ratio",),
    "flip": ("hflip",),
    "resize_method": ("interpolation", "train_interpolation"),
    "color_distortion": ("color_jitter",),
    "stall_timeout_s": ("timeout",),
    "initial_learning_rate": ("lr", "learning_rate"),
    "learning_rate_schedule": ("sched",),
    "warmup_steps": ("warmup_epochs",),
    "optimizer": ("opt",),
    "label_smoothing": ("smoothing",),
    "dropout_rate": ("drop", "dropout"),
    "moving_average_decay": ("model_ema_decay",),
    "mixed_precision": ("amp",),
    "train_dir": ("output", "output_dir"),
}
_NEEDLESS = {
    "pin_memory": "as_torch() pins memory by itself when there is a GPU",
    "persistent_workers": "the threads last as long as the pipeline runs",
    "sampler": "shuffle, rank and world_size decide the order",
}


def advise_on_name(name: str, known: Collection[str], form: str = "{!r}") -> str:
    """The end of a message about an unknown name. `form` spells a name, as a key or a flag."""
    name = name.replace("-", "_")
    if name in _NEEDLESS:
        return f"; leave it out, since {_NEEDLESS[name]}"
    for ours, theirs in _OURS.items():
        if name in theirs and ours in known:
            return f"; did you mean {form.format(ours)}?"
    return did_you_mean(name, known, form)
