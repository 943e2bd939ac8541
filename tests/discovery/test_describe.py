"""The three rules: all files are accounted for, only like names merge, and witnesses must agree."""

import io
import json
import os
import random
import re
import shlex
from pathlib import Path

import pytest

import inception_input as ii
from inception_input.commands import describe as command
from inception_input.containers.example import BYTES, INTS, Feature, encode_example
from tests.containers.writers import Item, columns_of, members_of, write_parquet, write_tar
from tests.discovery.support import WATCHER, write_images
from tests.support import config_for, small_jpeg, write_shard

JPEG = small_jpeg()
CLASSES = ["cat", "dog"]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def shard(path, labels=(0, 1), names=CLASSES):
    """Its records' file names say which shard they are from."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tag = str(path).encode().hex()[-80:]
    items = [Item(f"{tag}_{n}.jpg", label, JPEG) for n, label in enumerate(labels)]
    if path.suffix == ".tar":
        write_tar(path, members_of(items))
    elif path.suffix == ".parquet":
        write_parquet(path, columns_of(items), names)
    else:
        rows = (
            {"image/encoded": Feature(BYTES, [JPEG]), "label": Feature(INTS, [item.label])}
            | {"image/filename": Feature(BYTES, [item.name.encode()])}
            for item in items
        )
        write_shard(path, map(encode_example, rows))
    return [item.name for item in items]


def read(root, subset="train", **settings):
    """Each example's file name and its class."""
    config = config_for(root, features="filename", batch_size=64, **settings)
    with ii.Pipeline(config, subset=subset, training=False) as pipeline:
        names = pipeline.class_names
        rows = (zip(b.features["filename"], b.labels[b.mask], strict=False) for b in pipeline)
        return [(name, names[n] if names and n >= 0 else n) for each in rows for name, n in each]


def advice(error):
    """The settings that a message suggests as flags, as a shell would hand them on."""
    flags = re.findall(r"--(\w+)=('[^']*'|[^\s,]+)", str(error))
    return [{name: shlex.split(value)[0]} for name, value in flags]


def random_folder(rng, root):
    """Returns the file names of the records in each shard."""
    records, splits = {}, ["train", "training", "val", "validation", "test", "test_hard", "part"]
    for _ in range(rng.randint(1, 4)):
        top, word = rng.choice(["", "", "", "data/", "old/"]), rng.choice(splits)
        kind = rng.choice(["classes", "classes", "flat", "shards", "shards", "clutter", "link"])
        folder = top + rng.choice(["", f"{word}/"])
        if kind == "shards":
            suffix, total = rng.choice([".tar", ".parquet", ""]), rng.randint(1, 3)
            form = "{w}-{n:05d}-of-{t:05d}" if rng.random() < 0.6 or not suffix else "{w}-{n:03d}"
            for number in range(total):
                name = top + form.format(w=word, n=number, t=total) + suffix
                if rng.random() < 0.9:
                    records[name] = shard(root / name)
        elif kind == "classes":
            write_images(root, [f"{folder}{c}/{n}.jpg" for c in CLASSES for n in range(3)])
        elif kind == "flat":
            names = [f"{word}{n}.jpg" for n in range(rng.randint(1, 6))]
            write_images(root, [folder + name for name in names])
            columns = rng.choice([2, 2, 3])
            rows = [("file", "label", "split")]
            rows += [(name, rng.choice(CLASSES), rng.choice(splits[:5])) for name in names[1:]]
            table = rng.choice([f"{folder}metadata.csv", f"{top}{word}.csv"])
            put(root / table, "".join(",".join(row[:columns]) + "\n" for row in rows))
        elif kind == "clutter":
            name = rng.choice(["README.md", ".git/x.jpg", "cat/1.dcm", "logo.png", "a.tar.part"])
            put(root / folder / name, JPEG if name.endswith("g") else "text")
        elif there := sorted(path for path in root.rglob("*") if not path.is_symlink()):
            target = rng.choice(there)
            if not (link := rng.choice(there).with_name(f"link{target.suffix}")).is_symlink():
                link.symlink_to(target)
    return records


