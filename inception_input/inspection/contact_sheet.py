"""Draws photos with their boxes and crops, each beside the image that the model gets."""

import itertools
import logging
import random
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from inception_input._native import BadImage, Record
from inception_input.assembly import make_parser, make_recipe
from inception_input.config import Config
from inception_input.containers.dataset import Dataset
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord
from inception_input.errors import DataError
from inception_input.images.decoding import decode_rgb
from inception_input.transforms.recipe import first_crop

_SIDE, _GAP, _CAPTION, _COLUMNS = 192, 8, 22, 3
_BOX_COLOR, _CROP_COLOR = "#00c853", "#ff1744"
_SAMPLED_SHARDS, _SAMPLED_PER_TILE = 8, 16
_NAME_KEYS = ("image/class/text", "image/object/class/text")


def draw_contact_sheet(config: Config, dataset: Dataset, training: bool, count: int) -> Image.Image:
    """The crops and colours are those that these records get in the first epoch."""
    tiles = list(itertools.islice(_tiles(config, dataset, training, count), count))
    if not tiles:
        raise DataError(f"found no good record in {config.data_dir}. Run check_shards to see why.")
    columns = min(_COLUMNS, len(tiles))
    width, height = tiles[0].width + 2 * _GAP, tiles[0].height + _GAP
    sheet = Image.new(
        "RGB", (columns * width, -(-len(tiles) // columns) * height + _CAPTION + _GAP), "white"
    )
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % columns * width + _GAP, place // columns * height + _GAP))
    legend = "green: boxes    red: the crop    right: what the model gets"
    ImageDraw.Draw(sheet).text(
        (_GAP, sheet.height - _CAPTION), legend, "gray", ImageFont.load_default(13)
    )
    return sheet


def _sample(dataset: Dataset, seed: int, count: int) -> list[Record]:
    """Records from the start of a few shards, so that no more has to be read."""
    generator = random.Random(seed)
    numbers = generator.sample(range(len(dataset.shards)), len(dataset.shards))
    wanted = count * _SAMPLED_PER_TILE
    records: list[Record] = []
    for number in numbers:
        records += itertools.islice(
            dataset.shards.records(number), -(-wanted // min(_SAMPLED_SHARDS, len(numbers)))
        )
        if len(records) >= wanted:
            break
    return generator.sample(records, len(records))


def _tiles(config: Config, dataset: Dataset, training: bool, count: int) -> Iterator[Image.Image]:
    parser, recipe = make_parser(config, dataset), make_recipe(config, training)
    result = np.empty(recipe.shape, np.uint8)
    for record in _sample(dataset, config.seed, count):
        try:
            example = parser.parse(record)
            done = recipe.render((config.seed, 0, record.id), example.image, result, example.boxes)
        except (BadRecord, BadImage) as error:
            problem = dataset.shards.error_at(record.id, record.start, str(error))
            logging.getLogger(__name__).warning("passed over %s", problem)
            continue
        photo = Image.fromarray(decode_rgb(example.image, config.max_image_pixels))
        scale = _SIDE / max(photo.size)
        y, x, height, width = (edge * scale for edge in first_crop(done))
        photo = photo.resize(
            (max(1, round(photo.width * scale)), max(1, round(photo.height * scale)))
        )
        draw = ImageDraw.Draw(photo)
        right, bottom = photo.width - 1, photo.height - 1
        for ymin, xmin, ymax, xmax in example.boxes:
            draw.rectangle(
                (xmin * right, ymin * bottom, xmax * right, ymax * bottom), None, _BOX_COLOR, 2
            )
        draw.rectangle((x, y, max(x, x + width - 1), max(y, y + height - 1)), None, _CROP_COLOR, 2)

        tile = Image.new("RGB", (2 * _SIDE + _GAP // 2, _SIDE + _CAPTION), "white")
        tile.paste(photo, ((_SIDE - photo.width) // 2, (_SIDE - photo.height) // 2))
        tile.paste(Image.fromarray(result).resize((_SIDE, _SIDE)), (_SIDE + _GAP // 2, 0))
        name = dataset.class_text(example.label) or text_feature(record.payload, _NAME_KEYS)
        label = f"label {example.label - config.label_offset}"
        caption = f"{name[:44]} ({label})" if name else label
        ImageDraw.Draw(tile).text((0, _SIDE + 3), caption, "black", ImageFont.load_default(14))
        yield tile
