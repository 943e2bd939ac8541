"""Checkpoint files. docs/formats.md describes them."""

import dataclasses
import io
import json
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import ConfigError, DataError, require_version
from inception_input.files.atomic import atomic_file
from inception_input.files.text import parse_json

FORMAT_VERSION = 1
_NAME = re.compile(r"checkpoint-(\d+)\.npz")

# Arrays by group, in the order of the model's variables. Keras's names vary from build to build.
Groups = dict[str, list[NDArray[Any]]]


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on after `step` steps."""

    step: int
    model: str
    num_classes: int
    optimizer: str
    input_states: list[dict[str, Any]]  # For each rank, what sets its state apart from rank 0's.
    arrays: Groups  # Under "weights/<group>", "averages/<group>" and "optimizer".
    # Whether the weights of EfficientNet's first layer were in use. Release 0.1.0 stored those of a
    # pretrained model, but trained without them.
    normalises: bool = False

    def input_state(self, rank: int) -> dict[str, Any]:
        """The state with which a rank's Pipeline resumes."""
        own = self.input_states[rank] if rank < len(self.input_states) else {"bad_records": 0}
        return self.input_states[0] | own

    def groups(self, kind: str) -> Groups:
        """The "weights" or the "averages", by group."""
        return {
            name.partition("/")[2]: arrays
            for name, arrays in self.arrays.items()
            if name.startswith(f"{kind}/")
        }


def list_checkpoints(folder: Path) -> list[Path]:
    """The oldest first."""
    steps = {
        path: int(m[1]) for path in folder.glob("checkpoint-*") if (m := _NAME.fullmatch(path.name))
    }
    return sorted(steps, key=steps.__getitem__)


def newest_checkpoint(path: Path) -> Path | None:
    """`path` is a train_dir, or a checkpoint itself."""
    return path if path.is_file() else next(reversed(list_checkpoints(path)), None)


def save_checkpoint(folder: Path, checkpoint: Checkpoint, keep: int) -> Path:
    """Writes a checkpoint, and then removes all but the newest `keep`. Raises OSError."""
    about = {"version": FORMAT_VERSION} | {
        k: v for k, v in vars(checkpoint).items() if k != "arrays" and v is not False
    }
    content: dict[str, Any] = {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)}
    for group, arrays in checkpoint.arrays.items():
        content |= {f"{group}/{number:05d}": array for number, array in enumerate(arrays)}
    path = folder / f"checkpoint-{checkpoint.step:08d}.npz"
    with atomic_file(path) as file:
        np.savez(file, **content)
    for old in list_checkpoints(folder)[:-keep]:
        old.unlink()
    return path


def load_checkpoint(path: Path) -> Checkpoint:
    """Reads a checkpoint, and verifies the checksum of each array.

    Raises:
        DataError: The file is damaged. The message names the newest sound checkpoint before it.
        ConfigError: A later release wrote it.
        OSError: It cannot be opened.
    """
    with path.open("rb") as file:
        try:
            return _as_trained(_decode(file, path))
        except ConfigError:
            raise
        except Exception as error:  # Damage reaches zipfile, zlib and NumPy in many ways.
            raise DataError(
                f"{path} is damaged, or no checkpoint ({type(error).__name__}). {_advise(path)}"
            ) from error


def _decode(file: BinaryIO, path: Path) -> Checkpoint:
    with zipfile.ZipFile(file) as archive:

        def read(name: str) -> NDArray[Any]:
            array: NDArray[Any] = np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            return array

        about = parse_json(read("about.npy").tobytes())
        require_version(about.pop("version"), [FORMAT_VERSION], path)
        arrays = defaultdict(list)
        for name in sorted(set(archive.namelist()) - {"about.npy"}):
            arrays[name.rpartition("/")[0]].append(read(name))
    checkpoint = Checkpoint(**about, arrays=dict(arrays))
    if not {"weights/backbone", "averages/logits", "optimizer"} <= arrays.keys():
        raise ValueError("some of its arrays are missing")
    return checkpoint


def _as_trained(checkpoint: Checkpoint) -> Checkpoint:
    """Gives an EfficientNet that ignored its stored mean and variance the ones that it did use."""
    if checkpoint.normalises or not checkpoint.model.startswith("EfficientNetB"):
        return checkpoint
    arrays = dict(checkpoint.arrays)
    for name in ("weights/backbone", "averages/backbone"):
        mean, variance, *rest = arrays[name]
        arrays[name] = [np.zeros_like(mean), np.ones_like(variance), *rest]
    return dataclasses.replace(checkpoint, arrays=arrays)


def _advise(damaged: Path) -> str:
    saved = list_checkpoints(damaged.parent)
    older = saved[: saved.index(damaged)] if damaged in saved else []
    to_remove = "it"
    for path in reversed(older):
        try:
            with path.open("rb") as file:
                _decode(file, path)
        except Exception:
            to_remove += f" and {path.name}"
        else:
            return f"Remove {to_remove} to go on from {path}."
    return f"No sound checkpoint comes before it. Restore it, or remove {to_remove} to start anew."