@pytest.mark.parametrize("seed", range(4))
def test_a_run_reads_exactly_what_describe_lists_or_is_refused(tmp_path, seed):
    rng, runs = random.Random(seed), 0
    for number in range(60):
        (root := tmp_path / str(number)).mkdir()
        records = random_folder(rng, root)
        found = ii.describe(root)
        assert len(str(found).splitlines()) <= 40
        listed = [*(n for names in found.subsets.values() for n in names), *found.side_files]
        for path in (path for path in root.rglob("*") if path.is_file()):
            name = path.relative_to(root)
            places = [*listed, *found.left_out]
            assert sum(places.count(str(each)) for each in (name, *name.parents)) == 1, (root, name)
        real = {}
        for subset in {"train", "validation", *found.subsets}:
            if subset in found.refusals or subset not in found.subsets:
                with pytest.raises(ii.InputError):
                    read(root, subset)
                continue
            files = [(root / name).resolve() for name in found.subsets[subset]]
            real[subset] = set(files)
            assert len(real[subset]) == len(files)
            got = sorted(Path(name).name for name, _ in read(root, subset))
            if files[0].suffix in (".jpg", ".png"):
                assert got == sorted(Path(name).name for name in found.subsets[subset]), root
            else:
                assert got == sorted(n for f in files for n in records[str(f.relative_to(root))])
            runs += 1
        assert real.get("train", set()).isdisjoint(real.get("validation", ())), root
    assert runs > 30


@pytest.mark.parametrize(
    ("names", "subsets"),
    [
        (["training-0.tar", "testing-0.tar"], {"train": [0], "test": [1]}),
        (["a-train-0.tar", "a-train-1.tar", "a-val-0.tar"], {"train": [0, 1], "validation": [2]}),
        (["0.tar", "1.tar", "val/0.tar"], {"train": [0, 1], "validation": [2]}),
        (
            [
                f"big/{split}-00000-of-00001.parquet"
                for split in ("train", "test", "test_hard", "extra")
            ],
            {"train": [0], "test": [1], "test_hard": [2], "extra": [3]},
        ),
        (["train-0-of-2-0f1e2d3c.parquet", "train-1-of-2-99aa88bb.parquet"], {"train": [0, 1]}),
    ],
)
def test_shards_are_one_subset_if_their_names_are_alike(tmp_path, caplog, names, subsets):
    for name in names:
        shard(tmp_path / name)
    assert ii.describe(tmp_path).subsets == {k: [names[n] for n in v] for k, v in subsets.items()}
    assert len(read(tmp_path)) == 2 * len(subsets["train"])
    assert not caplog.text


@pytest.mark.parametrize(
    "names",
    [
        ["cats-0.tar", "dog's $(x)-0.tar"],
        ["train-00000-of-00001", "train-00000-of-00002", "train-00001-of-00002"],
        ["small/train-0.parquet", "large/train-0.parquet"],
    ],
)
def test_each_pattern_that_a_refusal_offers_reads_one_set(tmp_path, names):
    records = [name for each in names for name in shard(tmp_path / each)]
    with pytest.raises(ii.ConfigError, match="only like names") as caught:
        read(tmp_path)
    assert str(caught.value) in str(ii.describe(tmp_path))
    flags = shlex.split(str(caught.value).partition("Choose ")[2].partition(", or several")[0])
    patterns = [flag.rstrip(",").removeprefix("--file_pattern=") for flag in flags]
    got = [name for pattern in patterns for name, _ in read(tmp_path, file_pattern=pattern)]
    assert sorted(got) == sorted(records)


