import stat

import numpy as np

from inception_input.files.cache import cache_folder, cache_path, keep, keep_arrays, load_arrays


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_only_its_owner_can_read_the_cache(tmp_path):
    cache_folder(None).mkdir(0o755)  # As earlier releases left it.
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    for folder, expected in [
        (None, 0o700),
        (tmp_path / "new", 0o700),
        (tmp_path / "shared", 0o777),
    ]:
        keep(path := cache_path(folder and str(folder), ["key"], ".x"), b"names", "the names")
        assert (mode(path.parent), mode(path)) == (expected, 0o600)


def test_a_flipped_bit_never_gives_other_arrays(tmp_path):
    keep_arrays(path := tmp_path / "kept", "the labels", found=(labels := np.arange(1100)))
    sound = path.read_bytes()
    assert (load_arrays(path)["found"] == labels).all()
    for place in [*range(450), *range(len(sound) - 200, len(sound))]:
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        assert np.array_equal(load_arrays(path).get("found", labels), labels)
