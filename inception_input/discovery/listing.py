"""Finds the shards that the settings name."""

import fnmatch
import functools
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from inception_input.containers.signatures import SNIFFED_BYTES, starts_as_shard
from inception_input.errors import ConfigError, NoShardsError, some_of
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage import backends as storage
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

_log = logging.getLogger(__name__)

NUMBERED = re.compile(r"(.*?)(\d+)-of-(\d+)((?:\.tfrec\w*|\.records?)?(?:\.gz|\.z|\.zlib|\.zz)?)")
_SIDE_SUFFIX = re.compile(
    r"[._-](idx|index|json|txt|csv|pbtxt|ya?ml|md|md5|sha\d*|crc|log|npy|table|tar|tgz|zip)(\.gz)?$",
    re.IGNORECASE,
)
_VALIDATION_NAMES = ("validation", "val", "valid")
_MOST_PATTERNS = 200_000
_EXAMINING_THREADS = 16
# Unfinished downloads start as shards do.
UNFINISHED_SUFFIX = re.compile(r"\.(tmp|part|partial|incomplete|gstmp|crdownload)$")


class Selection(NamedTuple):
    """The settings of the same names."""

    data_dir: str | None
    file_pattern: str | tuple[str, ...]
    validation_file_pattern: str | tuple[str, ...] | None
    subset: str
    labels_file: str | None
    train_labels_file: str | None
    validation_labels_file: str | None
    label_mapping_file: str | None

    def patterns(self, subset: str) -> list[str]:
        """With the subset filled in, and WebDataset's braces and double colons expanded."""
        given = self.file_pattern
        if subset == "validation" and self.validation_file_pattern:
            given = self.validation_file_pattern
        for text in (self.data_dir or "", *([given] if isinstance(given, str) else given)):
            if re.search(r"(^|::|,)\s*pipe:", text):
                raise ConfigError(
                    f"{text!r} is a shell command, which is never run. Give the files' "
                    "path or s3:// address."
                )
        listed = re.split(r",(?![^{]*})|::", given) if isinstance(given, str) else given
        return [
            each for p in listed for each in _expand_braces(p.strip().replace("{subset}", subset))
        ]

    def own_patterns(self, subset: str) -> list[str]:
        """Those that the user has set, if any."""
        patterns = self.patterns(subset)
        return [] if patterns == [f"{subset}-*"] else patterns


def subset_names(subset: str) -> tuple[str, ...]:
    """The names that files and folders use for a subset."""
    return _VALIDATION_NAMES if subset in _VALIDATION_NAMES else (subset,)


def _expand_braces(pattern: str) -> list[str]:
    done, todo = [], [pattern]
    while todo:
        text = todo.pop()
        if not (match := re.search(r"{(?:(\d{1,9})\.\.(\d{1,9})|([^{}]*,[^{}]*))}", text)):
            done.append(text)
            continue
        numbers = range(int(match[1]), int(match[2]) + 1) if match[1] else range(0)
        if len(done) + len(todo) + len(numbers) > _MOST_PATTERNS:
            raise ConfigError(
                f"the braces in {pattern!r} give over {_MOST_PATTERNS:,} names. Use * instead."
            )
        choices = match[3].split(",") if match[3] else [f"{n:0{len(match[1])}d}" for n in numbers]
        todo += [
            text[: match.start()] + choice + text[match.end() :] for choice in reversed(choices)
        ]
    return done or [pattern]


