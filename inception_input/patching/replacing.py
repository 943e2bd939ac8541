"""Replaces functions of other libraries, each only after it has been compared with the original."""

import functools
import importlib.machinery
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

Function = Callable[..., Any]
Undo = Callable[[], None]


class Replacement(NamedTuple):
    module: str
    name: str  # Within the module, such as "Image.resize".
    ours: Function  # It gets the original, and then the call's arguments.
    # It calls the original or ours, which its second argument tells, and gives plain values.
    trial: Callable[[Function, bool], object]


def replace_all(replacements: Iterable[Replacement], undos: list[Undo]) -> list[str]:
    """Returns the names of those that differ or are not where we expect them."""
    left = []
    for replacement in replacements:
        try:
            undos.append(_replace(replacement))
        except Exception:  # Whatever another version does to the trial, the original is safe.
            left.append(f"{replacement.module}.{replacement.name}")
    return left


def _replace(replacement: Replacement) -> Undo:
    module = sys.modules[replacement.module]
    *path, name = replacement.name.split(".")
    owner = functools.reduce(getattr, path, module)
    function = getattr(owner, name)
    library = replacement.module.partition(".")[0]
    if function.__closure__ or not function.__globals__["__name__"].startswith(f"{library}."):
        raise LookupError("someone else has replaced it")
    is_inherited = name not in vars(owner)
    original = function if is_inherited else _copy_of(function)
    ours = functools.partial(replacement.ours, original)
    if replacement.trial(ours, True) != replacement.trial(original, False):
        raise ValueError("it differs")
    if is_inherited:  # The other heirs stay as they are.
        setattr(owner, name, functools.wraps(function)(lambda self: ours(self)))
        return lambda: delattr(owner, name)
    # The function keeps its identity and gets other code. So names that were imported earlier
    # reach ours too, and they can still be pickled.
    function.__kwdefaults__ = {**(original.__kwdefaults__ or {}), "_ours": ours}
    function.__code__, function.__wrapped__ = _forward.__code__, original

    def undo() -> None:
        function.__code__, function.__kwdefaults__ = original.__code__, original.__kwdefaults__
        del function.__wrapped__

    return undo


def _forward(*args: Any, _ours: Function, **kwargs: Any) -> Any:
    return _ours(*args, **kwargs)


def _copy_of(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(copy, function)
    del copy.__wrapped__  # type: ignore[attr-defined]
    return copy


def when_imported(name: str, action: Callable[[], None], undos: list[Undo]) -> None:
    """Acts at once if the module is there, and else as soon as the program has imported it."""
    if name in sys.modules:
        return action()
    watcher = _Watcher(name, action)
    sys.meta_path.insert(0, watcher)
    return undos.append(watcher.leave)


class _Watcher:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name or self not in sys.meta_path:
            return None
        later = [
            f for f in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(f, "find_spec")
        ]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader.exec_module = functools.partial(self._run, spec.loader)  # type: ignore[method-assign]
        return spec

    def _run(self, loader: importlib.machinery.SourceFileLoader, module: types.ModuleType) -> None:
        del loader.exec_module
        loader.exec_module(module)
        if self in sys.meta_path:
            self.leave()
            self._action()

    def leave(self) -> None:
        # Another thread's import may be going through the old list.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
