"""Patches each Python that `inception-input run` starts, which finds it through PYTHONPATH."""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):  # The one that this file hides.
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)
        _patch()


def _patch() -> None:
    if not importlib.util.find_spec("PIL"):
        return
    try:
        from inception_input import patch
    except ImportError as error:
        sys.stderr.write(
            f"inception-input run: {sys.executable} runs unpatched ({error}). Install "
            "inception-input for it.\n"
        )
    else:
        patch(explain=os.environ.get("INCEPTION_INPUT_EXPLAIN") == "1")


if __name__ == "sitecustomize":
    _start()
