"""YOLO and CVAT files, formats that we do not read, and numbers that could be two."""

import json
import random
import shutil

import pytest

import inception_input as ii
from inception_input.discovery.box_formats.sources import read_annotations
from tests.sharding.test_images_and_boxes import BOX_FILES, VOC, folder_with
from tests.support import encode, photo

YOLO = "3 0.3 0.5 0.4 0.6\n"
CVAT = (
    '<annotations><version>1.1</version><meta/><image id="0" name="x/a.jpg" width="100" '
    'height="50"><box label="cat" xtl="{}" ytl="{}" xbr="{}" ybr="{}" {}/></image></annotations>'
)


@pytest.fixture
def boxes_of(shard, tmp_path):
    root = folder_with(tmp_path, {"a.jpg": encode(photo(100, 200))})

    def read(files, source=None):
        shutil.rmtree(tmp_path / "boxes", ignore_errors=True)
        for name, text in files.items():
            (tmp_path / "boxes" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "boxes" / name).write_text(text)
        path = tmp_path / "boxes" / (next(iter(files)) if source is None else "")
        if source in ("zip", "gztar"):
            path = shutil.make_archive(tmp_path / "packed", source, path)
        return shard(train_directory=root, bounding_box_file=path)[1]["a.jpg"]["boxes"]

    return read


@pytest.mark.parametrize("source", [None, "folder", "zip", "gztar"])
@pytest.mark.parametrize(
    "files",
    [
        {"train/a.txt": YOLO, "classes.txt": "cat\n", "train.txt": "data/a.jpg\n", "b.txt": ""},
        {"annotations.xml": CVAT.format(10, 10, 50, 40, ""), "other.xml": "<project/>"},
        {"annotations.xml": CVAT.format(15, 5, 45, 45, 'rotation="90.00"')},
        {"a.xml": VOC.format(100, 50, 10, 10, 50, 40), "a.txt": YOLO},
    ],
)
def test_yolo_and_cvat_give_the_box_that_other_formats_give(boxes_of, files, source, caplog):
    assert boxes_of(files, source) == [(0.1, 0.2, 0.5, 0.8)]
    assert "box" not in caplog.text


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        ({"b.txt": "a.jpg 2 3 20 25\n"}, None, "have no commas"),
        ({"b.csv": "a.jpg,cat\n"}, None, "too few columns"),
        ({"b.json": json.dumps([{"image": "a.jpg"}], indent=1)}, None, "not COCO's"),
        ({"b.json": '{"shapes": []}'}, None, "not COCO's"),
        ({"b.jsonl": '{"a": 1}\n{"a": 2}\n'}, None, "JSON Lines"),
        ({"b.xml": "<dataset><images/></dataset>"}, None, "neither <object>"),
        ({"b.xml": "<annotations><track/></annotations>"}, None, "for video"),
        ({"a.xml": "<a><object><polygon><pt/></polygon></object></a>"}, "folder", "no <bndbox>"),
        ({"a.json": "{}"}, "folder", "only a.json"),
        ({"a.txt": "Car 0.0 0 1.8 38 18 42 20\n"}, "folder", "line 1 is not YOLO's.*8 values"),
        ({"a.txt": "0 10 10 50 40\n"}, "folder", "not fractions"),
        (
            {"a.txt": YOLO + "0 .1 .1 .5 .1 .5 .5\n", "b.txt": YOLO},
            "folder",
            "line 2 is not YOLO's",
        ),
    ],
)
def test_another_format_is_named_as_unknown_with_those_that_we_take(boxes_of, files, source, cause):
    with pytest.raises(
        ii.ConfigError, match=f"unknown box format: .*{cause}.*VOC.*CVAT.*COCO.*YOLO"
    ):
        boxes_of(files, source)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a.jpg,10,20,"1,024",90\n', "1,024 could be 1024 or 1.024"),
        ("a.jpg;10;20;1.024;90\n", "1.024 could be"),
        ("a.jpg;10,5;20;1.024;90\n", "1.024 could be"),
        ("a.jpg\t1,100\t1,200\t1,300\t1,400\n", "1,100 could be"),
        (VOC.format("1,024", 500, 10, 10, 50, 40), "1,024 could be"),
        (CVAT.format(10, 10, "1,050", 40, ""), "1,050 could be"),
        ("a.jpg,10,20,1_0,90\n", "no plain number"),
        ("a.jpg;10;20;1.024,5;90\n", "no plain number"),
        (
            "a.jpg,0.1,0.2,0.5,0.8\na.jpg,20,20,100,80\n",
            "line 2.*in pixels, but others are in frac",
        ),
        ("a.jpg,20,20,100,80\n" * 2 + "a.jpg,0.1,0.2,0.5,0.8\n", "line 3.*in fractions"),
    ],
)
def test_an_ambiguous_number_is_refused(boxes_of, text, message):
    with pytest.raises(ii.ConfigError, match=message):
        boxes_of({"b": text})


def test_three_decimals_are_read_where_the_file_shows_that_they_are(boxes_of, caplog):
    for text, box in [
        ("a.jpg;0,100;0,200;1,000;0,800\n", (0.1, 0.2, 1, 0.8)),
        ("a.jpg;20,000;20,000;100,000;80,000\n", (0.1, 0.2, 0.5, 0.8)),
        ("a.jpg,0.1,0.2,0.5,0.8\nTotal,3,4,5,6\n", (0.1, 0.2, 0.5, 0.8)),
        ("a.jpg,20.000,20,100,80\n", (0.1, 0.2, 0.5, 0.8)),
    ]:
        assert boxes_of({"b": text}) == [box]
    assert "box" not in caplog.text
    with pytest.raises(ii.ConfigError, match="a width and a height"):
        boxes_of({"b": "a.jpg,100,50,20,30\n"})


def test_no_mutation_of_a_box_file_raises_anything_but_a_config_error(tmp_path):
    rng, read = random.Random(0), 0
    texts = [*BOX_FILES.values(), YOLO * 2, CVAT.format(1, 2, 3, 4, 'rotation="9"')]
    pieces = [*' \t\n,;"{}[]<>/.-01²', "", "", "nan", "inf", "1e999", "null", ",000", "9" * 5000]
    for _ in range(2000):
        text = rng.choice(texts)
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(3) :]
        (tmp_path / "a.txt").write_text(text)
        try:
            read += len(list(read_annotations(tmp_path / "a.txt")))
        except ii.ConfigError as error:
            assert "a.txt" in str(error)
    assert read > 200
