"""From found images to named classes, and the forms in which predict gives them."""

import csv
import dataclasses
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input._native import BadImage, Misfit
from inception_input.assembly import make_recipe
from inception_input.config import Config
from inception_input.containers.manifest import ClassName
from inception_input.errors import DataError, InputError, printable
from inception_input.files.delimited import as_text_cell
from inception_input.queues.prefetch import Prefetcher
from inception_input.training.description import Classes
from inception_input.training.found_images import FoundImage

Model = Callable[[NDArray[Any]], NDArray[Any]]  # From a batch of images to their logits.


class Prediction(NamedTuple):
    """The best classes for one image, best first."""

    file: str
    classes: list[ClassName]
    probabilities: list[float]

    def as_text(self) -> str:
        """A line for people. Control characters in names are shown as escapes."""
        best = (
            f"{name if text == name else f'{name} ({text})'} {probability:.1%}"
            for (name, text), probability in zip(self.classes, self.probabilities, strict=True)
        )
        return printable(f"{self.file}: {', '.join(best)}")

    def as_json(self) -> str:
        """One line, with `file`, `classes` and `probabilities`."""
        names = [known.name for known in self.classes]
        return json.dumps(
            {"file": self.file, "classes": names, "probabilities": self.probabilities}
        )

    def as_csv(self) -> bytes:
        """One row under `csv_header`. A spreadsheet takes no name for a formula."""
        pairs = zip((as_text_cell(c.name) for c in self.classes), self.probabilities, strict=True)
        return _csv_row([as_text_cell(self.file), *itertools.chain.from_iterable(pairs)])


def csv_header(count: int) -> bytes:
    """The titles for rows of `count` classes each."""
    titles = (f"{title}_{n}" for n in range(1, count + 1) for title in ("class", "probability"))
    return _csv_row(["file", *titles])


def predict(
    images: Iterable[FoundImage], config: Config, model: Model, classes: Classes, count: int
) -> Iterator[Prediction | InputError]:
    """Yields a prediction for each image or else its error, in the order of the images.

    Args:
        images: What to classify.
        config: The settings, of which the evaluation's steps and batch_size are used.
        model: It is always called with batch_size images.
        classes: The class of each output. The probabilities are shared among the named ones.
        count: How many classes to give for each image.
    """
    recipe = make_recipe(config, False)
    turning = dataclasses.replace(recipe, apply_exif=config.exif != "ignore")
    named = {output: known for output, known in enumerate(classes) if known}
    names = list(named.values())

    def prepare(found: FoundImage) -> tuple[FoundImage, NDArray[Any] | InputError]:
        steps = turning if found.turns else recipe
        try:
            return found, steps.render_views((config.seed, 0, 0), found.read())[0][0]
        except (BadImage, Misfit) as error:
            return found, DataError(f"{found.where}: {error}.")
        except InputError as error:
            return found, error

    threads = max(config.num_preprocess_threads, config.num_readers)
    with Prefetcher(images, prepare, threads, "preprocess") as prepared:
        while some := list(itertools.islice(prepared, config.batch_size)):
            good = [pixels for _, pixels in some if isinstance(pixels, np.ndarray)]
            padded = good + good[:1] * (config.batch_size - len(good))
            rows: Iterator[NDArray[Any]] = iter(
                model(np.stack(padded))[:, list(named)] if good else ()
            )
            for found, outcome in some:
                if isinstance(outcome, InputError):
                    yield outcome
                elif not np.isfinite(logits := next(rows).astype(np.float64)).all():
                    yield DataError(
                        f"{found.where}: the model's outputs are not finite. If it computes in "
                        "float16, name a checkpoint and pass --mixed_precision=none."
                    )
                else:
                    weights = np.exp(logits - logits.max())
                    best = np.argsort(-logits, kind="stable")[:count].tolist()
                    shares = (weights[best] / weights.sum()).tolist()
                    yield Prediction(found.name, [names[n] for n in best], shares)


def _csv_row(cells: list[Any]) -> bytes:
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue().encode(errors="backslashreplace")
