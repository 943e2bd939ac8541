"""Lets a transform give what no row of a batch can hold, for a `collate_fn` to put together."""

import dataclasses
import io
import threading
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image, ImageFile

from inception_input._native import Record
from inception_input.containers.parsing import BadRecord
from inception_input.engine.batch import Column, Rows, feature_column
from inception_input.engine.processor import Outcome, Processor
from inception_input.transforms.composition import Compose
from inception_input.transforms.functions import InPython

RESULTS = " results"  # A feature, whose values are lists that each hold one result.

_latest = threading.local()


def keeping_results(transform: Compose | None) -> Compose:
    """The steps, and one that sets their result aside and gives the kernel one pixel for it."""
    steps = list(transform.transforms if transform else ())
    last = steps.pop() if steps and isinstance(steps[-1], InPython) else InPython(())
    assert isinstance(last, InPython)
    return Compose([*steps, dataclasses.replace(last, steps=(*last.steps, _keep))])


def take_result() -> Any:
    """The latest that was set aside on this thread."""
    return vars(_latest).pop("result", None)


def _keep(result: Any) -> torch.Tensor:
    _latest.result = result
    return torch.zeros((3, 1, 1), dtype=torch.uint8)


@dataclasses.dataclass(frozen=True)
class LoaderProcessor(Processor):
    keeps_results: bool = False
    follows_pillow: bool = False  # In what LOAD_TRUNCATED_IMAGES says.

    @property
    def columns(self) -> dict[str, Column]:
        results = {feature_column(RESULTS): Column((), "object")}
        return super().columns | (results if self.keeps_results else {})

    def process(self, records: Sequence[Record], rows: Rows) -> Outcome:
        mends = self.follows_pillow and ImageFile.LOAD_TRUNCATED_IMAGES
        outcome = Outcome() if self.keeps_results else super().process(records, rows)
        if not self.keeps_results and not (mends and outcome.faults):
            return outcome
        outcome = Outcome()
        for number, record in enumerate(records):
            row = rows.part(number, number + 1)
            single = super().process([record], row)
            if mends and single.faults and self._mend(record):
                single = super().process([record], row)
            if self.keeps_results:
                row[feature_column(RESULTS)][0] = ([take_result()],)
            outcome = outcome.followed_by(single, number)
        return outcome

    def _mend(self, record: Record) -> bool:
        """Puts what Pillow makes of the image in its place, if it makes anything of it."""
        try:
            with Image.open(io.BytesIO(self.parser.parse(record).image)) as image:
                if image.width * image.height > self.recipe.max_image_pixels:
                    return False
                image.convert("RGB").save(whole := io.BytesIO(), "BMP")
        except (BadRecord, OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            return False
        stored = record.payload
        record.fill([(self.parser.image_keys[0], whole.getvalue())], b"")
        record.fill([], stored + record.payload)  # Of two features of one name, the later counts.
        return True
