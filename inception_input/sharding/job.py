"""Runs a sharding job from plan to summary."""

import contextlib
import dataclasses
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from inception_input.errors import log, printable
from inception_input.files.atomic import atomic_file, start_writeback
from inception_input.files.locking import locked
from inception_input.queues.prefetch import Prefetcher
from inception_input.sharding.conversion import LEFT_PROGRESSIVE
from inception_input.sharding.encoding import IMAGES_WITH_BOXES
from inception_input.sharding.journal import Journal
from inception_input.sharding.options import ShardOptions
from inception_input.sharding.output import REJECTED_NAME, OutputFolder
from inception_input.sharding.planning import plan
from inception_input.sharding.work import Encoded, ImageCounts, ShardPlan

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
        return "\n".join(map(printable, lines))


def make_shards(
    options: ShardOptions,
    call: Caller = lambda encode, piece: encode(piece),
    threads: int | None = None,
    say: Callable[[str], None] = log.info,
) -> Summary:
    """Writes the shards that are not done yet, and then their manifest and record table.

    Args:
        options: the flags.
        call: runs the encoding of one piece, here or on a cluster.
        threads: how many pieces are under way at once. By default, `options.num_threads`.
        say: is told where the labels come from, before any shard is written.

    Raises:
        ConfigError: if the input is ambiguous, or the output folder holds other shards.
        DataError: if an archive or a container is damaged.
    """
    path = Path(options.output_directory or "").expanduser()
    leftovers = list(path.glob(f"{_SCRATCH_PREFIX}*"))  # Of a job that was killed.
    journal = Journal(path)
    if not options.overwrite and any((path / name).exists() for name in journal.entries):
        options = dataclasses.replace(options, defaults_version=journal.version)

    def scratch() -> Path:
        """It is in the output folder, where there must be room for the images in any case."""
        path.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=path)
        return Path(stack.enter_context(folder))

    with contextlib.ExitStack() as stack:
        job = plan(options, scratch, say)
        stack.enter_context(locked(path))
        for folder in leftovers:
            shutil.rmtree(folder, ignore_errors=True)
        output = OutputFolder(path, job, options.overwrite, options.defaults_version)
        pending = output.pending()
        _write(pending, output, call, threads or options.num_threads)
        total, subsets = ImageCounts(), {shard.subset: ImageCounts() for shard in job.shards}
        for shard in job.shards:
            subsets[shard.subset].add(output.tally(shard))
        for tally in (*subsets.values(), job.left_out):
            total.add(tally)
        total.rejections.sort()
        output.finish(total.rejections)
    return Summary(path, len(job.classes), subsets, total, len(job.shards) - len(pending))


def _write(shards: list[ShardPlan], output: OutputFolder, call: Caller, threads: int) -> None:
    """Threads encode pieces side by side, and this one writes them in order."""

    def pieces() -> Iterator[tuple[ShardPlan, Any] | None]:
        for shard in shards:
            yield from ((shard, piece) for piece in shard.pieces())
            yield None

    def encode(work: tuple[ShardPlan, Any] | None) -> Encoded | None:
        return work and call(work[0].encode, work[0].fetch(work[1]))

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
