"""What check and preview make of label maps, numbers and several labels."""

import colorsys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from inception_input.containers.parsing import Parser
from inception_input.discovery.source import Source
from inception_input.errors import some_of

_COLORS = 255 * np.array(
    [colorsys.hsv_to_rgb(n * 0.618034 % 1, 0.95, 1 - n % 4 * 0.13) for n in range(256)]
)


@dataclass
class TargetTally:
    """Of some good records."""

    pixels: Counter[int] = field(default_factory=Counter)  # By label.
    rows: int = 0
    spread: NDArray[np.float64] | None = None  # Each target's least, sum and most.

    def add_map(self, labels: NDArray[Any]) -> None:
        if labels.dtype.kind == "u":
            counts = np.bincount(labels.ravel())
            values, counts = np.flatnonzero(counts), counts[counts > 0]
        else:
            values, counts = np.unique(labels, return_counts=True)
        self.pixels.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))

    def add_row(self, row: NDArray[np.float32]) -> None:
        self.add(TargetTally(rows=1, spread=np.array([row] * 3, np.float64)))

    def add(self, other: "TargetTally") -> None:
        self.pixels.update(other.pixels)
        self.rows += other.rows
        if (a := self.spread) is None or (b := other.spread) is None:
            self.spread = other.spread if a is None else a
        else:
            self.spread = np.array([np.minimum(a[0], b[0]), a[1] + b[1], np.maximum(a[2], b[2])])

    def report(self, source: Source, parser: Parser) -> dict[str, Any]:
        """The keys that these targets add to check's report, or replace in it."""
        found: dict[str, Any] = (
            {"classes": [], "targets": parser.target_kinds} if parser.target_kinds else {}
        )
        if parser.maps:
            total, ignored = self.pixels.total(), parser.maps.ignore_label
            found["pixels"] = [
                {"label": n, "name": name, "pixels": count, "share": count / total}
                for n, count in sorted(self.pixels.items())
                for name in ["ignored" if n == ignored else source.class_text(n)]
            ]
        columns = [] if self.spread is None else self.spread.T.tolist()
        if parser.targets and parser.targets.form == "numbers":
            found["numbers"] = [{"min": a, "mean": b / self.rows, "max": c} for a, b, c in columns]
        elif parser.targets:
            found["classes"] = [
                {"label": n, "name": source.class_text(n), "records": round(total)}
                for n, (_, total, _) in enumerate(columns)
            ]
        return found


def format_targets(report: dict[str, Any]) -> list[str]:
    """The lines for what `TargetTally.report` has added."""
    lines = []
    if "numbers" in report:
        ranges = ("{min:g} to {max:g}, mean {mean:g}".format(**n) for n in report["numbers"])
        lines.append(f"  numbers  {some_of((f'({each})' for each in ranges), 6)}")
    pixels = sorted(report.get("pixels", ()), key=lambda entry: -entry["pixels"])
    shares = [
        f"{e['label']}{f' ({n})' if (n := e['name']) else ''} {e['share']:.2%}" for e in pixels
    ]
    lines += [f"  pixels   {', '.join(shares[n : n + 6])}" for n in range(0, len(shares[:300]), 6)]
    if len(pixels) == 2 and "ignored" in [entry["name"] for entry in pixels]:
        lines.append(
            "  note     there is one class. If ignore_label marks the objects, save them as 1"
        )
    return lines


def overlay(image: Image.Image, labels: NDArray[Any], ignore_label: int | None) -> Image.Image:
    """Each class tints its pixels and is outlined. Class 0 stays clear, and ignored is striped."""
    places = (
        ((np.arange(n) + 0.5) * size / n).astype(int)
        for n, size in zip(image.size[::-1], labels.shape, strict=True)
    )
    labels = labels[np.ix_(*places)]
    is_edge = (np.diff(labels, axis=0, append=labels[-1:]) != 0) | (
        np.diff(labels, axis=1, append=labels[:, -1:]) != 0
    )
    colors, share = _COLORS[labels.astype(int) % 256], np.where(is_edge, 1, 0.5) * (labels != 0)
    is_ignored = labels == ignore_label
    colors[is_ignored] = 255 * (np.indices(labels.shape).sum(0)[is_ignored, None] % 6 < 2)
    mixed = np.asarray(image) * (1 - share[..., None]) + colors * share[..., None]
    return Image.fromarray(mixed.round().astype(np.uint8))