def test_each_cure_for_a_table_that_contradicts_the_folders_works(tmp_path):
    names = [f"{place}/{n}.jpg" for place in ("north", "south") for n in range(2)]
    write_images(tmp_path, names)
    put(
        tmp_path / "metadata.csv",
        "file,label\n" + "".join(map("{},{}\n".format, names, CLASSES * 2)),
    )
    with pytest.raises(ii.ConfigError, match=r"the folders and .*metadata\.csv") as caught:
        read(tmp_path)
    by_folder, by_table = ([c for _, c in read(tmp_path, **each)] for each in advice(caught.value))
    assert (by_folder, by_table) == (["north", "north", "south", "south"], CLASSES * 2)


@pytest.mark.parametrize("cells", [("cat", "dog"), ("0", "1"), ("a cat asleep", "a dog")])
def test_a_table_that_agrees_with_the_folders_changes_nothing(tmp_path, cells):
    write_images(tmp_path, ["cat/1.jpg", "cat/2.jpg", "dog/3.jpg"])
    put(tmp_path / "metadata.csv", f"file,label\ncat/1.jpg,{cells[0]}\ndog/3.jpg,{cells[1]}\n")
    assert [label for _, label in read(tmp_path)] == ["cat", "cat", "dog"]


@pytest.mark.parametrize(
    "tables",
    [
        {"all.csv": "file,label,split\n0,cat,train\n1,dog,Train\n2,dog,val\n"},
        {"all.csv": "file,label,is_valid\n0.jpg,cat,False\n1.jpg,dog,False\n2.jpg,dog,True\n"},
        {"train.csv": "0.jpg,cat\n1.jpg,dog\n", "val.csv": "2.jpg,dog\n"},
        {"labels.csv": "0.jpg,cat\n1.jpg,dog\n2.jpg,dog\n"}
        | {"lists/train.txt": "0.jpg\n1.jpg\n", "lists/val.txt": "2.jpg\n"},
    ],
)
def test_tables_divide_one_folder_into_subsets(tmp_path, tables):
    write_images(tmp_path, [f"images/{n}.jpg" for n in range(3)])
    for name, text in tables.items():
        put(tmp_path / name, text)
    assert read(tmp_path) == [("images/0.jpg", "cat"), ("images/1.jpg", "dog")]
    assert read(tmp_path, "validation") == [("images/2.jpg", "dog")]
    assert ii.describe(tmp_path).side_files == sorted(tables)


@pytest.mark.parametrize(
    "names",
    [
        "train_list val_list",
        "train_val_list test_list",
        "trainlist01 testlist01",
        "train_ids val_ids",
    ],
)
def test_a_list_with_a_word_for_a_split_divides_the_images(tmp_path, caplog, names):
    images = [f"{'ab'[n % 2]}/{n}.jpg" for n in range(6)]
    write_images(tmp_path / "images", images)
    for name, some in zip(names.split(), (images[:4], images[4:]), strict=True):
        put(tmp_path / f"{name}.txt", "\n".join(some))
    put(tmp_path / "dev_notes.txt", "Ask for more photos.\n")
    assert sorted(name[-7:] for name, _ in read(tmp_path)) == sorted(images[:4])
    assert len(read(tmp_path, "test" if "test" in names else "validation")) == 2
    assert not caplog.messages


def test_a_folder_of_both_splits_is_a_subset_of_its_own(tmp_path):
    write_images(tmp_path, [f"{name}/a/{name}.jpg" for name in ("train", "valid", "train_valid")])
    assert read(tmp_path) == [("a/train.jpg", "a")]
    assert read(tmp_path, "validation") == [("a/valid.jpg", "a")]


def test_validations_table_does_not_label_the_test_images(tmp_path):
    for subset, labels in {"train": "ab", "val": "ab", "test": "ba"}.items():
        write_images(tmp_path / subset, ["0.jpg", "1.jpg"])
        put(tmp_path / f"{subset}.csv", "id,label\n0.jpg,{}\n1.jpg,{}\n".format(*labels))
    tables = {"train_labels_file": "train.csv", "validation_labels_file": "val.csv"}
    assert read(tmp_path, "test", **tables) == [("0.jpg", "b"), ("1.jpg", "a")]


