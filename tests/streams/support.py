"""Tars whose samples say which they are, and a store that counts what it hands out."""

import json
import os

import fsspec

import inception_input as ii
from tests.containers.writers import write_tar
from tests.support import small_jpeg


def sample(number):
    """Its label is its number."""
    score = None if number % 10 == 9 else number % 10 / 10
    about = {"uid": f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"}
    return about | {
        "key": f"{number:05d}",
        "score": score,
        "width": number % 7,
        "tag": "ab"[number % 2],
    }


def write_tars(folder, counts, first=0, padding=0):
    for shard, count in enumerate(counts):
        members = []
        for number in range(first, first := first + count):
            image = small_jpeg(number % 7) + bytes(padding * (1 + number % 3))
            fields = {
                "cls": b"%d" % number,
                "jpg": image,
                "json": json.dumps(sample(number)).encode(),
            }
            members += [(f"{number:05d}.{suffix}", data) for suffix, data in fields.items()]
        write_tar(folder / f"{shard:05d}.tar", members)
    return folder


def write_sizes(folder, counts):
    (folder / "sizes.json").write_text(
        json.dumps({f"{n:05d}.tar": c for n, c in enumerate(counts)})
    )


class Store(fsspec.AbstractFileSystem):
    """Local files as remote ones. `fetched` has each request's path and size."""

    protocol, fetched = "counting", []

    def ls(self, path, detail=True, **_):
        return fsspec.filesystem("file").ls(path, detail=True)

    def cat_file(self, path, start=None, end=None, **_):
        data = fsspec.filesystem("file").cat_file(path, start, end)
        self.fetched.append((os.path.basename(path), len(data)))
        return data

    def put_file(self, local, path, **_):
        fsspec.filesystem("file").put_file(local, path)


def remote(folder):
    """It also starts the count anew."""
    fsspec.register_implementation("counting", Store, clobber=True)
    Store.fetched.clear()
    return f"counting://{folder}"


def fetched_share(folder, pattern="*.tar"):
    shards = {path.name: path.stat().st_size for path in folder.glob(pattern)}
    return sum(size for name, size in Store.fetched if name in shards) / sum(shards.values())


def count_records(data_dir, **settings):
    return ii.Pipeline(ii.load_config(data_dir=str(data_dir), image_size=8, **settings)).num_records
