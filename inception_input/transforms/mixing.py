"""Mixup and CutMix, as timm does them for a whole batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input import _native


@dataclass(frozen=True)
class Mixer:
    """With both alphas above 0, each batch draws which of the two it gets."""

    mixup_alpha: float
    cutmix_alpha: float
    num_classes: int
    channels_first: bool

    def mix(
        self,
        key: Sequence[int],
        images: NDArray[Any],
        labels: NDArray[np.int32],
        targets: NDArray[np.float32],
        rows: Sequence[int],
    ) -> None:
        """Mixes the first of `rows` with the last and so on, in place, and sets their targets.

        The key is a few 32-bit numbers, which decide all that is drawn.
        """
        # Unlike its newer generators, NumPy's RandomState gives the same numbers in every version.
        generator = np.random.RandomState(np.array(key, np.uint32))
        cuts = not self.mixup_alpha or (self.cutmix_alpha > 0 and generator.random_sample() < 0.5)
        alpha = self.cutmix_alpha if cuts else self.mixup_alpha
        share = float(generator.beta(alpha, alpha))  # Of a row's own image.
        rows = [
            row for row in rows if labels[row] >= 0
        ]  # An unlabelled row keeps a target of zeros.
        partners = rows[::-1]
        pairs = list(zip(rows, partners, strict=True))[: len(rows) // 2]
        if cuts:
            height, width = images.shape[2:] if self.channels_first else images.shape[1:3]
            top, bottom = _draw_cut(generator, height, share)
            left, right = _draw_cut(generator, width, share)
            _native.swap_boxes(images, self.channels_first, pairs, (top, left, bottom, right))
            share = 1 - (bottom - top) * (right - left) / (height * width)
        else:
            _native.mix_rows(images, pairs, share)
        own, other = np.array(rows, np.intp), np.array(partners, np.intp)
        targets[:] = 0
        targets[own, labels[other]] = 1 - share
        targets[own, labels[own]] = np.where(labels[own] == labels[other], 1, share)


def _draw_cut(generator: np.random.RandomState, side: int, share: float) -> tuple[int, int]:
    length, center = int(side * math.sqrt(1 - share)), generator.randint(side)
    return max(0, center - length // 2), min(side, center + (length + 1) // 2)