def test_one_table_may_label_the_images_and_another_divide_them(tmp_path):
    write_images(tmp_path / "faces", [f"{n}.jpg" for n in range(4)])
    rows = (f"{n}.jpg,1,{'ab'[n % 2]}" for n in range(4))
    put(tmp_path / "attributes.csv", "\n".join(["image_id,Hat,Mood", *rows]))
    put(tmp_path / "eval.csv", "image_id,partition\n0.jpg,0\n1.jpg,0\n2.jpg,1\n3.jpg,2\n")
    with pytest.raises(ii.ConfigError, match="Set split_column to partition and subset to"):
        read(tmp_path, label_column="Mood")
    chosen = {"label_column": "Mood", "split_column": "partition"}
    assert list(ii.describe(tmp_path, subset="0", **chosen).subsets["0"]) == [
        "faces/0.jpg",
        "faces/1.jpg",
    ]
    with pytest.raises(ii.ConfigError, match="has the column 'partiton'"):
        read(tmp_path, label_column="Mood", split_column="partiton")
    with pytest.raises(ii.ConfigError, match="cannot tell which column is the label"):
        read(tmp_path, split_column="none")
    assert len(read(tmp_path, label_column="Mood", split_column="none")) == 4


def test_a_table_cannot_put_a_training_folders_image_into_a_subset_with_a_folder(tmp_path):
    write_images(tmp_path, ["train/0.jpg", "train/1.jpg", "test/2.jpg"])
    put(tmp_path / "all.csv", "file,label,split\n0.jpg,a,train\n1.jpg,b,test\n2.jpg,b,test\n")
    with pytest.raises(ii.ConfigError, match=r"1\.jpg lies in the folder of train"):
        read(tmp_path)
    assert len(read(tmp_path, split_column="none")) == 2


@pytest.mark.parametrize("rows_in_a_file", [3, 1])
@pytest.mark.parametrize(
    "marks",
    [
        {"split": ["train", "test", "train"]},
        {"Usage": ["Training", "val", "Training"]},
        {"is_test": [False, True, False]},
        {"is_train": [1, 0, 1]},
    ],
)
def test_the_cure_for_parquet_rows_of_several_splits_works(tmp_path, marks, rows_in_a_file):
    columns = columns_of([Item(f"{n}.jpg", 0, JPEG) for n in range(3)]) | marks
    for n in range(0, 3, rows_in_a_file):
        some = {name: values[n : n + rows_in_a_file] for name, values in columns.items()}
        write_parquet(tmp_path / f"part-{n}.parquet", some)
    with pytest.raises(ii.ConfigError, match="divides their records") as caught:
        read(tmp_path)
    assert read(tmp_path, **advice(caught.value)[0]) == [("0.jpg", "cat"), ("2.jpg", "cat")]
    assert len(read(tmp_path, split_column="none")) == 3


def test_the_cure_for_a_tars_samples_of_several_splits_works(tmp_path):
    members = []
    for number, split in enumerate(["train", "test", "train"]):
        about = json.dumps({"split": split, "note": ["x"]}).encode()
        members += [(f"{number}.jpg", JPEG), (f"{number}.cls", b"1"), (f"{number}.json", about)]
    write_tar(tmp_path / "00000.tar", members)
    with pytest.raises(ii.ConfigError, match="divides their records into test, train") as caught:
        read(tmp_path)
    assert read(tmp_path, **advice(caught.value)[0]) == [("0.jpg", 1), ("2.jpg", 1)]


