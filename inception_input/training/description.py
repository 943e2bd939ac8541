"""model.json, which says what a run's model takes and what its outputs mean."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from inception_input.config import Config
from inception_input.containers.manifest import ClassName
from inception_input.discovery.names import is_synset
from inception_input.discovery.source import Source
from inception_input.errors import ConfigError, DataError, require_version
from inception_input.files.atomic import write_atomically
from inception_input.files.text import parse_json
from inception_input.training.inputs import describe_inputs
from inception_input.transforms.recipe import LEVELS
from inception_input.transforms.yaml_form import to_plain

FILE_NAME = "model.json"
FORMAT_VERSION = 1
_FORMAT = "inception-input model description"

Classes = list[ClassName | None]  # By output. None marks an output that no class has.


@dataclass(frozen=True)
class Description:
    """What prediction needs to know beyond the settings and the weights."""

    classes: Classes
    exif: Literal["auto", "apply", "ignore"]  # Whether new photos must be turned upright.


def name_outputs(config: Config, source: Source | None, num_classes: int) -> Classes:
    """The class of each output. One whose name the data does not tell is named by its number."""
    known = source.classes if source else {}
    is_complete = bool(known) and source is not None and source.classes_are_complete
    return [
        known.get(output + config.label_offset)
        or (None if is_complete else ClassName(str(output), str(output)))
        for output in range(num_classes)
    ]


def describe(config: Config, source: Source | None, num_classes: int) -> Description:
    """Describes the model that these settings train on this data."""
    classes = name_outputs(config, source, num_classes)
    # For a run of version 1: make_shards turned photos upright, except for ImageNet's.
    is_upright = config.exif == "auto" or (
        config.defaults_version == 1
        and source is not None
        and source.manifest is not None
        and not all(is_synset(known.name) for known in classes if known)
    )
    return Description(classes, "apply" if is_upright else config.exif)


def write_description(folder: Path, description: Description, config: Config) -> None:
    """Writes model.json into a train_dir. Raises OSError."""
    view = describe_inputs(config).evaluation
    scaling = LEVELS if view.dtype == "uint8" else view.scaling
    steps: Any = to_plain(config.eval_transform) or {
        "central_fraction": config.central_fraction,
        "image_size": view.size[0] if view.size and len(set(view.size)) == 1 else view.size,
        "resize_grid": config.resize_grid,
        "dct_method": config.dct_method,
    }
    content = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "model": config.model,
        "input": {
            "shape": [*(view.size or ()), view.channels],
            "dtype": view.dtype,
            "black": scaling.black[: view.channels].round(6).tolist(),
            "white": (scaling.black + 255 * scaling.per_level)[: view.channels].round(6).tolist(),
            "exif": description.exif,
            "steps": steps,
        },
        "output": "logits",
        "classes": [known and known.name for known in description.classes],
        "texts": [known and known.text for known in description.classes],
    }
    write_atomically(folder / FILE_NAME, json.dumps(content, indent=1) + "\n")


def is_description(start: bytes) -> bool:
    """Whether a file that starts so is one that `write_description` wrote."""
    return _FORMAT.encode() in start


def read_description(folder: Path) -> Description | None:
    """Reads a train_dir's model.json. Runs of release 0.1.0 have none.

    Raises:
        ConfigError: A later release wrote the file.
        DataError: The file is damaged.
    """
    if not (path := folder / FILE_NAME).exists():
        return None
    try:
        content = parse_json(path.read_bytes())
        require_version(content["version"], [FORMAT_VERSION], path)
        classes = [
            None if name is None else ClassName(str(name), str(text))
            for name, text in zip(content["classes"], content["texts"], strict=True)
        ]
        return Description(classes, content["input"]["exif"])
    except ConfigError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{path} is damaged ({error!r}). Run the train command again, which writes it anew."
        ) from None
