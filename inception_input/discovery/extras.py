"""What goes with each loose image: its label map, its table's cells, and the files beside it."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from inception_input.containers.folder import Extras
from inception_input.containers.targets import MAP_KEY, NAME
from inception_input.discovery.labels.cells import read_values, spare_titles
from inception_input.discovery.labels.image_labels import Labelling
from inception_input.discovery.map_pairing import may_be_map, pair_maps
from inception_input.discovery.names import FoundFile, stem
from inception_input.discovery.site import Site, split_names
from inception_input.discovery.tree import divide_images, split
from inception_input.errors import ConfigError, as_flag, some_of
from inception_input.storage import backends

_ALWAYS_THERE = ("filename", "boxes")
_USUAL_SIDES = ("txt", "json")


def find_extras(
    site: Site, files: Sequence[FoundFile], tables: Sequence[Labelling], others: Sequence[str]
) -> tuple[list[Extras], list[str]]:
    """Those that the settings ask for, and the titles of the tables' spare columns.

    `others` are the files that may lie beside the images. Raises ConfigError.
    """
    config, keeps_all = site.wanted, site.options.features is None and not site.is_old
    features = [name for name in split_names(config.features) if name not in _ALWAYS_THERE]
    titles = list(dict.fromkeys(title for table in tables for title in spare_titles(table)))
    keys = site.target_keys or titles * (config.label_type != "class")
    lists = set(keys) - set(features) if config.label_type == "multilabel" else ()
    column = [config.label_maps] if config.label_maps and not site.map_folders else []
    needed = [*features, *site.target_keys, *column]
    extras = {file: Extras({}, {}) for file in files}
    for table in tables:
        found = read_values(
            table, list(dict.fromkeys([*needed, *titles * keeps_all])), [*needed, *keys], lists
        )
        for file in extras.keys() & found.keys():
            extras[file].values.update(found[file])
            if column and (name := extras[file].values.pop(column[0], None)):
                path = backends.join(posixpath.dirname(table.path), str(name))
                extras[file].files[MAP_KEY] = backends.normalise(path)
    in_tables = {name for each in extras.values() for name in each.values}
    lacking = [name for name in (*features, *site.target_keys) if name not in in_tables]
    if lacking or keeps_all:
        _add_side_files(site, extras, others, lacking, titles)
    if site.map_folders:
        maps = [
            tree.path(posixpath.join(folder, name))
            for tree, start in map(site.tree_of, site.map_folders)
            for folder, listing in tree.walk(start).items()
            for name in filter(may_be_map, split(listing.files))
        ]
        _add_maps(site, extras, maps)
    elif column and not any(MAP_KEY in each.files for each in extras.values()):
        raise ConfigError(
            f"label_maps is {column[0]!r}, which is neither a folder nor a column of a label "
            "table. Give the folder with a map for each image."
        )
    site.account.use(path for each in extras.values() for path in each.files.values())
    return list(extras.values()), titles


def files_beside(site: Site, names: Iterable[str]) -> list[str]:
    """The other files in the folders of images that someone has listed."""
    folders = sorted(set(map(posixpath.dirname, names)))
    others = ((folder, divide_images(site.tree.listing(folder))[1]) for folder in folders)
    return [posixpath.join(folder, name) for folder, some in others for name in some]


def _add_side_files(
    site: Site,
    extras: dict[FoundFile, Extras],
    others: Sequence[str],
    names: Sequence[str],
    titles: Sequence[str],
) -> None:
    """A feature is named by its file's ending, or is a field of the JSON file, as in a tar."""
    beside: dict[str, dict[str, str]] = defaultdict(dict)
    stems = {stem(file.path) for file in extras}
    for path in map(site.tree.path, others):
        folder, name = posixpath.split(path)
        for dot in (n for n, letter in enumerate(name) if letter == "."):
            if (key := stem(f"{folder}/{name[:dot]}")) in stems:
                beside[name[dot + 1 :].lower()][key] = path
    wanted = {name if name in beside else "json" for name in names}
    if "json" in wanted - beside.keys():
        unknown = next(name for name in names if name not in beside)
        raise ConfigError(
            f"the images in {site.tree.root} have no column or feature {unknown!r}. There are "
            f"{some_of([*titles, *beside, *_ALWAYS_THERE], 40)}. Name one of those."
        )
    usual = _USUAL_SIDES + ("cls",) * (site.wanted.label_type != "class")
    wanted |= beside.keys() & usual if site.options.features is None and not site.is_old else set()
    for file, each in extras.items():
        key = stem(file.path)
        each.files.update({end: beside[end][key] for end in sorted(wanted) if key in beside[end]})


def _add_maps(site: Site, extras: dict[FoundFile, Extras], maps: Sequence[str]) -> None:
    """An image without a map is a bad record, which names the map that it would have had."""
    images = [backends.normalise(file.path) for file in extras]
    top = posixpath.commonpath(site.map_folders) if site.map_folders[1:] else site.map_folders[0]
    found = pair_maps(images, maps, top)
    owners: dict[str, set[str]] = defaultdict(set)
    for image, some in zip(images, found, strict=True):
        if len(some) > 1:
            raise ConfigError(
                f"{image} has several label maps: {some_of(some, 3)}. Keep one of them in {top}."
            )
        if some and len(sharers := owners[some[0]]) < 2:
            sharers.add(image)
    for path, sharers in owners.items():
        if len(sharers) > 1:
            raise ConfigError(
                f"{path} could be the label map of {' and of '.join(sorted(sharers))}. Give each "
                "image its own, in folders that are named as those of the images are."
            )
    lacking = [image for image, some in zip(images, found, strict=True) if not some]
    if len(lacking) > max(len(images) / 2, site.config.max_bad_records) or not owners:
        raise ConfigError(
            f"{len(lacking):,} of {len(images):,} images have no label map in {top}, such as "
            f"{lacking[0]}. Name each map as its image is named, with or without a mark such as "
            f"_mask, or give {as_flag('max_bad_records', len(lacking))} to go on without them."
        )
    suffix = Counter(posixpath.splitext(path)[1] for path in owners).most_common(1)[0][0]
    for (file, each), some in zip(extras.items(), found, strict=True):
        if some:
            each.files[MAP_KEY] = some[0]
        else:
            each.values[MAP_KEY + NAME] = backends.join(top, stem(file.name) + suffix)
