"""Writes the same rows of any columns as each container."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

from inception_input.containers.example import BYTES, FLOATS, INTS, Feature, encode_example
from tests.containers.writers import write_parquet, write_tar
from tests.support import encode, small_jpeg, write_shard

KINDS = ["folder", "tfrecord", "tar", "parquet", "array_record"]
CLASSES = 6
COLORS = np.array([[40 * n + 20, 250 - 45 * n, 200 * (n % 2) + 30] for n in range(CLASSES)], "u1")


def blocks(seed, height=48, width=64, side=16):
    """A map of square blocks."""
    cells = np.random.default_rng(seed).integers(0, CLASSES, (height // side, width // side))
    return np.kron(cells, np.ones((side, side), int)).astype(np.uint8)


def palette_png(values, **options):
    image = Image.fromarray(values).convert("P")
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    image.save(file := io.BytesIO(), "PNG", **options)
    return file.getvalue()


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def painted(labels):
    """A row whose image's colours tell its map's labels."""
    return {"image": encode(COLORS[labels], "PNG"), "seg": palette_png(labels)}


def as_feature(value):
    values = [] if value is None else np.ravel(np.array(value, object)).tolist()
    if value is None:
        return Feature(0, [])
    if not values or isinstance(values[0], str | bytes):
        return Feature(BYTES, [v.encode() if isinstance(v, str) else v for v in values])
    return Feature(FLOATS if isinstance(values[0], float) else INTS, values)


def _examples(rows):
    return [encode_example({name: as_feature(v) for name, v in row.items()}) for row in rows]


def _write_array_record(path, rows):
    module = pytest.importorskip("array_record.python.array_record_module")
    writer = module.ArrayRecordWriter(str(path), "group_size:1")
    for example in _examples(rows):
        writer.write(example)
    writer.close()


def _members(row):
    key = row["file_name"].removesuffix(".jpg")
    files = {"jpg" if k == "image" else k: v for k, v in row.items() if isinstance(v, bytes)}
    fields = {name: value for name, value in row.items() if not isinstance(value, bytes)}
    return [(f"{key}.{k}", v) for k, v in (files | {"json": json.dumps(fields).encode()}).items()]


def _write_folder(root, rows):
    """Each column of bytes is a folder of files, and the others are a table."""
    for row in rows:
        for name, value in row.items():
            if isinstance(value, bytes):
                suffix = "jpg" if name == "image" else "npy" if value[0] == 0x93 else "png"
                folder = root if name == "image" else root.parent / f"{root.name}_{name}"
                folder.mkdir(parents=True, exist_ok=True)
                (folder / row["file_name"].replace("jpg", suffix)).write_bytes(value)
    lines = [{k: v for k, v in row.items() if not isinstance(v, bytes)} for row in rows]
    if len(lines[0]) > 1:
        (root / "metadata.jsonl").write_text("\n".join(map(json.dumps, lines)))


def write_rows(kind, root, rows, subset="train", shards=1):
    """A row is a dict. It gets an `image` and a `file_name` unless it has them."""
    rows = [{"image": small_jpeg(), "file_name": f"{n:03d}.jpg"} | r for n, r in enumerate(rows)]
    root.mkdir(parents=True, exist_ok=True)
    if kind == "folder":
        _write_folder(root, rows)
    for number in range(shards * (kind != "folder")):
        some, name = rows[number::shards], f"{subset}-{number:05d}-of-{shards:05d}"
        if kind == "tfrecord":
            write_shard(root / name, _examples(some))
        elif kind == "array_record":
            _write_array_record(root / f"set-{name.replace('-', '.array_record-', 1)}", some)
        elif kind == "tar":
            write_tar(root / f"{name}.tar", [member for row in some for member in _members(row)])
        else:
            columns = {key: [row[key] for row in some] for key in some[0]}
            write_parquet(root / f"{name}.parquet", columns, names=None)
    return root


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def maps_setting(kind, root):
    return str(root.parent / f"{root.name}_seg") if kind == "folder" else "seg"


def gathered(batches, name):
    return np.concatenate([getattr(batch, name)[batch.mask] for batch in batches])