class Lister:
    """Matches patterns. Each folder is listed once."""

    def __init__(self, selection: Selection, reads: Reads) -> None:
        self._selection, self._reads = selection, reads
        self._root = storage.normalise(selection.data_dir) if selection.data_dir else None
        self.entries: Callable[[str], dict[str, storage.Entry]] = functools.cache(
            lambda folder: reads(folder, lambda: storage.list_folder(folder))
        )

    def has_folder(self, path: str) -> bool:
        """`path` starts from the data folder, and each of its parts ends in a slash."""
        folder = self._root or ""
        for part in path.split("/")[:-1]:
            if not getattr(self.entries(folder).get(part), "is_folder", False):
                return False
            folder = storage.join(folder, part)
        return True

    def find(self, folder: str, name: str) -> StoredFile | None:
        """The file of this name, if the folder has one."""
        entry = self.entries(folder).get(name)
        if entry is None or entry.is_folder:
            return None
        return StoredFile(storage.join(folder, name), name, entry.size, entry.stamp)

    def shards(self, subset: str, chosen: Sequence[StoredFile] | None = None) -> list[StoredFile]:
        """The subset's shards, sorted by path. Raises ConfigError if there are none.

        They are the TFRecord files that its patterns match, or else the `chosen` among the matches.
        """
        patterns = self._selection.patterns(subset)
        matched = self.match(patterns)
        shards = list(chosen or self._without_side_files(matched))
        if not shards:
            raise NoShardsError(self._explain_nothing(subset, patterns))
        for pattern in patterns if len(patterns) > 1 else ():
            if not self.match([pattern]):
                raise ConfigError(
                    f"no shards match {pattern!r} in {self._root}. Correct it, or remove it "
                    "from the list."
                )
        if subset == "validation":
            self._refuse_training_files(shards)
        if not chosen and (
            side_files := sorted(set(matched) - set(shards), key=lambda shard: shard.path)
        ):
            names = some_of(shard.name for shard in side_files)
            _log.warning("left out %d files that are not TFRecords: %s", len(side_files), names)
        warn_of_gaps(shards)
        return shards

    def match(self, patterns: Sequence[str]) -> list[StoredFile]:
        """The files that any pattern matches, sorted by path. Raises ConfigError and DataError."""
        found = {}
        for pattern in patterns:
            absolute = re.match(r"/|\w+://[^/]*/", pattern)
            if absolute:
                root, pattern = storage.normalise(absolute[0]), pattern[absolute.end() :]
            elif self._root:
                root = self._root
            else:
                raise ConfigError("data_dir is not set. Give the folder of shards with --data_dir.")
            for name, entry in self._walk(root, pattern.split("/")):
                path = storage.normalise(storage.join(root, name))
                short = name.rsplit("/", 1)[-1] if absolute else name
                found[path] = StoredFile(path, short, entry.size, entry.stamp)
        return [found[path] for path in sorted(found)]

    def _walk(self, folder: str, parts: list[str]) -> Iterator[tuple[str, storage.Entry]]:
        first, *rest = parts
        if rest and first in ("", "."):
            yield from self._walk(folder, rest)
            return
        if rest and not re.search(r"[*?\[]", first):
            names = [first]
        else:
            entries = self.entries(folder)
            is_literal = not re.search(r"[*?\[]", first)  # Braces make thousands of such patterns.
            names = [
                name
                for name in (entries.keys() & {first} if is_literal else entries)
                if entries[name].is_folder == bool(rest)
                and (name == first or fnmatch.fnmatchcase(name, first))
                and (first.startswith(".") or not name.startswith("."))
            ]
        if rest and first == "**":
            yield from self._walk(folder, rest)
            rest = parts
        for name in names:
            if rest:
                for below, entry in self._walk(storage.join(folder, name), rest):
                    yield f"{name}/{below}", entry
            else:
                yield name, entries[name]

    def _without_side_files(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        threads = min(_EXAMINING_THREADS, sum(not NUMBERED.fullmatch(f.name) for f in files))
        with Prefetcher(files, self._is_side_file, max(1, threads), "scanner") as verdicts:
            return [file for file, is_side in zip(files, verdicts, strict=True) if not is_side]

    def _is_side_file(self, shard: StoredFile) -> bool:
        """When in doubt a file is a shard, and then its damage is reported."""
        if NUMBERED.fullmatch(shard.name):
            return False
        if UNFINISHED_SUFFIX.search(shard.name):
            return True
        start = shard.read(0, SNIFFED_BYTES, self._reads)
        if starts_as_shard(start):
            return False
        is_text = len(start) > 1 and not re.search(rb"[\x00-\x08\x0e-\x1f]", start)
        return is_text or bool(_SIDE_SUFFIX.search(shard.name))

    def _refuse_training_files(self, shards: list[StoredFile]) -> None:
        subset = "train" if self._selection.subset == "validation" else self._selection.subset
        patterns = self._selection.patterns(subset)
        training = (
            {s.path for s in self.match(patterns)} if self._root or "/" in patterns[0] else ()
        )
        if shared := [shard.name for shard in shards if shard.path in training]:
            raise ConfigError(
                f"the subset validation would read training files ({some_of(shared, 3)}). Set "
                "validation_file_pattern to other files, or put {subset} in file_pattern. To "
                f"evaluate on these very files, ask for the subset {subset!r}."
            )

    def _explain_nothing(self, subset: str, patterns: list[str]) -> str:
        where = f" in {self._root}" if self._root else ""
        problem = f"no shards match {' or '.join(map(repr, patterns))}{where}."
        if not self._root:
            return f"{problem} Check file_pattern."
        entries = self.entries(self._root)
        if not entries:
            glob = re.search(r"[*?\[]", self._root)
            hint = " data_dir is never a pattern: put that in file_pattern." if glob else ""
            return f"{problem} That is not a folder, or an empty one. Check data_dir.{hint}"
        guesses = self._guess_patterns()
        if not guesses:
            return (
                f"{problem} It holds no shards or images, only: {some_of(sorted(entries))}. Check "
                "data_dir."
            )
        guesses.sort(key=lambda guess: subset not in guess)
        if subset in ("val", "valid") and "validation-*" in guesses:
            return f"{problem} That subset is called 'validation' here."
        name = "validation_file_pattern" if subset == "validation" else "file_pattern"
        if subset == "validation":
            guesses = [guess for guess in guesses if "train" not in guess]
        if not guesses:
            return (
                f"{problem} There are training shards only. Make validation shards with "
                "make_shards --validation_directory or --validation_fraction."
            )
        others = f" (or {some_of(map(repr, guesses[1:]), 3)})" if guesses[1:] else ""
        return f"{problem} Try --{name}={guesses[0]!r}{others}."

    def _guess_patterns(self) -> list[str]:
        """Patterns for the TFRecords in the data folder and just below it."""
        samples: dict[str, StoredFile] = {}
        counts: Counter[str] = Counter()
        for depth in ("*", "*/*"):
            for shard in self.match([depth]):
                numbered = NUMBERED.fullmatch(shard.name)
                guess = f"{numbered[1]}*" if numbered else re.sub(r"\d+", "*", shard.name)
                samples.setdefault(guess, shard)
                counts[guess] += 1
            likely = [guess for guess, _ in counts.most_common(50)]
            found = [
                g for g in likely if starts_as_shard(samples[g].read(0, SNIFFED_BYTES, self._reads))
            ]
            if found:
                return found
        return []


def warn_of_gaps(shards: list[StoredFile]) -> None:
    """Warns if names such as train-00002-of-00008 show missing shards, or several sets."""
    numbers = defaultdict(set)
    for shard in shards:
        if match := NUMBERED.fullmatch(re.sub(r"\.(parquet|tar)$", "", shard.path)):
            numbers[match[1], match[3], match[4]].add(int(match[2]))
    for (prefix, total, suffix), present in numbers.items():
        first = 1 if int(total) in present and 0 not in present else 0
        expected = range(first, first + min(int(total), 1_000_000))
        if missing := [f"{n:0{len(total)}d}" for n in expected if n not in present]:
            _log.warning(
                "%s*-of-%s%s: %d shards are missing (%s). Check that the copy is complete.",
                prefix,
                total,
                suffix,
                len(missing),
                some_of(missing),
            )
    if len({prefix for prefix, _, _ in numbers}) < len(numbers):
        _log.warning(
            "the pattern matches several sets of shards, which may hold the same records: %s",
            some_of(f"{prefix}*-of-{total}{suffix}" for prefix, total, suffix in numbers),
        )
