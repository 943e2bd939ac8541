"""Plain Python values as features of an Example, and back again.

An Example has only flat lists. So a value that is a list gets a second feature with its shape, and
one that no flat list can hold is stored as JSON.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from inception_input.containers.example import BYTES, FLOATS, INTS, Feature

SHAPE, JSON = "@shape", "@json"  # Endings of keys.
_KINDS = {"b": INTS, "i": INTS, "f": FLOATS}


def to_features(name: str, value: Any) -> dict[str, Feature]:
    """None gives no feature."""
    if value is None:
        return {}
    if isinstance(value, str | bytes):
        return {name: Feature(BYTES, [_encoded(value)])}
    shape = {name + SHAPE: Feature(INTS, [len(value)])} if isinstance(value, list) else {}
    if shape and value and all(isinstance(item, str | bytes) for item in value):
        return {name: Feature(BYTES, list(map(_encoded, value))), **shape}
    try:
        numbers = np.asarray(value if value != [] else np.empty(0, int))
    except ValueError:  # Its lists differ in length.
        numbers = np.empty((), object)
    if (kind := _KINDS.get(numbers.dtype.kind)) is None:
        return {name + JSON: Feature(BYTES, [json.dumps(value, default=str).encode()])}
    with np.errstate(over="ignore"):
        flat = numbers.astype(np.int64 if kind == INTS else np.float32).ravel().tolist()
    return {name: Feature(kind, flat)} | {key: Feature(INTS, numbers.shape) for key in shape}


def from_features(name: str, features: Mapping[str, Feature]) -> Any:
    """Text, a list of texts, an array, or what JSON gave. Raises KeyError."""
    if name + JSON in features:
        return json.loads(features[name + JSON].values[0])
    (kind, values), shape = features[name], features.get(name + SHAPE)
    if kind == BYTES:
        texts = list(map(_decoded, values))
        return texts[0] if len(texts) == 1 and not shape else texts
    numbers = np.array(values, np.float32 if kind == FLOATS else np.int64)
    return numbers.reshape(shape.values) if shape else numbers


def stack(values: list[Any]) -> Any:
    """One array for numbers of one shape, and otherwise the list."""
    if not all(isinstance(value, np.ndarray) for value in values):
        return values
    if len({value.shape for value in values}) > 1:
        return list(
            map(np.atleast_1d, values)
        )  # An Example cannot tell a number from a list of one.
    stacked = np.stack(values)
    return stacked.astype(np.float32) if stacked.dtype.kind == "f" else stacked


def _encoded(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="backslashreplace")


def _decoded(data: bytes) -> str | bytes:
    """What is no UTF-8, such as a mask's PNG, stays bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
