"""The settings and steps that other targets than a class cannot follow."""

from inception_input.config import Config
from inception_input.containers.parsing import Parser
from inception_input.errors import ConfigError, log
from inception_input.transforms.composition import Views, walk
from inception_input.transforms.functions import InPython, Map


def check_settings(config: Config, training: bool, parser: Parser) -> None:
    """Raises ConfigError for a setting or a step that the targets cannot follow."""
    needs_class = ("class_balance", "mixup_alpha", "cutmix_alpha") if training else ()
    other = "label_maps" if parser.maps else "label_type" if parser.targets else None
    cause = other or ("unlabelled" if config.unlabelled else None)
    if cause and (name := next((name for name in needs_class if getattr(config, name)), None)):
        raise ConfigError(
            f"class_balance, mixup_alpha and cutmix_alpha need labels, with one class for each "
            f"image. Turn {name} off, or leave out {cause}."
        )
    if other and config.label_offset and not (parser.targets and parser.targets.form == "names"):
        raise ConfigError(f"with {cause}, values arrive as they are stored. Unset label_offset.")
    transform = config.transform if training else config.eval_transform
    if not (parser.maps and transform):
        return
    for step in walk([transform]):
        if isinstance(step, Map | InPython) or (isinstance(step, Views) and step.transforms[1:]):
            raise step.refusal(
                "a label map cannot follow it, since it may move pixels in ways that we do not "
                "see. With label_maps, use native steps and one view"
            )
        if step.map_fill not in (None, config.ignore_label, [config.ignore_label]):
            raise step.refusal(
                f"it fills masks with {step.map_fill}, but a label map is filled with "
                f"ignore_label, which is {config.ignore_label}. Make the two alike"
            )
    if config.ignore_label == 255 < (parser.num_classes or 0):
        log.warning(
            "padding in label maps gets ignore_label, 255, which is one of the %d classes. Set "
            "ignore_label to -1 or to %d.",
            *[parser.num_classes] * 2,
        )
