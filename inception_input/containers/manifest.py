"""The manifest that make_shards leaves beside its shards. docs/formats.md describes it."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from inception_input.errors import ConfigError, require_version
from inception_input.files.text import parse_json

FILE_NAME = "manifest.json"
FORMAT_VERSION = 1
_FORMAT = "inception-input manifest"


class ClassName(NamedTuple):
    """A class."""

    name: str  # The folder or synset.
    text: str  # For people.


class DamagedManifest(ConfigError):
    """A manifest of ours cannot be read."""


@dataclass(frozen=True)
class Manifest:
    """The classes and shards that one run of make_shards wrote."""

    classes: dict[int, ClassName]  # By stored label.
    subsets: dict[str, dict[str, int]]  # Each shard's count of records.
    targets: tuple[str, ...] = ()  # In place of a class: label_maps, numbers or multilabel.

    def encode(self) -> str:
        content = {
            "format": _FORMAT,
            "version": FORMAT_VERSION,
            "classes": [{"label": label, **c._asdict()} for label, c in self.classes.items()],
            "subsets": {
                name: {"records": sum(shards.values()), "shards": shards}
                for name, shards in self.subsets.items()
            },
        }
        content |= {"targets": self.targets} if self.targets else {}
        return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def decode_manifest(data: bytes, path: str) -> Manifest | None:
    """Returns None for another tool's file of the same name."""
    if _FORMAT.encode() not in data:
        return None
    try:
        content: dict[str, Any] = parse_json(data)
        require_version(content["version"], [FORMAT_VERSION], path)
        return Manifest(
            {
                int(c["label"]): ClassName(str(c["name"]), str(c["text"]))
                for c in content["classes"]
            },
            {name: dict(subset["shards"]) for name, subset in content["subsets"].items()},
            tuple(content.get("targets", ())),
        )
    except ConfigError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedManifest(
            f"{path} is damaged ({error!r}). Run make_shards again, or remove the file and set "
            "num_classes."
        ) from None
