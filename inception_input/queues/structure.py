"""Examples that are arrays, or tuples and dicts of them, and batches of the same structure."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import DataError, some_of


def stack(items: Sequence[Any], path: str = "example") -> Any:
    """Stacks the values at each place of the structure. `path` is for messages."""
    first = items[0]
    if isinstance(first, Mapping):
        _require_alike(items, Mapping, lambda item: item.keys() == first.keys(), path)
        return {key: stack([item[key] for item in items], f"{path}[{key!r}]") for key in first}
    if isinstance(first, tuple):
        _require_alike(items, tuple, lambda item: len(item) == len(first), path)
        columns = enumerate(zip(*items, strict=True))
        return _like(first, [stack(column, f"{path}[{n}]") for n, column in columns])
    try:
        return _stack_values(items)
    except ValueError:
        shapes = dict.fromkeys(np.asarray(item, object).shape for item in items)
        raise DataError(
            f"cannot batch {path}: its shapes differ ({some_of(shapes)}). Pad or resize it, and "
            "give an example's parts as a tuple or dict, not as a list."
        ) from None


def snapshot(example: Any) -> Any:
    """Copies the arrays, since a generator may reuse them while we read ahead."""
    if isinstance(example, np.ndarray | list):
        return example.copy()
    if isinstance(example, tuple):
        return _like(example, [snapshot(part) for part in example])
    if isinstance(example, dict):
        return {key: snapshot(part) for key, part in example.items()}
    return example


def recut(
    blocks: Iterable[tuple[NDArray[Any], ...]], size: int, keep_rest: bool
) -> Iterator[tuple[NDArray[Any], ...]]:
    """Cuts blocks of columns into batches of `size` rows."""
    rest: tuple[NDArray[Any], ...] | None = None
    for block in blocks:
        columns = tuple(map(np.concatenate, zip(rest, block, strict=True))) if rest else block
        whole = len(columns[0]) - len(columns[0]) % size
        for start in range(0, whole, size):
            yield tuple([column[start : start + size] for column in columns])
        rest = tuple(column[whole:] for column in columns) if whole < len(columns[0]) else None
    if rest and keep_rest:
        yield rest


def _stack_values(values: Sequence[Any]) -> NDArray[Any]:
    # NumPy's own string types would pad each text to the longest, and drop trailing zero bytes.
    return np.array(values, object if isinstance(values[0], str | bytes) else None)


def _like(model: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return type(model)(*parts) if hasattr(model, "_fields") else tuple(parts)


def _require_alike(
    items: Sequence[Any], kind: type, alike: Callable[[Any], bool], path: str
) -> None:
    for item in items:
        if not isinstance(item, kind) or not alike(item):
            raise DataError(
                f"cannot batch {path}: one is {items[0]!r:.80} and another {item!r:.80}. Give "
                "every example the same parts."
            )
