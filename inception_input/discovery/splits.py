"""The words for splits, in the names of folders, shards and tables and in a table's cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

TRAIN, VALIDATION, TEST = "train", "validation", "test"

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), TRAIN),
    **dict.fromkeys(("validation", "val", "valid", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), TEST),
}
# These words tell no subset from another.
_FILLERS = ("set", "data", "images", "default", "list")
_FILLER_AT_END = re.compile(rf"({'|'.join(_FILLERS)})$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+|/")


def split_of(name: str) -> str | None:
    """The split that a name has a word for: train, validation or test. The last word counts."""
    return next((word for word in reversed(_words(name)) if word in _SPLITS), None)


def has_one_split(name: str) -> bool:
    """Whether it has a word for a split, and none for another as train_test_split has."""
    return len({*_words(name)} & _SPLITS.keys()) == 1


def is_plain_split(name: str) -> bool:
    """Whether it is a name such as val2017 or test_set, as opposed to test_tube."""
    return [word in _SPLITS for word in _words(name) if not word.isdecimal()] == [True]


def subset_key(name: str) -> str:
    """One spelling for all that name the same subset, such as Val and validation."""
    return "_".join(word for word in _words(name) if word != "/") or name


def is_validation(subset: str) -> bool:
    """Whether it is one of the spellings of that subset, such as val."""
    return subset_key(subset) == VALIDATION


def name_subsets(names: Iterable[str]) -> dict[str, str]:
    """The subset that each name with a word for a split stands for.

    What all the names share is left out, so seg_train and seg_test are train and test. What tells
    two of them apart stays, so test_hard is not test.
    """
    words = {name: _words(name) for name in names if split_of(name)}
    splits = {name: split_of(name) or "" for name in words}
    uses = Counter(word for each in words.values() for word in set(each))
    rivals = Counter(splits.values())
    subsets = {}
    for name, split in splits.items():
        own = [w for w in words[name] if w == split or (w != "/" and uses[w] < len(words))]
        after = words[name][len(words[name]) - words[name][::-1].index(split) :][:1]
        is_variant = split != TRAIN and after and after[0] in own and not after[0].isdecimal()
        is_alone = rivals[split] == 1 and not is_variant
        subsets[name] = split if is_alone else "_".join(dict.fromkeys(own))
    return subsets


def _words(name: str) -> list[str]:
    words = (word.lower() for word in _WORD.findall(unicodedata.normalize("NFKC", name)))
    return [_SPLITS.get(_FILLER_AT_END.sub("", w), w) for w in words if w not in _FILLERS]
