"""Plain Python values as features of an Example, and back again.

An Example has only flat lists, and one type for text and bytes. So a value that is a list gets a
second feature with its shape, bytes get an empty one as a mark, and a value that no flat list can
hold is stored as JSON. A null is a feature without a list.
"""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from inception_input.containers.example import BYTES, FLOATS, INTS, Feature

SHAPE, JSON, BINARY = "@shape", "@json", "@binary"  # Endings of keys.
NULL = Feature(0, [])
_KINDS = {"b": INTS, "i": INTS, "f": FLOATS}
_TEXT_NAMES = re.compile(r"(^|[./])(txt|text|caption|json|cls|csv|xml|filename)$|^json\.")
_BINARY_NAMES = re.compile(r"(^|\.)(bin|raw|np[yz]|pth?|png|jpe?g|webp|tiff?|bmp|p[bgp]m)$")
_NOT_IN_TEXT = re.compile("[\0-\x08\ufffd]")


def to_features(name: str, value: Any) -> dict[str, Feature]:
    if value is None:
        return {name: NULL}
    shape = {name + SHAPE: Feature(INTS, [len(value)])} if isinstance(value, list) else {}
    items = value if shape else [value]
    if items and all(isinstance(item, str | bytes) for item in items):
        mark = {name + BINARY: NULL} if isinstance(items[0], bytes) else {}
        return {name: Feature(BYTES, list(map(_encoded, items))), **shape, **mark}
    try:
        numbers = np.asarray((value if _is_numbers(value) else None) if items else np.empty(0, int))
    except ValueError:  # Its lists differ in length.
        numbers = np.empty((), object)
    if (kind := _KINDS.get(numbers.dtype.kind)) is None:
        return {name + JSON: Feature(BYTES, [json.dumps(value, default=str).encode()])}
    with np.errstate(over="ignore"):
        flat = numbers.astype(np.int64 if kind == INTS else np.float32).ravel().tolist()
    return {name: Feature(kind, flat)} | {key: Feature(INTS, numbers.shape) for key in shape}


def from_features(name: str, features: Mapping[str, Feature], column: type | None = None) -> Any:
    """None, text or bytes, a list of them, an array, or what JSON gave. Raises KeyError.

    `column` is what `column_type` found for this feature.
    """
    if name + JSON in features:
        return json.loads(features[name + JSON].values[0])
    (kind, values), shape = features[name], features.get(name + SHAPE)
    if not kind:
        return np.array(np.nan, np.float32) if column is float else None
    if kind == BYTES:
        if column is not bytes and name + BINARY not in features:
            values = [value.decode(errors="surrogateescape") for value in values]
        return values[0] if len(values) == 1 and not shape else list(values)
    numbers = np.array(values, np.float32 if kind == FLOATS or column is float else np.int64)
    return numbers.reshape(shape.values) if shape else numbers


def column_type(name: str, first: Iterable[Mapping[str, Feature]]) -> type | None:
    """`bytes` or `float` if all of a feature's values are to be that.

    Where the container has no types, its name and its `first` records decide once for all rows.
    """
    found = [features[name] for features in first if name in features]
    if any(kind == FLOATS and len(values) == 1 for kind, values in found):
        return float
    texts = (v.decode(errors="replace") for kind, values in found if kind == BYTES for v in values)
    is_binary = _BINARY_NAMES.search(name) or any(map(_NOT_IN_TEXT.search, texts))
    return bytes if is_binary and not _TEXT_NAMES.search(name) else None


def stack(values: list[Any]) -> Any:
    """One array for numbers of one shape, and otherwise a list."""
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    if len({array.shape for array in arrays}) > 1:
        # An Example cannot tell a number from a list of one.
        return [np.atleast_1d(v) if isinstance(v, np.ndarray) else v for v in values]
    has_floats = any(array.dtype.kind == "f" for array in arrays)
    if has_floats and len(arrays) + sum(value is None for value in values) == len(values):
        nothing = np.full(arrays[0].shape, np.nan)
        return np.array([nothing if value is None else value for value in values], np.float32)
    if len(arrays) == len(values):
        return np.stack(arrays)
    return [v.item() if isinstance(v, np.ndarray) and not v.shape else v for v in values]


def _is_numbers(value: Any) -> bool:
    """Given one long text among many numbers, NumPy would make each as long."""
    leaves = [value]
    while leaves and all(isinstance(leaf, list) for leaf in leaves):
        leaves = list(itertools.chain.from_iterable(leaves))
    return set(map(type, leaves)) <= {int, float, bool}


def _encoded(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
