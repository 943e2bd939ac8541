"""Label tables as data sets publish them."""

import functools
import json
import random

import pytest

import inception_input as ii
from inception_input.commands import check, make_shards
from inception_input.discovery.labels.class_lists import read_class_list
from inception_input.discovery.labels.columns import ColumnRules
from inception_input.discovery.labels.image_labels import TableRules, read_labelling
from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.labels.tables import read_table
from inception_input.discovery.names import FoundFile
from tests.discovery.support import READERS, WATCHER, in_place, sharded, stored, write_images

NAMES = [f"shot_{n}" for n in range(6)]
BIRDS, IDS, SYNSETS = ("finch", "wren"), ("1", "2"), ("n01000001", "n01000002")
# The header, a row with the name and its class, and the two classes.
FORMS = {
    "name label": ("", "{name} {c}", BIRDS),
    "labels with spaces": ("", "{name}.jpg {c}", ("house finch", "wren")),
    "labels that end in numbers": ("", "{name}.jpg {c}", ("class 1", "class 2")),
    "phones": ("", "{name}.jpg {c}", ("Pixel 6", "iPhone 12")),
    "aircraft": ("", "{name} {c}", ("Boeing 707", "A300B4")),
    "label first": ("", "{c} {name}.jpg", IDS),
    "pets": ("#Image CLASS-ID SPECIES BREED ID\n#ID: 1:37 Class ids\n", "{name} {c} 1 {n}", IDS),
    "word and number": ("", "{name} {c} {k}", BIRDS),
    "spaced header": ("file split label\n", "{name} train {c}", BIRDS),
    "tiny imagenet": ("", "{name}.jpg\t{c}\t0\t32\t44\t6{n}", SYNSETS),
    "tiny imagenet, spaced": ("", "{name}.jpg {c} 0 32 44 6{n}", SYNSETS),
    "food": ("", "{c}/{name}", BIRDS),
    "paths": ("", ".\\images\\{c}\\{name}.jpg", BIRDS),
    "nested paths": ("", "/{c}/{name}.jpg", ("a/abbey", "p/pool/indoor")),
    "traffic signs": ("Filename;Width;Height;ClassId\n", "{name}.jpg;3{n};32;{c}", IDS),
    "unknown titles": ("id,species\n", "{name},{c}", BIRDS),
    "foreign titles": ("Bild;Art\n", "{name}.jpg;{c}", BIRDS),
    "data frame": (",id,breed\n", "{n},{name},{c}", BIRDS),
    "one-hot": ("filename, finch, wren\n", "{name}.jpg, {not_k}, {k}", BIRDS),
    "one-hot floats": ("image,finch,UNK,wren\n", "{name},{not_k}.0,0.0,{k}.0", BIRDS),
    "json lines": ("", '{{"file_name": "{name}.jpg", "w": {n}, "label": {c}}}', IDS),
    "json lists of one": ("", '{{"labels": ["{c}"], "file_name": "{name}.jpg"}}', BIRDS),
}


def text_of(form):
    header, row, classes = FORMS[form]
    return header + "".join(
        row.format(name=name, n=n, k=n % 2, not_k=1 - n % 2, c=classes[n % 2]) + "\n"
        for n, name in enumerate(NAMES)
    )


def expected(classes):
    return {f"{name}.jpg": classes[n % 2] for n, name in enumerate(NAMES)}, sorted(classes)


@pytest.fixture
def flat(tmp_path):
    return write_images(tmp_path / "flat", [f"{name}.jpg" for name in NAMES])


