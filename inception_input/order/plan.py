"""What a run reads: the settings that decide order, and the arithmetic of ranks and epochs.

A run is one long sequence of records, epoch after epoch, and a position in it counts the records
that all ranks together have delivered. The order is a function of this plan alone, so that one
number says where to resume.
"""

from dataclasses import dataclass

from inception_input.config import Config
from inception_input.containers.dataset import Dataset
from inception_input.containers.record_table import ShardLayout
from inception_input.errors import ConfigError, DataError, some_of


@dataclass(frozen=True)
class Plan:
    config: Config
    dataset: Dataset
    training: bool
    num_epochs: int | None
    start: int
    table: list[ShardLayout] | None  # None where the shards are streamed unseen.

    @property
    def shuffle(self) -> str:
        return shuffle_mode(self.config, self.training)

    @property
    def min_after_dequeue(self) -> int:
        return self.config.min_after_dequeue if self.shuffle == "queue" else 0

    @property
    def rows(self) -> int:
        """In this rank's batch."""
        return self.config.batch_size // self.config.world_size

    @property
    def drop_remainder(self) -> bool:
        return self.training and self.config.drop_remainder

    @property
    def epoch_size(self) -> int:
        return sum(map(len, self.table or ()))

    @property
    def first_epoch(self) -> int:
        return self.start // self.epoch_size if self.start else 0

    @property
    def end(self) -> int | None:
        """The position at which the run ends, if it does and that is known."""
        if self.num_epochs is None or self.table is None:
            return None
        return self.num_epochs * self.epoch_size

    @property
    def steps(self) -> int | None:
        """How many batches every rank has to come, if known."""
        if self.end is None:
            return None
        return count_batches(
            max(0, self.end - self.start), self.config.batch_size, self.drop_remainder
        )

    def share(self, rank: int, start: int, stop: int) -> int:
        """How many of these positions fall to a rank, when they are dealt out in turn.

        Dealing goes on across epochs, so that no rank is ever more than one record ahead.
        """
        return len(
            range(start + (rank - start) % self.config.world_size, stop, self.config.world_size)
        )

    @property
    def delivered_in_first_epoch(self) -> int:
        """Records that pass through this rank's shuffle queue once more, only to restore it."""
        if self.shuffle == "global":
            return 0
        return self.share(self.config.rank, self.first_epoch * self.epoch_size, self.start)


def shuffle_mode(config: Config, training: bool) -> str:
    return config.shuffle if training else "none"


def count_batches(records: int, batch_size: int, drop_remainder: bool) -> int:
    return records // batch_size if drop_remainder else -(-records // batch_size)


def table_at_hand(config: Config, dataset: Dataset, training: bool) -> list[ShardLayout] | None:
    """The record table, if it is stored or if these settings need it in any case."""
    if config.world_size > 1 or shuffle_mode(config, training) == "global":
        return dataset.table
    return dataset.stored_table


def make_plan(
    config: Config, dataset: Dataset, training: bool, num_epochs: int | None, start: int
) -> Plan:
    table = dataset.table if start else table_at_hand(config, dataset, training)
    plan = Plan(config, dataset, training, num_epochs, start, table)
    if table is not None and not plan.epoch_size:
        raise no_records_error(dataset)
    if table is not None and plan.shuffle == "global":
        compressed = [
            s.name for s, layout in zip(dataset.shards, table, strict=True) if layout.compressed
        ]
        if compressed:
            raise ConfigError(
                f"shuffle: global needs seekable shards, but these are compressed: "
                f"{some_of(compressed, 3)}. Use shuffle: queue, or make a plain copy with "
                "make_shards --index_shards."
            )
    return plan


def no_records_error(dataset: Dataset) -> DataError:
    names = some_of((shard.path for shard in dataset.shards), 3)
    return DataError(f"the shards are empty, with no records: {names}. Write them again.")
