"""Runs a sharding job from plan to summary."""

import contextlib
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from inception_input.discovery.names import has_image_suffix
from inception_input.errors import ConfigError
from inception_input.files.atomic import atomic_file, start_writeback
from inception_input.files.locking import locked
from inception_input.queues.prefetch import Prefetcher
from inception_input.sharding.conversion import LEFT_PROGRESSIVE
from inception_input.sharding.encoding import IMAGES_WITH_BOXES
from inception_input.sharding.from_containers import holds_container, plan_from_containers
from inception_input.sharding.from_images import plan_from_images
from inception_input.sharding.from_shards import plan_from_shards
from inception_input.sharding.options import ShardOptions
from inception_input.sharding.output import REJECTED_NAME, OutputFolder
from inception_input.sharding.work import Encoded, ImageCounts, ShardingJob, ShardPlan

_log = logging.getLogger(__name__)

# Calls an encoding function on its input: here, or on a cluster.
Caller = Callable[[Callable[[Any], Encoded], Any], Encoded]
_REJECTIONS_SHOWN = 20
_SCRATCH_PREFIX = ".unpacked-"


@dataclass(frozen=True)
class Summary:
    """What a job has done. Its text is what the command prints."""

    folder: Path
    classes: int
    subsets: dict[str, ImageCounts]
    total: ImageCounts
    reused_shards: int
    unusable: dict[str, int]  # Each subset's rejected images, without files of other kinds.

    def __str__(self) -> str:
        total, rejected = self.total, len(self.total.rejections)
        lines = [
            f"rejected {file}: {reason}" for file, reason in total.rejections[:_REJECTIONS_SHOWN]
        ]
        lines += [f"{subset}: {tally.written:,} records" for subset, tally in self.subsets.items()]
        for note, count in sorted((+total.notes).items()):
            coverage = (
                f" ({count / total.written:.1%} box coverage)" if note == IMAGES_WITH_BOXES else ""
            )
            lines.append(f"{count:,} {note}{coverage}")
        if 10 * total.notes[f"images {LEFT_PROGRESSIVE}"] > total.written:
            lines.append(
                "Progressive JPEGs are slow to decode. Add --baseline_jpeg and --overwrite to "
                "rewrite them, which changes no pixel."
            )
        if self.reused_shards:
            lines.append(f"{self.reused_shards:,} shards were already done")
        if rejected:
            lines.append(f"{self.folder / REJECTED_NAME} lists every rejected file")
        classes = f" in {self.classes:,} classes" if self.classes else ""
        lines.append(
            f"Found {total.written + rejected:,}{classes}: {total.written:,} written to "
            f"{self.folder}, {rejected:,} rejected."
        )
        return "\n".join(lines)


def make_shards(
    options: ShardOptions,
    call: Caller = lambda encode, piece: encode(piece),
    threads: int | None = None,
    say: Callable[[str], None] = _log.info,
) -> Summary:
    """Writes the shards that are not done yet, and then their manifest and record table.

    Args:
        options: the flags.
        call: runs the encoding of one piece, here or on a cluster.
        threads: how many pieces are under way at once. By default, `options.num_threads`.
        say: is told how each label table was read, before any shard is written.

    Raises:
        ConfigError: if the input is ambiguous, or the output folder holds other shards.
        DataError: if an archive or a container is damaged.
    """
    path = Path(options.output_directory or "").expanduser()
    leftovers = list(path.glob(f"{_SCRATCH_PREFIX}*"))  # Of a job that was killed.
    with contextlib.ExitStack() as stack:
        job = _plan(options, path, stack, say)
        stack.enter_context(locked(path))
        for folder in leftovers:
            shutil.rmtree(folder, ignore_errors=True)
        output = OutputFolder(path, job, options.overwrite)
        pending = output.pending()
        _write(job, pending, output, call, threads or options.num_threads)
        total, subsets = ImageCounts(), {shard.subset: ImageCounts() for shard in job.shards}
        for shard in job.shards:
            subsets[shard.subset].add(output.tally(shard))
        for tally in (*subsets.values(), job.left_out):
            total.add(tally)
        total.rejections.sort()
        output.finish(total.rejections)
    if job.review:
        job.review(total.rejections)
    unusable = {
        subset: sum(not job.has_side_files or has_image_suffix(r.file) for r in tally.rejections)
        for subset, tally in subsets.items()
    }
    return Summary(path, len(job.classes), subsets, total, len(job.shards) - len(pending), unusable)


def _plan(
    options: ShardOptions, output: Path, stack: contextlib.ExitStack, say: Callable[[str], None]
) -> ShardingJob:
    def scratch() -> Path:
        """It is in the output folder, where there must be room for the images in any case."""
        output.mkdir(parents=True, exist_ok=True)
        return Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=output))
        )

    if holds_container(options):
        source = options.train_directory or options.validation_directory or options.index_shards
        if Path(source or "").expanduser().resolve() == output.resolve():
            raise ConfigError(f"{output} holds the data. Give another --output_directory.")
        return plan_from_containers(options)
    if options.index_shards:
        return plan_from_shards(options, output)
    return plan_from_images(options, output, scratch, say)


def _write(
    job: ShardingJob, shards: list[ShardPlan], output: OutputFolder, call: Caller, threads: int
) -> None:
    """Threads encode pieces side by side, and this one writes them in order."""

    def pieces() -> Iterator[Any]:
        for shard in shards:
            yield from shard.pieces()
            yield None

    def encode(piece: Any) -> Encoded | None:
        return None if piece is None else call(job.encode, job.fetch(piece))

    total = sum(shard.items or 0 for shard in shards) or None
    progress = tqdm(
        total=total,
        unit=" images",
        mininterval=0.2 if sys.stderr.isatty() else 30,
        disable=not shards,
    )
    with progress, Prefetcher(pieces(), encode, threads, "encoder") as results:
        for shard in shards:
            tally = ImageCounts()
            with atomic_file(output.path / shard.name) as file:
                while (encoded := next(results)) is not None:
                    start_writeback(file, file.write(encoded.frames))
                    tally.add(encoded.tally)
                    progress.update(encoded.tally.written + len(encoded.tally.rejections))
                output.announce(shard, file.tell(), tally)
