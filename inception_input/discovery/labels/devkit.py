"""ImageNet's devkit, whose class ids are not places in the sorted list of synsets."""

import io
import re
import tarfile

from inception_input.discovery.names import canonical, is_clutter, is_synset
from inception_input.errors import ConfigError
from inception_input.files.text import decode_text
from inception_input.storage.reads import Watcher
from inception_input.storage.small_files import read_small_bytes, read_small_text


def is_devkit(path: str) -> bool:
    """Whether a label file is named as the devkit's archive is."""
    return path.endswith((".tar", ".tar.gz", ".tgz"))


def read_ground_truth(devkit: str) -> str:
    """The text with the id of each validation image. Raises ConfigError."""
    return decode_text(_read_member(devkit, ("validation_ground_truth.txt",))[1], devkit)


def read_mapping(path: str, watcher: Watcher) -> dict[int, str]:
    """The class of each id, from a text file, meta.mat, or a devkit archive that holds either."""
    if is_devkit(path):
        name, data = _read_member(path, ("map_clsloc.txt", "meta.mat"))
        return (
            _parse_matlab(data, path)
            if name.endswith(".mat")
            else _parse_text(decode_text(data, path), path)
        )
    if path.endswith(".mat"):
        return _parse_matlab(read_small_bytes(path, watcher), path)
    return _parse_text(read_small_text(path, watcher), path)


def _read_member(devkit: str, endings: tuple[str, ...]) -> tuple[str, bytes]:
    try:
        with tarfile.open(devkit) as archive:
            for member in archive:
                wanted = member.name.endswith(endings) and not is_clutter(member.name)
                if wanted and member.isreg() and (file := archive.extractfile(member)):
                    return member.name, file.read()
    except (tarfile.TarError, EOFError) as error:
        raise ConfigError(
            f"{devkit} is not a whole tar archive ({error}). Download it again."
        ) from None
    raise ConfigError(f"{devkit} holds no {' or '.join(endings)}. Give ImageNet's devkit archive.")


def _parse_text(text: str, path: str) -> dict[int, str]:
    lines = [line.strip(' \t",;') for line in canonical(text).split("\n")]
    pairs = []
    for line in lines:
        first, second, *_ = [*re.split(r'[\s,;"]+', line), ""]
        for number, synset in ((first, second), (second, first)):
            if re.fullmatch(r"\d{1,9}", number) and is_synset(synset):
                pairs.append((int(number), synset))
    if not pairs:  # Other data sets have names, which may have spaces in them.
        matches = (re.fullmatch(r'(\d{1,9})[\s,;:"]+(.+)', line) for line in lines)
        pairs = [(int(match[1]), match[2]) for match in matches if match]
    if not pairs:
        raise ConfigError(
            f"{path} maps no ids. Each line needs an id and its class, as in '1 n02119789'; "
            "a plain list of synsets does not give the devkit's order."
        )
    mapping: dict[int, str] = {}
    for id, name in pairs:
        if mapping.setdefault(id, name) != name:
            raise ConfigError(f"{path}: the id {id} is both {mapping[id]} and {name}. Keep one.")
    return mapping


def _parse_matlab(data: bytes, path: str) -> dict[int, str]:
    try:
        import scipy.io
    except ImportError:
        raise ConfigError(
            f"reading meta.mat in {path} needs SciPy: run pip install scipy, or give the mapping "
            "as text with --label_mapping_file"
        ) from None
    try:
        rows = scipy.io.loadmat(io.BytesIO(data), squeeze_me=True)["synsets"]
        return {int(row[0]): str(row[1]) for row in rows}
    except Exception as error:  # SciPy's reader raises many types.
        raise ConfigError(
            f"{path}: meta.mat has no table of synsets ({error!r}). Download it again."
        ) from None
