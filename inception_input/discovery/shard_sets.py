"""Only like names are merged: shards are a set if they differ only in their numbers and hashes."""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from inception_input.discovery.patterns import escape
from inception_input.order.state import COMPRESSION_SUFFIX

NUMBERED = re.compile(r"(?<!\d)(\d{1,9})-of-(\d{1,9})(?!\d)")
_HASH = re.compile(
    r"(?<![a-z\d])(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?!\d{1,15}\b)[\da-f]{8,64})(?![a-z\d])"
)
_SUFFIX = re.compile(r"-of-\d+|\.(tar|tgz|parquet|tfrec\w*|records?|array_?record|snappy)\b")
_OWN, _ANY = "\1", "\2"  # In a set's shape: the shard's own number, and any other varying part.
_MOST_MISSING = 1_000_000


class ShardSet(NamedTuple):
    """Shards with like names."""

    shape: str
    names: list[str]
    numbers: list[str]  # Each one's own, if they have any.
    total: int | None = None  # If the names state it.

    @property
    def title(self) -> str:
        """The words in the names, which say what subset they are."""
        return re.sub(f"[{_OWN}{_ANY}]", "", _SUFFIX.sub("", self.shape))

    @property
    def pattern(self) -> str:
        """A file_pattern for this set."""
        if len(self.names) == 1:
            return escape(self.names[0])
        ending = "*" * any(map(COMPRESSION_SUFFIX.search, self.names))
        numbers = sorted(self.numbers, key=int)
        is_run = bool(numbers) and int(numbers[-1]) - int(numbers[0]) + 1 == len(set(numbers))
        own = f"{{{numbers[0]}..{numbers[-1]}}}" if is_run and not self.total else "[0-9]*"
        return escape(self.shape).replace(_OWN, own).replace(_ANY, "*") + ending

    @property
    def _is_padded_count(self) -> bool:
        """Round numbers are rather the offsets of the shards' first records."""
        is_padded = any(number.startswith("00") for number in self.numbers)
        return is_padded and any(not number.endswith("0") for number in self.numbers)

    def doubles(self) -> list[str]:
        """The shards that are there twice: with two hashes, or both plain and compressed."""
        keys = (
            self.numbers
            if self.total
            else [COMPRESSION_SUFFIX.sub("", name) for name in self.names]
        )
        uses = Counter(keys)
        return [name for name, key in zip(self.names, keys, strict=True) if uses[key] > 1]

    def missing(self) -> list[str]:
        """The names that the numbers of the others call for."""
        present = set(map(int, self.numbers))
        if self.total:
            first = int(self.total in present and 0 not in present)
            expected = range(first, first + min(self.total, _MOST_MISSING))
        elif len(present) == len(self.names) and (_is_count(present) or self._is_padded_count):
            expected = range(min(present), max(present))[:_MOST_MISSING]
        else:
            return []
        width = min(map(len, self.numbers))
        ending = "".join(match[0] for match in COMPRESSION_SUFFIX.finditer(self.names[0]))
        shape = self.shape.replace(_ANY, "*") + ending
        return [shape.replace(_OWN, f"{n:0{width}d}") for n in expected if n not in present]


def shape_of(filename: str) -> str:
    """The name without any number or hash."""
    return re.sub(r"\d+", _OWN, _HASH.sub(_ANY, filename))


def group_alike(names: Iterable[str]) -> list[ShardSet]:
    """Sorts shards into sets. A number in a folder's name is never a shard's own."""
    with_total: dict[tuple[str, int], list[tuple[str, str]]] = defaultdict(list)
    others: dict[tuple[str, ...], list[tuple[str, list[str]]]] = defaultdict(list)
    for name in sorted(names):
        folder, slash, filename = COMPRESSION_SUFFIX.sub("", name).rpartition("/")
        if match := NUMBERED.search(filename):
            rest = _HASH.sub(_ANY, filename[match.end(1) :])
            shape = f"{folder}{slash}{filename[: match.start()]}{_OWN}{rest}"
            with_total[shape, int(match[2])].append((name, match[1]))
        else:
            parts = re.split(r"(\d{1,99})", _HASH.sub(_ANY, filename))
            others[folder + slash + parts[0], *parts[2::2]].append((name, parts[1::2]))
    sets = [
        ShardSet(shape, [name for name, _ in rows], [number for _, number in rows], total)
        for (shape, total), rows in with_total.items()
    ]
    sets += itertools.chain.from_iterable(_divide(list(texts), r) for texts, r in others.items())
    return sorted(sets, key=lambda found: found.names[0])


def _divide(texts: list[str], rows: list[tuple[str, list[str]]]) -> Iterator[ShardSet]:
    """Each row has a name and its numbers, and `texts` are what stands around those."""
    names = [name for name, _ in rows]
    if len(texts) == 1:
        yield ShardSet(texts[0], names, [])
    elif _is_own(firsts := [numbers[0] for _, numbers in rows], texts[0], len(texts) == 2):
        yield ShardSet(f"{texts[0]}{_OWN}{_ANY.join(texts[1:])}", names, firsts)
    else:
        by_number = defaultdict(list)
        for name, (number, *rest) in rows:
            by_number[number].append((name, rest))
        for number, some in by_number.items():
            yield from _divide([texts[0] + number + texts[1], *texts[2:]], some)


def _is_own(numbers: list[str], before: str, is_last: bool) -> bool:
    """Whether they count shards, unlike those in cifar10-0.tar, train2017.tar and v2-0.tar."""
    word = re.search(r"[A-Za-z]*$", posixpath.basename(before))
    stands_alone = not word or not word[0]
    values = set(map(int, numbers))
    if word and word[0].lower() == "v":
        return False
    if is_last:
        return stands_alone or _is_count(values)
    is_padded = any(len(number) > 1 and number[0] == "0" for number in numbers)
    return len(values) > 1 and (is_padded or (stands_alone and _is_count(values)))


def _is_count(values: set[int]) -> bool:
    """Whether they fill most of their range, as sizes, years and offsets do not."""
    return 2 * len(values) > max(values) - min(values) + 1
