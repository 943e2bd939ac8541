"""Says what made Pillow do the work, once for each place in the user's code."""

import mmap
import os
import sys
import sysconfig
import traceback
import zlib

import PIL

_PILLOW, _OURS = (os.path.dirname(path) + os.sep for path in (PIL.__file__, __file__))
_explained: mmap.mmap | None = None  # A byte for each hash of a place. Forked workers share it.


def set_explaining(is_on: bool) -> None:
    global _explained
    _explained = (_explained or mmap.mmap(-1, 1 << 20)) if is_on else None


def is_explaining() -> bool:
    return _explained is not None


def explain(reason: str = "the kernel does not record this call with these arguments") -> None:
    if (explained := _explained) is None:
        return
    call, callers = "the image's core", []
    for frame, line in traceback.walk_stack(sys._getframe()):
        code = frame.f_code
        if not code.co_filename.startswith((_PILLOW, _OURS)):
            callers.append(f"{code.co_filename}:{line}")
        elif code.co_filename.startswith(_PILLOW) and not callers:
            call = code.co_qualname
    libraries = ("<frozen", sysconfig.get_path("stdlib") + os.sep)
    own = [c for c in callers if not c.startswith(libraries) and "-packages" + os.sep not in c]
    place = " by way of ".join(dict.fromkeys(own[:1] + callers[:1]))
    if not explained[slot := zlib.crc32(os.fsencode(place)) % len(explained)]:
        explained[slot] = 1
        warn("%s: Pillow does the work of %s, because %s.", place, call, reason)


def warn(message: str, *args: object) -> None:
    # Every Python that `run` starts imports this module, and few of them have anything to say.
    from inception_input.errors import log

    log.warning(message, *args)
