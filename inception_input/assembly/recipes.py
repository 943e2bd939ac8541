"""From the image settings to a recipe."""

import dataclasses
from collections.abc import Iterable

from inception_input._native import BadImage, Misfit
from inception_input.config import Config
from inception_input.errors import ConfigError, DataError, log
from inception_input.images.levels import Levels
from inception_input.transforms import inception
from inception_input.transforms.compiling import compile_transform
from inception_input.transforms.mixing import Mixer
from inception_input.transforms.recipe import Boxes, Recipe, View, first_crop

_TRIAL_CROPS, _TRIAL_SIZE = 100, (375, 500)
_TRIAL_IMAGES = 8

TrialImage = tuple[str, int, bytes, Boxes]  # Where it lies, its id, its file and its boxes.


def make_recipe(config: Config, training: bool) -> Recipe:
    """It may lack its sizes, if the steps do not fix them."""
    name, transform = (
        ("transform", config.transform) if training else ("eval_transform", config.eval_transform)
    )
    channels_first = config.data_format == "channels_first"
    if transform is None:
        recipe = _inceptions_recipe(config, training)
    else:
        try:
            recipe = compile_transform(transform, config.dtype, channels_first)
        except ConfigError as error:
            raise ConfigError(f"{name}: {error}") from None
    return dataclasses.replace(
        recipe,
        channels_first=channels_first,
        max_image_pixels=config.max_image_pixels,
        apply_exif=config.exif == "apply",
        levels=Levels(config.pixel_range, config.background_color),
    )


def size_recipe(recipe: Recipe, examples: Iterable[TrialImage], seed: int) -> Recipe:
    """Takes any size that the steps leave open from the first good image, and tries some more."""
    if recipe.has_sizes:
        return recipe
    tried, problem = 0, "there are no images"
    for where, id, file, boxes in examples:
        try:
            if recipe.has_sizes:
                recipe.render_views((seed, 0, id), file, boxes)
            else:
                recipe = recipe.sized_by((seed, 0, id), file, boxes)
        except Misfit as error:
            raise ConfigError(f"{where}: {error}.") from None
        except BadImage as error:
            problem = f"{where}: {error}"
            continue
        if (tried := tried + 1) == _TRIAL_IMAGES:
            break
    if not tried:
        raise DataError(f"the transform's size depends on the image, and none is good ({problem}).")
    return recipe


def make_mixer(config: Config, recipe: Recipe, num_classes: int | None) -> Mixer | None:
    """None unless Mixup or CutMix is on. Raises ConfigError without classes, or with Views."""
    if not (config.mixup_alpha or config.cutmix_alpha):
        return None
    name = "mixup_alpha" if config.mixup_alpha else "cutmix_alpha"
    if not num_classes:
        raise ConfigError(
            f"{name} makes a target for each class, and the data does not list the "
            "classes. Set num_classes."
        )
    if len(recipe.views) > 1:
        raise ConfigError(
            f"{name} cannot be used with several Views. Set it to 0, or keep one view."
        )
    return Mixer(config.mixup_alpha, config.cutmix_alpha, num_classes, recipe.channels_first)


def _inceptions_recipe(config: Config, training: bool) -> Recipe:
    view = View((), (config.image_size, config.image_size), config.dtype)
    if not training and config.transform is not None:
        view = _as_in_training(config, view)
    size = view.size
    assert size is not None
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
        (dataclasses.replace(view, nodes=nodes),),
        fast_dct=config.dct_method == "fast",
        scaled_decode=config.scaled_decode,
        pillow_cmyk=False,
    )
    if training and config.area_range[1] < 1:
        _warn_of_whole_images(recipe, config)
    return recipe


def _as_in_training(config: Config, plain: View) -> View:
    """The size, type and scaling that the central crop takes from `transform`."""
    view = make_recipe(config, True).views[0]
    if config.defaults_version == 1 and not view.is_normalised:
        return plain  # Such a run's model was built for it.
    if view.size is None or view.ends_in_python or view.channels != plain.channels:
        raise ConfigError(
            "evaluation needs the size and the values that transform gives, and the central crop "
            "cannot follow its steps. Set eval_transform, such as to Resize, CenterCrop and the "
            "steps that transform ends in."
        )
    return view


def _warn_of_whole_images(recipe: Recipe, config: Config) -> None:
    """Inception's sampler takes the whole image when it finds no crop that the settings allow."""
    crops = [first_crop(recipe.draw((0, 0, n), *_TRIAL_SIZE)) for n in range(_TRIAL_CROPS)]
    if (share := crops.count((0, 0, *_TRIAL_SIZE)) / _TRIAL_CROPS) > 0.1:
        log.warning(
            "about %.0f%% of images without boxes will not be cropped at all, because few crops or "
            "none fit area_range %s, aspect_ratio_range %s and min_object_covered %s together. "
            "Lower min_object_covered to the smallest area, or widen the ranges.",
            100 * share,
            config.area_range,
            config.aspect_ratio_range,
            config.min_object_covered,
        )