@pytest.mark.parametrize("top", ["", "./", "pets/"])
@pytest.mark.parametrize("tars", [1, 2])
def test_the_cure_for_tars_with_a_folder_for_each_split_works(tmp_path, top, tars):
    keys = [f"{top}test/{n}" for n in range(40)] + [f"{top}train/a/{n}" for n in range(40)]
    for number in range(tars):
        some = keys[number * 80 // tars :][: 80 // tars]
        items = [Item(f"{key}.jpg", int("train" in key), JPEG) for key in some]
        write_tar(tmp_path / f"part-{number}.tar", members_of(items))
    with pytest.raises(ii.ConfigError, match="divide their records") as caught:
        read(tmp_path)
    assert [label for _, label in read(tmp_path, **advice(caught.value)[0])] == [1] * 40
    assert len(read(tmp_path, split_column="none")) == 80


@pytest.mark.parametrize("folders", [["train"], ["train", "truck"], ["train/a", "train/test"]])
def test_a_tars_folders_need_not_be_splits(tmp_path, folders):
    items = [Item(f"{folder}/{n}.jpg", 0, JPEG) for folder in folders for n in range(40)]
    write_tar(tmp_path / "00000.tar", members_of(items))
    assert len(read(tmp_path)) == len(items)


def test_a_split_that_we_cannot_read_is_not_passed_over(tmp_path):
    write_images(tmp_path, ["images/a/0.jpg", "images/b/1.jpg"])
    put(tmp_path / "train_test_split.txt", "1001 1\n1002 0\n")
    with pytest.raises(ii.ConfigError, match="named as if it divided") as caught:
        read(tmp_path)
    assert len(read(tmp_path, **advice(caught.value)[0])) == 2
    put(tmp_path / "train.txt", "a/0.jpg\n")
    put(tmp_path / "val.txt", "b/1.jpg\n")
    assert read(tmp_path) == [("images/a/0.jpg", "a")]


def test_no_link_puts_an_image_into_both_subsets(tmp_path):
    write_images(tmp_path, ["train/a/0.jpg", "train/b/1.jpg", "val/a/2.jpg"])
    (tmp_path / "val/b").symlink_to(tmp_path / "train/b")
    for subset in ("train", "validation"):
        with pytest.raises(ii.ConfigError, match="one file, which would be in both"):
            read(tmp_path, subset)


def test_img2datasets_folders_take_their_labels_from_the_files_beside_the_images(tmp_path):
    for number in range(4):
        put(tmp_path / f"0000{number // 2}_stats.json", "{}")
        put(tmp_path / f"0000{number // 2}/{number}.jpg", JPEG)
        put(
            tmp_path / f"0000{number // 2}/{number}.json", json.dumps({"kind": CLASSES[number % 2]})
        )
    with pytest.raises(ii.ConfigError, match="parts of a download"):
        read(tmp_path)
    assert [label for _, label in read(tmp_path, label_key="kind")] == CLASSES * 2


@pytest.mark.parametrize(
    "text",
    [
        "dog\ncat\n",
        '["dog", "cat"]',
        '{"1": "cat", "0": "dog"}',
        '{"cat": 1, "dog": 0}',
        '{"id2label": {"0": "dog", "1": "cat"}}',
        "{0: 'dog',\n 1: 'cat'}",
        "id,name\n1,cat\n0,dog\n",
        "Export of today\n\nid,name\n0,dog\n1,cat\n",
        '```json\n["dog", "cat"]\n```\n',
        "name;count\ndog;7\ncat;3\n",
        "0:dog\n1:cat\n",
        "0 dog\n1 cat\n",
        "dog,cat\n",
    ],
)
def test_a_class_list_in_any_form_is_matched_by_name(tmp_path, text):
    put(listed := tmp_path / "classes", text)
    shard(tmp_path / "stored/train-0.parquet", [0, 0, 1])
    shard(tmp_path / "numbered/train-0.tar", [1, 1, 0])
    write_images(tmp_path / "folders", ["cat/1.jpg", "cat/2.jpg", "dog/3.jpg"])
    for root in (tmp_path / name for name in ("stored", "numbered", "folders")):
        assert [label for _, label in read(root, labels_file=listed)] == ["cat", "cat", "dog"]
        assert ii.Pipeline(config_for(root, labels_file=listed)).class_names == ["dog", "cat"]


def test_a_class_list_with_other_names_than_the_stored_ones_is_refused_with_both(tmp_path):
    put(tmp_path / "classes.txt", "cat\nfox\n")
    shard(tmp_path / "train-0.parquet")
    with pytest.raises(ii.ConfigError, match=r"\[cat, dog\].*classes\.txt are \[cat, fox\]"):
        read(tmp_path, labels_file="classes.txt")


def test_no_mutation_of_a_class_list_raises_anything_but_a_config_error(tmp_path):
    from inception_input.discovery.labels.class_lists import read_class_list

    rng, read_lists = random.Random(0), 0
    texts = ['[{"id": 1, "name": "a"}]', '{"0": ["n01", "a"]}', "id,name\n0,a\n1,b\n", "0:a\n1:b\n"]
    texts += ["{0: 'a', 1: 'b'}", "n01000001 a, b\nn01000002 c\n"]
    pieces = [*" \t\n,;:\"'{}[]01²&*!", "", "", "null", "9" * 5000]
    for _ in range(1500):
        text = rng.choice(texts)
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(3) :]
        put(path := tmp_path / "classes", text)
        try:
            read_lists += bool(
                read_class_list(str(path), WATCHER, rng.choice([(), {"a"}, {"0"}])).names
            )
        except ii.ConfigError as error:
            assert "classes" in str(error)
    assert read_lists > 500


