"""The classes of shards: stored names, labels that are words, and a list that both must fit."""

import dataclasses
from collections.abc import Callable, Mapping

from inception_input.containers.example import BYTES, Feature
from inception_input.containers.manifest import ClassName
from inception_input.containers.parsing import Parser
from inception_input.discovery import kinds, label_scan
from inception_input.discovery.labels.class_lists import read_class_list
from inception_input.discovery.labels.classes import LONGEST_LABEL, clean_labels, order_classes
from inception_input.discovery.names import is_id
from inception_input.discovery.opening import first_records
from inception_input.discovery.site import Site
from inception_input.discovery.source import Source, Trained, numbered
from inception_input.errors import ConfigError, some_of

_FIRST_LABELS = 8


def with_classes(site: Site, source: Source, trained: Callable[[], Trained | None]) -> Source:
    """Names the classes. Raises ConfigError if two witnesses to them cannot be matched by name."""
    config, where = site.config, source.shards.files[0].path
    if config.unlabelled:
        return dataclasses.replace(source, classes={})
    labels = _first_labels(source)
    length = min((len(label.values) for label in labels), default=0)
    source = dataclasses.replace(
        source, parser=dataclasses.replace(source.parser, label_length=length)
    )
    # One word among numbers is a bad label, and no reason to number the classes anew.
    has_words = not source.classes and bool(labels) and all(map(_is_word, labels))
    if has_words:
        firsts = (label.values[0][: LONGEST_LABEL + 1].decode(errors="replace") for label in labels)
        texts = set(firsts)
        clean_labels(where, texts, texts)
    keys = " or else ".join(map(repr, source.parser.label_keys))
    source = dataclasses.replace(source, report=f"labels from the feature {keys}.")
    if path := site.locate(config.labels_file):
        site.account.use([path])
        return _follow_list(site, source, path, has_words)
    is_own = source.manifest and not site.sharding  # One manifest serves all subsets.
    if (
        (has_words or source.classes)
        and not is_own
        and (training := trained())
        and training.classes
    ):
        if has_words and not site.sharding:  # Another word is then a bad record, and needs no scan.
            return _name_words(source, training.classes)
        source = _number_words(site, source) if has_words else source
        return follow_classes(source, training.classes, "the training subset")
    return _number_words(site, source) if has_words else source


def _number_words(site: Site, source: Source) -> Source:
    config, where = site.config, source.shards.files[0].path
    counts = label_scan.count_text_labels(source.shards, source.parser, config.cache_dir)
    names = counts if site.is_old else clean_labels(where, counts.keys(), ())
    ordered = order_classes(names, config.class_order, in_table=not site.is_old)
    return _name_words(source, numbered(ordered))


def follow_classes(source: Source, classes: Mapping[int, ClassName], witness: str) -> Source:
    """Gives each class of the source the label that it has in `classes`, matching them by name.

    Raises:
        ConfigError: if the source has a class that `witness`, whose classes those are, lacks.
    """
    cure = "List all classes by these names in labels_file."
    own, moved = source.classes, match_classes(source, classes, witness, cure)
    parser = source.parser
    if any(label != new for label, new in moved.items()):
        stored = parser.label_map or [(str(label), label) for label in own]
        parser = dataclasses.replace(parser, label_map=tuple((x, moved[n]) for x, n in stored))
    return dataclasses.replace(
        source, parser=parser, classes=dict(classes), classes_are_complete=True
    )


def match_classes(
    source: Source, classes: Mapping[int, ClassName], witness: str, cure: str
) -> dict[int, int]:
    """For each label of the source, that of its class in `classes`. Raises as `follow_classes`."""
    own = source.classes
    labels = {name: label for label, known in reversed([*classes.items()]) for name in known[::-1]}
    labels |= {known.name: label for label, known in reversed([*classes.items()])}
    if all(label in classes and set(classes[label]) & set(own[label]) for label in own):
        return {label: label for label in own}
    if extra := [known.name for known in own.values() if labels.keys().isdisjoint(known)]:
        where = source.shards.files[0].path
        raise ConfigError(
            f"{where} has classes that {witness} lacks: {some_of(extra)}. Its classes are "
            f"[{some_of(known.name for known in own.values())}], and those of {witness} are "
            f"[{some_of(known.name for known in classes.values())}]. {cure}"
        )
    return {label: labels.get(name, labels.get(text, 0)) for label, (name, text) in own.items()}


def _follow_list(site: Site, source: Source, path: str, has_words: bool) -> Source:
    own, config = source.classes, site.config
    listed = read_class_list(path, site.watcher, {known.name for known in own.values()})
    # Matched by name, the first class of the list is delivered as the label 0.
    by_place = dict(enumerate(listed.classes.values(), config.label_offset))
    if has_words:
        return _name_words(source, listed.classes if site.is_old else by_place)
    if own and not site.is_old:
        if all(is_id(known.name) and known.name not in listed.names for known in own.values()):
            named = {label: listed.classes.get(int(known.name)) for label, known in own.items()}
            source = dataclasses.replace(
                source, classes={n: known or own[n] for n, known in named.items()}
            )
        agrees = all(listed.classes.get(n, [None])[0] == known.name for n, known in own.items())
        return follow_classes(source, listed.classes if agrees else by_place, path)
    source = dataclasses.replace(source, classes=listed.classes, classes_are_complete=True)
    places = list(map(str, listed.classes))
    if all(map(is_id, listed.names)) and listed.names != places and not site.is_old:
        found = label_scan.all_labels(source.shards, source.parser, config.cache_dir)
        if set(map(int, listed.names)).issuperset(found[found >= 0].tolist()):
            return _name_words(source, by_place)  # The numbers are themselves the names.
    return source


def _name_words(source: Source, classes: Mapping[int, ClassName]) -> Source:
    label_map = tuple((known.name, label) for label, known in classes.items())
    parser = dataclasses.replace(source.parser, label_map=label_map)
    return dataclasses.replace(source, parser=parser, classes=classes, classes_are_complete=True)


def _first_labels(source: Source) -> list[Feature]:
    """Remote TFRecords with the usual features are spared the request."""
    is_usual = source.kind == kinds.TFRECORD and source.parser.label_keys == Parser.label_keys
    if is_usual and (source.manifest or not source.shards.files[0].local):
        return []
    labels = map(source.parser.stored_label, first_records(source, _FIRST_LABELS))
    return [label for label in labels if label and label.values]


def _is_word(label: Feature) -> bool:
    if label.kind != BYTES or len(label.values) != 1:
        return False
    return not label.values[0].removeprefix(b"\xef\xbb\xbf").strip().lstrip(b"-").isdigit()
