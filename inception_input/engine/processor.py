"""The work on records: parse, draw, decode and distort, straight into their batch's rows."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from inception_input._native import Drawn, FlawKind, Misfit, Record
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord, Parser
from inception_input.engine.batch import Column, Rows, feature_column, view_column
from inception_input.order.ids import split_id
from inception_input.transforms.mixing import Mixer
from inception_input.transforms.recipe import Recipe


class Fault(NamedTuple):
    """A bad record."""

    row: int
    id: int
    epoch: int
    offset: int
    problem: str
    filename: str | None
    is_misfit: bool  # The record is sound, but the transform cannot work on its image.


class Outcome(NamedTuple):
    faults: tuple[Fault, ...] = ()
    boxes_repaired: int = 0
    boxes_dropped: int = 0

    def followed_by(self, other: "Outcome", first_row: int) -> "Outcome":
        """The outcome of both, where the other's rows begin at `first_row`."""
        moved = tuple(fault._replace(row=first_row + fault.row) for fault in other.faults)
        return Outcome(
            self.faults + moved,
            self.boxes_repaired + other.boxes_repaired,
            self.boxes_dropped + other.boxes_dropped,
        )


@dataclass(frozen=True)
class Processor:
    """It is thread-safe, and can be sent to another process."""

    parser: Parser
    recipe: Recipe
    seed: int
    mixer: Mixer | None = None
    features: tuple[str, ...] = ()
    shard_names: tuple[str, ...] = ()  # For the file name of a record that stores none.
    map_dtype: str = "int32"  # Or int64, which PyTorch's losses take.
    # Of a mixture: the processor of each source, by the number of its first shard.
    sources: tuple[tuple[int, "Processor"], ...] = ()
    source_name: str | None = None  # Of one of those, for the feature `source`.

    @property
    def columns(self) -> dict[str, Column]:
        columns = {
            view_column(n): Column(self.recipe.shape(n), view.dtype)
            for n, view in enumerate(self.recipe.views)
        }
        columns |= {"labels": Column((), "int32"), "ids": Column((), "int64")}
        columns |= {feature_column(name): Column((), "object") for name in self.features}
        if self.parser.maps:
            columns["label_maps"] = Column(self.recipe.views[0].size or (), self.map_dtype)
        if self.mixer:
            columns["targets"] = Column((self.mixer.num_classes,), "float32")
        elif self.parser.targets:
            columns["targets"] = Column((self.parser.targets.width,), "float32")
        return columns

    @property
    def row_bytes(self) -> int:
        return sum(column.row_bytes for column in self.columns.values())

    def process(self, records: Sequence[Record], rows: Rows) -> Outcome:
        """Fills a row for each loaded record. The row of a bad one is left undefined."""
        if self.sources:
            return self._process_mixture(records, rows)
        parser, arrays = self.parser, (rows.views, rows["labels"], rows["ids"])
        flaws, drawn, *box_counts = self.recipe.renderer.render_records(
            parser.native, self.seed, records, *arrays, keeps_drawn=bool(parser.maps)
        )
        self.recipe.check_cache()
        problems = {row: self.parser.explain(flaw, records[row]) for row, flaw in flaws}
        misfits = {row for row, flaw in flaws if flaw.kind is FlawKind.MISFIT}
        for row, record in enumerate(
            records if self.features or parser.maps or parser.targets else ()
        ):
            if row in problems:
                continue
            try:
                if self.features:
                    self._store_features(record, rows, row)
                if parser.targets:
                    rows["targets"][row] = parser.read_targets(record)
                if parser.maps:
                    self._store_map(record, drawn[row], rows["label_maps"][row])
            except BadRecord as error:
                problems[row] = str(error)
        faults = [
            Fault(
                row, r.id, r.epoch, r.start, problems[row], text_feature(r.payload), row in misfits
            )
            for row, r in ((row, records[row]) for row in sorted(problems))
        ]
        return Outcome(tuple(faults), *box_counts)

    def _process_mixture(self, records: Sequence[Record], rows: Rows) -> Outcome:
        firsts, outcome, start = [first for first, _ in self.sources], Outcome(), 0
        places = (bisect.bisect_right(firsts, record.id >> 32) - 1 for record in records)
        for place, run in itertools.groupby(places):
            stop = start + len(list(run))
            done = self.sources[place][1].process(records[start:stop], rows.part(start, stop))
            outcome, start = outcome.followed_by(done, start), stop
        return outcome

    def _store_map(self, record: Record, drawn: Drawn, out: NDArray[Any]) -> None:
        assert self.parser.maps
        labels = self.parser.read_map(record, self.recipe.apply_exif, self.recipe.max_image_pixels)
        try:
            drawn.replay(labels, self.parser.maps.fill, out)
        except Misfit:
            raise BadRecord("its image decodes to another size than its label map has") from None

    def _store_features(self, record: Record, rows: Rows, row: int) -> None:
        given = {"source": self.source_name} if self.source_name else {}
        stored = [name for name in self.features if name not in given]
        values = given | dict(zip(stored, self.parser.read_features(record, stored), strict=True))
        for name in self.features:
            value = values[name]
            if name == "filename" and not value:
                shard, number = split_id(record.id)
                value = f"{self.shard_names[shard]}:{number}"
            # In a tuple of its own, NumPy stores an array as it is, and does not unpack it.
            rows[feature_column(name)][row] = (value,)

    def finish(self, batch: Rows, good_rows: Sequence[int], rank: int, position: int) -> None:
        """Does what needs a whole batch. `position` is the run's before that batch."""
        if self.mixer:
            key = (self.seed, rank, *divmod(position, 2**32))
            self.mixer.mix(key, batch.views[0], batch["labels"], batch["targets"], good_rows)