def test_a_parquet_table_labels_loose_images(tmp_path):
    import pyarrow.parquet

    write_images(tmp_path, ["0.jpg", "1.jpg"])
    table = pyarrow.table({"file_name": ["0.jpg", "1.jpg"], "label": ["dog", "cat"]})
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    put(tmp_path / "metadata.parquet", file.getvalue())
    assert read(tmp_path) == [("0.jpg", "dog"), ("1.jpg", "cat")]


def test_stray_files_get_one_warning_unlike_other_subsets_and_readmes(tmp_path, caplog):
    write_images(
        tmp_path, [f"{s}/{c}/{n}.jpg" for s in ("train", "test") for c in "ab" for n in "12"]
    )
    put(tmp_path / "README.md", "text")
    read(tmp_path)
    assert not caplog.text
    write_images(tmp_path, ["logo.jpg", "train/lost.jpg"])
    shard(tmp_path / "old.tar")
    read(tmp_path)
    assert [caplog.text.count(name) for name in ("logo.jpg", "lost.jpg", "old.tar")] == [1, 1, 1]


def test_the_command_shows_a_refusal_and_exits_with_1(tmp_path, capsys):
    write_images(tmp_path, ["\x1b[2J.jpg"])
    assert command.main([str(tmp_path)]) == 1
    assert "set unlabelled" in (said := capsys.readouterr().out)
    assert "\x1b" not in said
    assert command.main([str(tmp_path), "--unlabelled"]) == 0


def test_a_stray_shard_does_not_hide_the_class_folders(tmp_path, caplog):
    write_images(tmp_path, [f"{name}/{n}.jpg" for name in CLASSES for n in range(5)])
    shard(tmp_path / "train-00000-of-00001")
    assert len(read(tmp_path)) == 10
    assert "left out train-00000-of-00001" in caplog.text


def test_a_class_folder_that_may_not_be_listed_is_refused(tmp_path, monkeypatch):
    def scandir(path, original=os.scandir):
        if str(path).endswith("dog"):
            raise PermissionError(13, "Permission denied")
        return original(path)

    write_images(tmp_path, ["cat/1.jpg", "dog/1.jpg", "eel/1.jpg"])
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(ii.DataError, match="dog may hold images"):
        read(tmp_path)
    assert len(read(tmp_path, file_pattern="cat/*,eel/*")) == 2


def test_our_own_folders_among_the_data_are_no_classes(tmp_path, monkeypatch):
    write_images(tmp_path, ["cat/1.jpg", "dog/1.jpg", "runs/train/eval/confusion.png"])
    (tmp_path / "a/cache").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert ii.Pipeline(config_for(".", cache_dir="a/cache")).class_names == CLASSES