@pytest.fixture
def table(tmp_path):
    def write(text, name="list.txt"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize("form", FORMS)
def test_published_forms_are_read_alike_and_without_a_warning(flat, table, form, caplog):
    for read in READERS:
        assert read(flat, train_labels_file=table(text_of(form))) == expected(FORMS[form][2])
    assert not [record for record in caplog.records if record.name.startswith("inception")]


def test_whole_json_files(flat, table):
    labels = expected(BIRDS)[0]
    for content in (labels, [{"image": name, "class": label} for name, label in labels.items()]):
        path = table(json.dumps(content, indent=1))
        assert sharded(flat, train_labels_file=path) == expected(BIRDS)


@pytest.mark.parametrize("name", ["metadata.jsonl", "_classes.csv", "val_annotations.txt"])
def test_the_one_table_among_the_images_needs_no_flag(flat, name):
    form = {"m": "json lines", "_": "one-hot", "v": "tiny imagenet"}[name[0]]
    (flat / name).write_text(text_of(form))
    assert sharded(flat) == in_place(flat) == expected(FORMS[form][2])


def test_a_list_of_names_takes_the_classes_from_the_folders(tmp_path, table):
    root = write_images(tmp_path / "set", ["a/1.jpg", "a/x2.jpg", "b/1.jpg", "b/x3.jpg"])
    for text in ("x2\nx3\n", "x2.jpg\nx3.jpg\n", "a/x2\nb/x3\n"):
        assert sharded(root, train_labels_file=table(text))[0] == {"x2.jpg": "a", "x3.jpg": "b"}


def test_the_commands_say_how_the_table_was_read(flat, table, capsys):
    flag = f"--train_labels_file={table(text_of('traffic signs'))}"
    make_shards.main([f"--train_directory={flat}", f"--output_directory={flat}.out", flag])
    check.main([f"--data_dir={flat}", flag])
    said = capsys.readouterr().out
    for part in (
        "file names from the column 'Filename', labels from the column 'ClassId'",
        "2 (Width), 3 (Height), 4 (ClassId); --file_column and --label_column",
    ):
        assert said.count(part) == 2


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        ("file,site,species\n", "{name},s{n},{c}", "species"),
        ("file,site,species\n", "{name},s{n},{c}", "3"),
        ("file,Class,Label\n", "{name},s{n},{c}", "Label"),
        ("", "{name}.jpg,64{n},480,{c}", "4"),
        ("", "{name}.jpg 64{n} 480 {k}", "4"),
        ("", "{name}.jpg 32 32 {k}", "4"),
        ("", "{name}.jpg 1{n} 20 30 40 {k}", "6"),
        ("", "{name}.jpg {c} {n}", "2"),
        ("", "{name}.jpg {not_k} {k}", "3"),
        ("file,finch,wren,site\n", "{name},{not_k},{k},s{n}", "finch,wren"),
        ("", '{{"file_name": "{name}.jpg", "text": "x{n}", "kind": "{c}"}}', "kind"),
    ],
)
def test_a_choice_that_is_not_plain_is_the_users(flat, table, header, row, column):
    lines = [
        row.format(name=name, n=n, k=n % 2, not_k=1 - n % 2, c=BIRDS[n % 2])
        for n, name in enumerate(NAMES)
    ]
    path = table(header + "\n".join(lines))
    with pytest.raises(ii.ConfigError, match="--label_column"):
        sharded(flat, train_labels_file=path)
    classes = ("0", "1") if row.endswith("{k}") else BIRDS
    for read in READERS:
        assert read(flat, train_labels_file=path, label_column=column) == expected(classes)


