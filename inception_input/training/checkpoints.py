"""Checkpoint files. docs/formats.md describes them."""

import json
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import ConfigError, DataError
from inception_input.files.atomic import atomic_file
from inception_input.files.text import parse_json

FORMAT_VERSION = 1
_NAME = re.compile(r"checkpoint-(\d+)\.npz")

# Arrays by group, in the order of the model's variables. Keras's names vary from build to build.
Groups = dict[str, list[NDArray[Any]]]


@dataclass(frozen=True)
class Checkpoint:
    step: int
    model: str
    num_classes: int
    optimizer: str
    input_states: list[dict[str, Any]]  # For each rank, what sets its state apart from rank 0's.
    arrays: Groups  # Under "weights/<group>", "averages/<group>" and "optimizer".

    def input_state(self, rank: int) -> dict[str, Any]:
        own = self.input_states[rank] if rank < len(self.input_states) else {"bad_records": 0}
        return self.input_states[0] | own

    def groups(self, kind: str) -> Groups:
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
    about = {"version": FORMAT_VERSION} | {
        k: v for k, v in vars(checkpoint).items() if k != "arrays"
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
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as content:
            about = parse_json(content["about"].tobytes())
            if (version := about.pop("version")) != FORMAT_VERSION:
                raise ConfigError(
                    f"{path} has version {version}; upgrade inception-input to read it"
                )
            arrays = defaultdict(list)
            for name in sorted(set(content.files) - {"about"}):
                arrays[name.rpartition("/")[0]].append(content[name])
        return Checkpoint(**about, arrays=dict(arrays))
    except ConfigError:
        raise
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError) as error:
        raise DataError(
            f"{path} is damaged, or no checkpoint ({type(error).__name__}). Remove it to go on "
            "from the one before."
        ) from error
