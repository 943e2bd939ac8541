"""Draws a contact sheet: photos with their boxes and crops, and what the model gets.

  inception-input preview photos --config=imagenet --output=sheet.png

With --subset=validation it shows the evaluation crop. Another --seed shows other records.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL.PngImagePlugin import PngInfo

from inception_input.assembly import open_dataset
from inception_input.commands.flags import config_flags, parse_flags
from inception_input.config import load_config
from inception_input.discovery.splits import is_validation
from inception_input.errors import ConfigError
from inception_input.files.atomic import atomic_path, require_ours
from inception_input.inspection.contact_sheet import draw_contact_sheet
from inception_input.schema import Settings, setting, settings_of

_FLAGS = config_flags(
    ["data", "image", "faults", "seed"],
    without=["features", "mixup_alpha", "cutmix_alpha", "data_format"],
)
_COMMON = ("output", "count", "config", "subset", "transform", "image_size", "seed")
_MARK = b"A preview by inception-input"  # In the file, so that no other picture is replaced.


@dataclass(frozen=True, kw_only=True)
class _Options(Settings):
    output: str = setting("sheet.png", "The PNG or JPEG file to write.")
    count: int = setting(12, "How many photos to show.", at_least=1, at_most=300)


def main(argv: Sequence[str]) -> None:
    """Runs the command, which writes the sheet to --output."""
    own = settings_of(_Options)
    given = parse_flags(argv, [*own.values(), *_FLAGS], __doc__, _COMMON)
    options = _Options(**{name: given.pop(name) for name in own if name in given})
    config = load_config(given.pop("config", None), **given)
    output = Path(options.output).expanduser()
    if output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise ConfigError(f"--output is {options.output!r}, but must end in .png or .jpg")
    require_ours(output, "output", lambda start: _MARK in start)
    source = open_dataset(config, config.subset)
    sheet = draw_contact_sheet(config, source, not is_validation(config.subset), options.count)
    output.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(output) as partial:
        (text := PngInfo()).add_text("Comment", _MARK.decode())
        sheet.save(partial, pnginfo=text, comment=_MARK)
    print(f"Wrote {output}")
