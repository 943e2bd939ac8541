"""Draws photos with their boxes and crops, each beside the images that the model gets."""

import functools
import itertools
import random
from collections.abc import Iterator, Sequence

from PIL import Image, ImageDraw, ImageFont

from inception_input._native import BadImage, Misfit, Record
from inception_input.assembly import make_parser, recipe_for
from inception_input.assembly.targets import check_settings
from inception_input.config import Config
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord
from inception_input.discovery.source import Source
from inception_input.engine.batch import allocate_rows
from inception_input.engine.processor import Processor
from inception_input.errors import ConfigError, DataError, log
from inception_input.images.decoding import decode_rgb, decode_upright
from inception_input.inspection.targets import overlay
from inception_input.transforms.recipe import Boxes

_SIDE, _GAP, _CAPTION, _SHEET_WIDTH = 192, 8, 22, 1200
_BOX_COLOR, _CROP_COLOR = "#00c853", "#ff1744"
_SAMPLED_SHARDS, _SAMPLED_PER_TILE = 8, 16
_NAME_KEYS = ("image/class/text", "image/object/class/text")


def draw_contact_sheet(config: Config, dataset: Source, training: bool, count: int) -> Image.Image:
    """The crops and colours are those that these records get in the first epoch."""
    sources = [member.source for member in dataset.members] or [dataset]
    each = -(-count // len(sources))
    tiles = [t for s in sources for t in itertools.islice(_tiles(config, s, training, each), each)]
    if not tiles:
        raise DataError(f"found no good record in {config.data_dir}. Run check_shards to see why.")
    columns = min(len(tiles), max(1, _SHEET_WIDTH // tiles[0].width))
    width, height = tiles[0].width + 2 * _GAP, tiles[0].height + _GAP
    sheet = Image.new(
        "RGB", (columns * width, -(-len(tiles) // columns) * height + _CAPTION + _GAP), "white"
    )
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % columns * width + _GAP, place // columns * height + _GAP))
    legend = "green: boxes    red: the crop    right: what the model gets"
    legend += "    tints: the label map    stripes: ignore_label" * bool(dataset.parser.maps)
    ImageDraw.Draw(sheet).text(
        (_GAP, sheet.height - _CAPTION), legend, "gray", ImageFont.load_default(13)
    )
    return sheet


def _sample(dataset: Source, seed: int, count: int) -> list[Record]:
    """Records from the start of a few shards, so that no more has to be read."""
    generator = random.Random(seed)
    if dataset.shards.needs_global_shuffle:  # Its first records are all of one class.
        (total,) = dataset.shards.counts()
        records = dataset.shards.unread_records(
            generator.sample(range(total), min(total, 2 * count)), 0
        )
        dataset.shards.watcher.run(functools.partial(dataset.shards.loader([0]).load, records))
        return records
    numbers = generator.sample(range(len(dataset.shards)), len(dataset.shards))
    wanted = count * _SAMPLED_PER_TILE
    records = []
    for number in numbers:
        records += itertools.islice(
            dataset.shards.records(number), -(-wanted // min(_SAMPLED_SHARDS, len(numbers)))
        )
        if len(records) >= wanted:
            break
    return generator.sample(records, len(records))


def _tiles(config: Config, dataset: Source, training: bool, count: int) -> Iterator[Image.Image]:
    parser, recipe = make_parser(config, dataset), recipe_for(config, dataset, training)
    check_settings(config, training, parser)
    for record in _sample(dataset, config.seed, count):
        where = dataset.shards.locate(record.id, record.start)
        try:
            example = parser.parse(record)
            rendered = recipe.render_views(
                (config.seed, 0, record.id), example.image, example.boxes
            )
            targets = parser.describe_targets(record)
        except (BadRecord, BadImage) as error:
            log.warning("passed over %s: %s", where, error)
            continue
        except Misfit as error:
            raise ConfigError(f"{where}: {error}.") from None
        photo = Image.fromarray(
            (decode_upright if recipe.apply_exif else decode_rgb)(
                example.image, config.max_image_pixels, recipe.levels
            )
        )
        results = [
            Image.fromarray(
                view.to_levels(image.transpose(1, 2, 0) if recipe.channels_first else image)
            )
            for view, (image, _) in zip(recipe.views, rendered, strict=True)
        ]
        name = dataset.class_text(example.label) or text_feature(record.payload, _NAME_KEYS)
        label = f"label {example.label - config.label_offset}"
        caption = targets[:56] or (f"{name[:44]} ({label})" if name else label)
        scale = _SIDE / max(photo.size)
        photo = _scaled(photo, scale)
        results = [_scaled(each, _SIDE / max(max(r.size) for r in results)) for each in results]
        if parser.maps:
            processor = Processor(parser, recipe, config.seed)
            processor.process([record], rows := allocate_rows(processor.columns, 1))
            whole = parser.read_map(record, recipe.apply_exif, recipe.max_image_pixels)
            photo = overlay(photo, whole, config.ignore_label)
            results = [overlay(results[0], rows["label_maps"][0], config.ignore_label)]
        marked = _mark(photo, scale, example.boxes, [source for _, source in rendered])
        yield _lay_out(marked, results, caption)


def _scaled(image: Image.Image, scale: float) -> Image.Image:
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def _mark(
    photo: Image.Image, scale: float, boxes: Boxes, crops: Sequence[Sequence[int]]
) -> Image.Image:
    draw = ImageDraw.Draw(photo)
    right, bottom = photo.width - 1, photo.height - 1
    for ymin, xmin, ymax, xmax in boxes:
        draw.rectangle(
            (xmin * right, ymin * bottom, xmax * right, ymax * bottom), None, _BOX_COLOR, 2
        )
    for crop in crops:
        y, x, height, width = (edge * scale for edge in crop)
        corners = (x, y, max(x, x + width - 1), max(y, y + height - 1))
        draw.rectangle(corners, None, _CROP_COLOR, 1 if crops[1:] else 2)
    return photo


def _lay_out(photo: Image.Image, results: list[Image.Image], caption: str) -> Image.Image:
    """The views keep their sizes relative to each other, and small ones stand one above another."""
    placed, left, right, top = [], 0, _SIDE, _SIDE
    for result in results:
        if top + result.height > _SIDE:
            left, top = right + _GAP // 2, 0
        placed.append((result, (left, top)))
        right, top = max(right, left + result.width), top + result.height + _GAP // 2
    tile = Image.new("RGB", (right, _SIDE + _CAPTION), "white")
    tile.paste(photo, ((_SIDE - photo.width) // 2, (_SIDE - photo.height) // 2))
    for result, place in placed:
        tile.paste(result, place)
    ImageDraw.Draw(tile).text((0, _SIDE + 3), caption, "black", ImageFont.load_default(14))
    return tile
