"""What a run shows and leaves: the terminal, metrics.jsonl and TensorBoard summaries."""

import contextlib
import io
import json
import os
import socket
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from PIL import Image
from tqdm import tqdm

from inception_input.containers.example import frame_record
from inception_input.files.atomic import write_atomically
from inception_input.files.text import parse_json
from inception_input.training.saved_run import METRICS_NAME

METRICS_VERSION = 1


class MetricsLog:
    """metrics.jsonl and the TensorBoard file in a folder.

    With no folder, as on all hosts but the first, it writes nothing. A write that fails raises an
    OSError that names the file.
    """

    def __init__(self, folder: Path | None) -> None:
        self._metrics = folder / METRICS_NAME if folder else None
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.v2"
        self._events = folder / name if folder else None
        self._add_event(file_version="brain.Event:2")

    def forget_after(self, step: int) -> None:
        """Drops the lines of steps that will be run again, and one that a kill cut short."""
        if self._metrics and self._metrics.exists():
            kept = []
            for line in self._metrics.read_text(errors="replace").splitlines():
                try:
                    if parse_json(line)["step"] <= step:
                        kept.append(line + "\n")
                except (ValueError, KeyError, TypeError):
                    continue
            write_atomically(self._metrics, "".join(kept))

    def lacks_evaluation(self, step: int) -> bool:
        """Whether metrics.jsonl has no evaluation at this step. Call `forget_after` first."""
        if not self._metrics or not self._metrics.exists():
            return False
        lines = map(parse_json, self._metrics.read_text(errors="replace").splitlines())
        return not any(line.get("kind") == "evaluation" and line["step"] == step for line in lines)

    def add_metrics(self, kind: str, values: Mapping[str, float]) -> None:
        """Adds a line to metrics.jsonl."""
        if self._metrics:
            line = json.dumps({"version": METRICS_VERSION, "kind": kind, **values}) + "\n"
            _append(self._metrics, line.encode())

    def add_summary(self, step: int, values: Mapping[str, float | Image.Image]) -> None:
        """Adds numbers and pictures for TensorBoard. tf.summary would need that package."""
        if not self._events:
            return
        summary = tf.compat.v1.Summary()
        for tag, value in values.items():
            entry = summary.value.add(tag=tag)
            if isinstance(value, Image.Image):
                value.save(file := io.BytesIO(), "JPEG", quality=90)
                entry.image.encoded_image_string = file.getvalue()
                entry.image.width, entry.image.height = value.size
                entry.image.colorspace = 3
            else:
                entry.simple_value = value
        self._add_event(step=step, summary=summary)

    def add_evaluation(self, result: Mapping[str, float]) -> None:
        """Adds an evaluation's metrics to both files."""
        self.add_metrics("evaluation", result)
        self.add_summary(
            int(result["step"]), {f"evaluation/{key}": result[key] for key in ("top1", "top5")}
        )

    def _add_event(self, **fields: object) -> None:
        if self._events:
            event = tf.compat.v1.Event(wall_time=time.time(), **fields)
            _append(self._events, frame_record(event.SerializeToString()))


def _append(path: Path, data: bytes) -> None:
    """Adds all of the data or none of it, so that a full disk leaves no broken line or record."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(data)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.truncate(path, size)
        raise OSError(error.errno, error.strerror, str(path)) from error


class Terminal:
    """A progress bar, or plain lines when the output is piped."""

    def __init__(self, step: int, last_step: int) -> None:
        layout = "{percentage:3.0f}%|{bar}| {n}/{total} [{elapsed}<{remaining}]{postfix}"
        self._bar = tqdm(
            total=last_step,
            initial=step,
            file=sys.stdout,
            disable=None,
            bar_format=layout,
            dynamic_ncols=True,
        )
        self._last_step = last_step

    def advance(self) -> None:
        self._bar.update()

    def show(self, metrics: Mapping[str, float]) -> None:
        text = (
            f"loss {metrics['loss']:.3f}, accuracy {metrics['accuracy']:.1%}, "
            f"{metrics['images_per_s']:.1f} images/s, input wait {metrics['input_wait']:.0%}"
        )
        if self._bar.disable:
            print(f"step {metrics['step']}/{self._last_step}: {text}")
        else:
            self._bar.set_postfix_str(text)

    def say(self, line: str) -> None:
        self._bar.write(line, file=sys.stdout)

    def close(self) -> None:
        self._bar.close()


def describe_evaluation(result: Mapping[str, float], subset: str) -> str:
    """A line about an evaluation's metrics."""
    return (
        f"step {result['step']}: {subset} accuracy {result['top1']:.1%} top-1, "
        f"{result['top5']:.1%} top-5, on {result['examples']} examples"
    )