def test_file_column_chooses_and_a_wrong_column_is_named(flat, table):
    rows = [f"{NAMES[5 - n]},{name},{BIRDS[n % 2]}\n" for n, name in enumerate(NAMES)]
    path = table("before,after,label\n" + "".join(rows))
    for flags, message in [
        ({}, "which column names the images.*'before'.*--file_column"),
        ({"file_column": "aftre"}, "no column 'aftre'.*did you mean 'after'"),
        ({"file_column": "4"}, "no column '4'"),
        ({"file_column": "label"}, "names none of the images in --file_column=label"),
        ({"file_column": "2", "label_column": "after"}, "cannot be --label_column too"),
    ]:
        with pytest.raises(ii.ConfigError, match=message):
            sharded(flat, train_labels_file=path, **flags)
    assert sharded(flat, train_labels_file=path, file_column="after") == expected(BIRDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join(f"{n} {n % 2}\n" for n in range(6)), "names none of the images"),
        ("".join(f"{name}\n" for name in NAMES), "name the images but give no labels"),
        ("".join(f"{name}:{n % 2}\n" for n, name in enumerate(NAMES)), "a comma and the label"),
        ("file,a,b\nshot_0,1,0\nshot_1,1,1\n", "line 3: shot_1 has several classes, a, b"),
        ('{"file_name": "shot_0.jpg", "label": [1, 2]}\n' * 2, "several values"),
        ("shot_0,\"['a', 'b']\"\n", "several values"),
        ('{"file_name": "shot_0.jpg", "label": 1}\n{"file', "line 2: malformed JSON"),
        ("shot_0,a\nshot_1,b\n", "most images.* 4 of 6.*--max_bad_records=4"),
        ("file,label\nshot_0,7\nshot_1,1,000\n", "more cells than the header"),
        ('file,label\nshot_0,7\nshot_1,"1,000"\n', "a spreadsheet has restyled"),
        ("file,label\nshot_0,7\nshot_1,1.00E+03\n", "a spreadsheet has restyled"),
        ("shot_0,a\nshot_1,NA\n", "a class or a missing value"),
        ("shot_0,a\nshot_1,b\nshot_2,a b\n", "several values"),
        ("file,text\n" + "".join(f"{n},a photo of {n}\n" for n in NAMES), "a label of its own"),
        ("file,label,split\nshot_0,a,0\nshot_1,b,1\n", "Set split_column"),
        (f"shot_0,{'x' * 2000}\n", "over 1,000 characters"),
        ("shot_0 1\nshot_1 0 1\nshot_2 2\n", "which column is the label"),
        ("shot_0,01\nshot_1,1\n", "differ only in case or form"),
    ],
)
def test_what_would_give_wrong_classes_is_refused(flat, table, text, message):
    with pytest.raises(ii.ConfigError, match=message):
        sharded(flat, train_labels_file=table(text))


def test_rows_without_images_are_counted(flat, table, caplog):
    path = table("Export\nid,species\ngone_1,heron\ngone_2,wren\n" + text_of("unknown titles")[11:])
    assert sharded(flat, train_labels_file=path) == expected(BIRDS)
    assert "2 rows name images that were not found: gone_1, gone_2" in caplog.text


def test_a_data_frames_numbers_keep_their_order_without_the_missing_one(flat, table):
    cells = ["10.0", "2.0", "nan", "2.0", "1.0", "10.0"]
    path = table("file,label\n" + "".join(map("{},{}\n".format, NAMES, cells)))
    for read in READERS:
        labels, classes = read(flat, train_labels_file=path)
        assert (classes, list(labels.values()).count("2"), len(labels)) == (["1", "2", "10"], 2, 5)


def test_numbers_are_places_in_the_class_list_or_ids_in_a_mapping(flat, table):
    def numbered(first):
        return table("".join(f"{name} {first + n % 2}\n" for n, name in enumerate(NAMES)))

    classes = table("wren\nfinch\n", "classes.txt")
    for first in (0, 1):
        for read in READERS:
            found = read(flat, train_labels_file=numbered(first), labels_file=classes)
            assert found == (expected(BIRDS[::-1])[0], ["wren", "finch"])
    with pytest.raises(ii.ConfigError, match="may count from 0 or from 1"):
        sharded(flat, train_labels_file=numbered(1), labels_file=table("a\nb\nc\n", "three"))
    mapping = table("2 wren\n1 finch\n", "mapping")
    assert sharded(flat, train_labels_file=numbered(1), labels_file=mapping) == expected(BIRDS)
    assert sharded(flat, train_labels_file=numbered(1), label_mapping_file=mapping) == expected(
        BIRDS
    )


def test_caffes_list_agrees_with_the_real_labels_and_never_gets_the_devkits_mapping(
    real_data, tmp_path, table
):
    given = real_data / "annotations" / "labels"
    synsets = given / "imagenet_lsvrc_2015_synsets.txt"
    places = {synset: n for n, synset in enumerate(synsets.read_text().split())}
    truth = (given / "imagenet_2012_validation_synset_labels.txt").read_text().split()[:3000]
    names = [f"ILSVRC2012_val_{n + 1:08d}.JPEG" for n in range(len(truth))]
    rows = [f"{name} {places[synset]}\n" for name, synset in zip(names, truth, strict=True)]
    root = write_images(tmp_path / "val", names[:5])
    for count in (5, len(rows)):  # The first few lack the id 0.
        flags = {"validation_labels_file": table("".join(rows[:count]))}
        for classes in (synsets, given / "LOC_synset_mapping.txt"):
            found = sharded(root, "validation", labels_file=classes, **flags)
            assert found == (dict(zip(names[:5], truth, strict=False)), list(places))
        for more, message in [
            ({}, "as Caffe's do, give that list of synsets as --labels_file"),
            ({"label_mapping_file": given / "ILSVRC2012_mapping.txt"}, "leave out --label_mapping"),
            ({"labels_file": table("\n".join(reversed(places)), "unsorted")}, "is not sorted"),
        ]:
            with pytest.raises(ii.ConfigError, match=message):
                sharded(root, "validation", **flags, **more)


