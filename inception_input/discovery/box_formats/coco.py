"""COCO's JSON."""

import json
from collections.abc import Iterator

from inception_input.discovery.box_formats.annotation import Annotation, RawBox, unknown_format
from inception_input.discovery.box_formats.numbers import number_or_nan, read_size, refuse_thousands
from inception_input.errors import ConfigError
from inception_input.files.text import parse_json


def parse_coco(text: str, where: object) -> Iterator[Annotation]:
    """Gives one annotation for each box. Raises ConfigError for any other JSON."""
    try:
        content = parse_json(text)
        images = {str(image["id"]): image for image in content["images"]}
        items = content["annotations"]
        if items and not any("bbox" in item for item in items):
            raise KeyError("bbox")
        refuse_thousands(where, (cell for item in items for cell in item.get("bbox") or ()), ",")
        for item in items:
            image = images.get(str(item["image_id"]), {"file_name": f"image id {item['image_id']}"})
            x, y, width, height = map(number_or_nan, item.get("bbox") or [None] * 4)
            size = read_size(image.get("width"), image.get("height"))
            yield Annotation(
                (str(image["file_name"]),), [RawBox((x, y, x + width, y + height), True, size)]
            )
    except ConfigError:
        raise
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            raise unknown_format(where, "it is JSON Lines") from None
        raise ConfigError(
            f"{where}, line {error.lineno}: malformed JSON: {error.msg}. Export it again."
        ) from None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise unknown_format(
            where,
            "it is JSON, but not COCO's, which has images with id and file_name, and annotations "
            "with image_id and a bbox of four numbers",
        ) from None
