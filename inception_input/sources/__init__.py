"""Other ways to feed a model: arrays, CSV files, token streams, and image and mask files.

There are examples in docs/idioms.md.
"""

from typing import TYPE_CHECKING, Any

from inception_input.errors import require_keras
from inception_input.sources.arrays import ArrayDataset
from inception_input.sources.csv_rows import read_csv
from inception_input.sources.tokens import ptb_iterator

if TYPE_CHECKING:
    from inception_input.sources.image_sequence import ImageSequence

__all__ = ["ArrayDataset", "ImageSequence", "ptb_iterator", "read_csv"]


def __getattr__(name: str) -> Any:
    if name != "ImageSequence":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_keras("ImageSequence")
    from inception_input.sources.image_sequence import ImageSequence

    return ImageSequence