def test_caffes_list_follows_the_training_folders(tmp_path, table):
    names = [f"ILSVRC2012_val_0000000{n}.JPEG" for n in (1, 2)]
    root = write_images(tmp_path / "set", [f"train/{s}/1.JPEG" for s in SYNSETS])
    flags = {"validation_labels_file": table(f"{names[0]} 1\n{names[1]} 0\n")}
    val, truth = write_images(root / "val", names), dict(zip(names, SYNSETS[::-1], strict=True))
    assert in_place(root, "validation", **flags)[0] == truth
    assert sharded(val, "validation", train_directory=root / "train", **flags)[0] == truth


def test_two_lists_divide_one_folder(flat, table, caplog, capsys):
    write_images(flat, [f"test{n}.jpg" for n in range(9)])
    rows = text_of("name label").splitlines(keepends=True)
    lists = {
        "train_labels_file": table("".join(rows[:4]), "train.txt"),
        "validation_labels_file": table("".join(rows[4:]), "val.txt"),
    }
    flags = {"train_directory": flat, "validation_directory": flat, "output_directory": f"{flat}2"}
    make_shards.main([f"--{name}={value}" for name, value in (flags | lists).items()])
    assert "Found 15 in 2 classes: 6 written" in capsys.readouterr().out
    assert "no list of a subset has it" in caplog.text
    assert stored(f"{flat}2", "validation") == {"shot_4.jpg": 1, "shot_5.jpg": 2}
    assert in_place(flat, "validation", **lists)[0] == {"shot_4.jpg": "finch", "shot_5.jpg": "wren"}
    assert len(in_place(flat, **lists)[0]) == len(stored(f"{flat}2")) == 4
    assert "left out 9 files" in caplog.text
    table("".join(rows[3:]), "val.txt")
    for read in (functools.partial(sharded, validation_directory=flat), in_place):
        with pytest.raises(ii.ConfigError, match=r"shot_3\.jpg is in both train and validation"):
            read(flat, **lists)


def test_a_name_that_every_class_has_is_found_without_visiting_them_all(monkeypatch):
    files = [FoundFile("/set", f"c{n}/1.jpg") for n in range(300)]
    index, visits = NameIndex(files), []
    monkeypatch.setattr(FoundFile, "folder", property(lambda _: visits.append(1) or "c"))
    assert [index.find(f"elsewhere/{file.name}") for file in files] == [[file] for file in files]
    assert len(visits) < 5 * len(files)


def test_no_mutation_of_a_table_raises_anything_but_a_config_error(table):
    rng, index = random.Random(0), NameIndex(FoundFile("/", f"{n}.jpg") for n in NAMES)
    pieces = [*' \t\n,;"{}[]#/\\.:01²', "", "", "label", "shot_1", ".jpg", "null", "9" * 5000]
    classes, read = read_class_list(table("a\nb\n", "classes"), WATCHER), 0
    for _ in range(1500):
        text = text_of(rng.choice(list(FORMS)))[: rng.choice([12, 30, 999, 999])]
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(3) :]
        columns = (rng.choice([None, None, None, "1", "2", "label", "2,3", ","]) for _ in "abc")
        rules = TableRules(ColumnRules(*columns), WATCHER, None, rng.choice([None, classes]))
        try:
            read += bool(
                read_labelling(read_table(table(text), index, WATCHER), index, rules).labels
            )
        except ii.ConfigError as error:
            assert "list.txt" in str(error) or "classes" in str(error)
    assert read > 200
