#!/usr/bin/env python3
"""Writes docs/settings.md from the schemas."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from inception_input.config.loading import SETTINGS
from inception_input.files.atomic import write_atomically
from inception_input.schema import Setting, settings_of
from inception_input.sharding.options import ShardOptions

PATH = Path(__file__).resolve().parent.parent / "docs" / "settings.md"
INTRODUCTION = """\
# Settings

`tools/write_settings_doc.py` generates this page from the schemas.

A setting has one name, which is its YAML key, its `load_config` keyword and its flag. A flag or
keyword outranks the YAML file, which outranks the default. In YAML a setting may stand under any of
the sections below, or outside them all. `--config` and `load_config` take a path, or a bundled
name such as `imagenet` or `deit`. Flags are written `--name=value`, `--name` or `--noname`; a
range is written `--area_range=0.3,1`.

"""


def tables(settings: Iterable[Setting]) -> str:
    listed = list(settings)
    parts = []
    for section in dict.fromkeys(setting.section for setting in listed):
        rows = (
            f"| `{s.name}` | {s.default_text} | {s.description} |".replace("*", "\\*")
            for s in listed
            if s.section == section
        )
        head = [f"### {section}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
        parts.append("\n".join(itertools.chain(head, rows)) + "\n")
    return "\n".join(parts)


def page() -> str:
    return (
        f"{INTRODUCTION}## The pipeline, training and evaluation\n\n{tables(SETTINGS.values())}\n"
        f"## make_shards\n\nThese are flags only.\n\n{tables(settings_of(ShardOptions).values())}"
    )


if __name__ == "__main__":
    write_atomically(PATH, page())
