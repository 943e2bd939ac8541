"""Turns a Config into the engine's parts, each of which takes only the values that it needs."""

from inception_input.config import Config
from inception_input.containers.parsing import Parser
from inception_input.transforms import inception
from inception_input.transforms.recipe import Recipe


def make_parser(config: Config, num_classes: int | None) -> Parser:
    return Parser(config.image_key, config.label_key, config.label_offset, num_classes)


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
    return Recipe(
        nodes,
        (*size, 3),
        config.dtype,
        config.dct_method == "fast",
        config.scaled_decode,
        config.max_image_pixels,
    )
