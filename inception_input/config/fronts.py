"""Which settings each way in honours, so that none takes a keyword and then ignores it."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from inception_input.config.loading import SETTINGS, load_config
from inception_input.config.names import advise_on_name
from inception_input.config.settings import Config
from inception_input.errors import ConfigError, sentence
from inception_input.schema import Setting

PIPELINE_SECTIONS = ("data", "order", "image", "workers", "faults")
SOURCE_SETTINGS = ("mixture", "filters", "keep_keys", "index_file")  # Of the section data.


def choose_settings(honours: Collection[str], without: Collection[str] = ()) -> dict[str, Setting]:
    """The settings that `honours` names, singly or by section, less those in `without`."""
    sections = {declared.section for declared in SETTINGS.values()}
    if unknown := {*honours, *without} - sections - SETTINGS.keys():
        raise KeyError(f"there are no such settings or sections: {sorted(unknown)}")
    return {
        name: declared
        for name, declared in SETTINGS.items()
        if (name in honours or declared.section in honours) and name not in without
    }


def refusal(name: str, front: str, known: Collection[str], form: str = "{}") -> str:
    """Why `front` does not take a keyword or a flag, which `form` spells."""
    if name in SETTINGS:
        return f"{front} does not use {form.format(name)}, so it would have no effect."
    advice = advise_on_name(name, known, form)
    return sentence(f"{front} has no setting {form.format(name)}{advice}")


class Front:
    """A class or function that takes settings as keywords.

    Args:
        name: As users call it.
        honours: The sections and single settings that it uses.
        without: Settings in those sections that it does not use.
        instead: For some of the settings that it does not use, a sentence on what to do.
    """

    def __init__(
        self,
        name: str,
        honours: Collection[str],
        without: Collection[str] = (),
        instead: Mapping[str, str] | None = None,
    ) -> None:
        self._name, self._instead = name, instead or {}
        self.settings = choose_settings(honours, {*without, *self._instead})

    def check(self, keywords: Collection[str]) -> None:
        """Raises ConfigError for a keyword that this front would ignore."""
        for name in keywords:
            if name not in self.settings:
                cure = self._instead.get(name, "Leave it out." if name in SETTINGS else "")
                raise ConfigError(f"{refusal(name, self._name, self.settings)} {cure}".strip())

    def load_config(self, path: str | os.PathLike[str] | None = None, /, **keywords: Any) -> Config:
        """As `load_config`, after `check`. The file may hold any setting."""
        self.check(keywords)
        return load_config(path, **keywords)
