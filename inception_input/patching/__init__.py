"""Makes programs that use Pillow and torchvision faster, and changes none of their results.

`recorded` is the table from Pillow's calls to the kernel's operations, and `holding` puts its
results into Pillow's images. `pillow`, `tensors` and `batches` have the functions that take the
place of the libraries' own, and `replacing` installs each that passes its trial.
"""

import functools
import sys
import threading
from collections.abc import Iterable
from typing import Any

from PIL import ImageFile

from inception_input.patching import holding
from inception_input.patching.explaining import is_explaining, set_explaining, warn
from inception_input.patching.replacing import Replacement, Undo, replace_all, when_imported
from inception_input.patching.trials import EXPLAINED_DECODING, pillow_replacements

_lock = threading.RLock()
_undos: list[Undo] = []


def patch(explain: bool = False) -> None:
    """Lets the kernel do the work of Pillow's and torchvision's usual calls, with the same results.

    Call it before the images are opened. It also holds in the workers that `multiprocessing` starts
    afterwards. It imports no framework, and a second call only sets `explain`.

    Args:
        explain: Whether to log, once for each place in the program, what made Pillow do the work.
    """
    with _lock:
        if not _undos:
            holding.start()
            _undos.append(holding.stop)
            _replace(pillow_replacements())
            when_imported("torch", _patch_batches, _undos)
            for package in "torchvision.transforms", "torchvision.transforms.v2":
                when_imported(package, functools.partial(_patch_torchvision, package), _undos)
            when_imported("multiprocessing.process", _patch_spawned_processes, _undos)
        if explain and not hasattr(ImageFile.ImageFile.load, "__wrapped__"):
            _replace([EXPLAINED_DECODING])
        set_explaining(explain)


def unpatch() -> None:
    """Undoes `patch()`. Images that were made meanwhile stay good."""
    with _lock:
        set_explaining(False)
        while _undos:
            _undos.pop()()


def _replace(replacements: Iterable[Replacement]) -> None:
    was_explaining = is_explaining()
    set_explaining(False)
    left = replace_all(replacements, _undos)
    set_explaining(was_explaining)
    if left:
        warn(
            "patch() leaves %s unchanged, because the installed code is not what it expects. "
            "Results are the same, but they come more slowly.",
            ", ".join(left),
        )


def _patch_batches() -> None:
    from inception_input.patching.batches import batch_replacements

    _replace(batch_replacements())


def _patch_torchvision(package: str) -> None:
    from inception_input.patching.tensors import torchvision_replacements

    _replace(torchvision_replacements(package))


class _PatchWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return patch, (is_explaining(),)


def _patch_spawned_processes() -> None:
    """A new process inherits this dictionary, by pickle unless it is forked."""
    process = sys.modules["multiprocessing.process"]
    process.current_process()._config[__name__] = _PatchWhenUnpickled()
    _undos.append(lambda: process.current_process()._config.pop(__name__, None))
