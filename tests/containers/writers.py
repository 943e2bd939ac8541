"""Writes the same examples as each container, with that format's own library."""

import io
import json
import tarfile
from typing import NamedTuple

import pytest

from inception_input.containers.example import BYTES, INTS, Feature, encode_example
from tests.support import encode, photo, write_shard

CLASSES = ["cat", "dog", "eel"]


class Item(NamedTuple):
    name: str
    label: int
    image: bytes


def make_items(counts=(20, 9, 4), first=0):
    labels = [label for label, count in enumerate(counts) for _ in range(count)]
    return [
        Item(f"{n:04d}.jpg", label, encode(photo(30 + n % 7, 40, n)))
        for n, label in enumerate(labels, first)
    ]


def write_tar(path, members, mode="w", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, **options) as archive:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 1.5  # The fraction makes a PAX header.
            archive.addfile(member, io.BytesIO(data))


def write_parquet(path, columns, names=CLASSES, **options):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    features = {"image": {"_type": "Image"}} | (
        {"label": {"_type": "ClassLabel", "names": names}} if names else {}
    )
    table = pa.table(columns).replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **{"row_group_size": 5} | options)


def columns_of(items):
    return {
        "image": [{"bytes": i.image, "path": i.name} for i in items],
        "label": [i.label for i in items],
    }


def as_example(item):
    return encode_example(
        {
            "image": Feature(BYTES, [item.image]),
            "label": Feature(INTS, [item.label]),
            "file_name": Feature(BYTES, [item.name.encode()]),
        }
    )


def members_of(items):
    return [
        (i.name.replace("jpg", field), data)
        for i in items
        for field, data in (("cls", b"%d" % i.label), ("jpg", i.image))
    ]


def write_array_record(path, items):
    module = pytest.importorskip("array_record.python.array_record_module")
    writer = module.ArrayRecordWriter(str(path), "group_size:1")
    for item in items:
        writer.write(as_example(item))
    writer.close()
    (path.parent / "label.labels.txt").write_text("\n".join(CLASSES))


def write_folder(root, items):
    for item in items:
        (root / CLASSES[item.label]).mkdir(parents=True, exist_ok=True)
        (root / CLASSES[item.label] / item.name).write_bytes(item.image)


WRITERS = {
    "folder": lambda root, subset, n, items: write_folder(
        root / subset.removesuffix("idation"), items
    ),
    "tar": lambda root, subset, n, items: write_tar(
        root / f"set-{subset}-{n:04d}.tar", members_of(items)
    ),
    "tar.gz": lambda root, subset, n, items: write_tar(
        root / f"{subset}-{n}.tar.gz", members_of(items), "w:gz"
    ),
    "parquet": lambda root, subset, n, items: write_parquet(
        root / f"data/{subset}-0000{n}-of-00002.parquet", columns_of(items)
    ),
    "plain parquet": lambda root, subset, n, items: write_parquet(
        root / f"{subset}-{n}.parquet",
        columns_of(items),
        compression="none",
        use_dictionary=False,
        write_page_checksum=True,
    ),
    "array_record": lambda root, subset, n, items: write_array_record(
        root / f"set-{subset}.array_record-0000{n}-of-00002", items
    ),
    "tfrecord": lambda root, subset, n, items: write_shard(
        root / f"{subset}-0000{n}-of-00002", map(as_example, items)
    ),
}


def write_container(kind, root, items, subset="train"):
    root.mkdir(parents=True, exist_ok=True)
    for number in range(2):
        WRITERS[kind](root, subset, number, items[number::2])
    return root
