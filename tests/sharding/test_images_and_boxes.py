import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import inception_input as ii
from tests.support import encode, photo, pillow_rgb

VOC = (
    '<?xml version="1.0" encoding="utf-8"?>\n<annotation><filename>a.jpg</filename>'
    "<size><width>{}</width><height>{}</height></size>"
    "<object><name>chat "
    "é</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object></annotation>"
)
COCO = {
    "images": [{"id": 7, "file_name": "x/a.jpg", "width": 100, "height": 50}],
    "annotations": [{"image_id": 7, "bbox": [10, 10, 40, 30]}],
}
BOX_FILES = {
    "inception.csv": "a.jpg,0.1000,0.2000,0.5000,0.8000\n",
    "german.csv": "Name;X1;Y1;X2;Y2\r\n\r\n a.jpg ;0,1;0,2;0,5;0,8\r\n",
    "pixels.csv": "filename,width,height,class,xmin,xmax,ymin,ymax\na.jpg,100,50,cat,10,50,10,40\n",
    "kaggle.csv": "ImageId,PredictionString\na,n00000001 20 20 100 80 \n",
    "renamed.xml": VOC.format(100, 50, 10, 10, 50, 40),
    "a.xml": VOC.format(0, 0, 20, 20, 100, 80),
    "coco.json": json.dumps(COCO),
}


def folder_with(tmp_path, files, name="cat"):
    (tmp_path / "photos" / name).mkdir(parents=True)
    for file, data in files.items():
        (tmp_path / "photos" / name / file).write_bytes(data)
    return tmp_path / "photos"


@pytest.mark.parametrize("name", BOX_FILES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_box_format_gives_the_same_box(shard, tmp_path, name, encoding):
    (tmp_path / name).write_bytes(BOX_FILES[name].encode(encoding))
    root = folder_with(tmp_path, {"a.jpg": encode(photo(100, 200))})
    summary, records = shard(train_directory=root, bounding_box_file=tmp_path / name)
    assert records["a.jpg"]["boxes"] == [(0.1, 0.2, 0.5, 0.8)]
    assert "100.0% box coverage" in str(summary)


def test_folders_tell_images_of_the_same_name_apart(shard, tmp_path):
    for number, name in enumerate(["train/cat/1.jpg", "train/dog/1.jpg", "val/cat/1.jpg"]):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(encode(photo(20, 20, number)))
    (tmp_path / "b.csv").write_text("val/cat/1.jpg,0,0,1,0.5\n")
    folders = {"train_directory": tmp_path / "train", "validation_directory": tmp_path / "val"}
    summary, records = shard(**folders, bounding_box_file=tmp_path / "b.csv")
    assert records["1.jpg"]["boxes"] == [(0, 0, 1, 0.5)]  # The last one read, from validation.
    assert "1 boxes written" in str(summary)
    (tmp_path / "b.csv").write_text("cat/1.jpg,0,0,1,1\n")
    with pytest.raises(ii.ConfigError, match=r"could be .*train/cat/1\.jpg, .*val/cat/1\.jpg"):
        shard(**folders, bounding_box_file=tmp_path / "b.csv")


def test_bad_boxes_are_repaired_or_dropped_and_counted(shard, tmp_path):
    root = folder_with(tmp_path, {"a.jpg": encode(photo(20, 20))})
    rows = ["0.5,0.2,0.1,0.8", "-0.1,0,1.2,1", "0.3,0.3,0.3,0.9", "1.1,0,1.2,1", "nan,0,1,1"]
    (tmp_path / "b.csv").write_text("".join(f"a.jpg,{row}\n" for row in rows))
    summary, records = shard(train_directory=root, bounding_box_file=tmp_path / "b.csv")
    assert records["a.jpg"]["boxes"] == [(0.1, 0.2, 0.5, 0.8), (0, 0, 1, 1)]
    for line in (
        "1 boxes repaired: reversed",
        "1 boxes repaired: clamped",
        "2 boxes dropped: empty",
        "1 boxes dropped: not numbers",
    ):
        assert line in str(summary)
    (tmp_path / "b.csv").write_text("z.jpg,0,0,1,1\n")
    with pytest.raises(ii.ConfigError, match="matches no image"):
        shard(train_directory=root, bounding_box_file=tmp_path / "b.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.jpg,0,0,1,1\na.jpg,0,x,1,1\n", "line 2"),
        ("a.jpg,0,1,0,2,0,5,0,8\n", "9 cells"),
        (
            '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>',
            "not plain, well-formed XML",
        ),
        ("filename,x,y,width,height\na.jpg,1,1,2,2\n", "do not tell where the edges are"),
        ('{"images": []}', "COCO"),
    ],
)
def test_unreadable_box_files_are_named(shard, tmp_path, text, expected):
    (tmp_path / "boxes").write_text(text)
    with pytest.raises(ii.ConfigError, match=f"boxes.*{expected}"):
        shard(
            train_directory=folder_with(tmp_path, {"a.jpg": encode(photo(9, 9))}),
            bounding_box_file=tmp_path / "boxes",
        )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("exif", ["apply", "ignore"])
@pytest.mark.parametrize("drawn_upright", [False, True])
def test_boxes_stay_on_their_objects_under_exif(shard, tmp_path, orientation, exif, drawn_upright):
    pixels = np.zeros((40, 80, 3), np.uint8)
    pixels[8:16, 16:48] = 255
    tags = Image.Exif()
    tags[0x0112] = orientation
    data = encode(pixels, exif=tags, quality=95)
    stored, upright = (
        Image.open(io.BytesIO(data)),
        ImageOps.exif_transpose(Image.open(io.BytesIO(data))),
    )

    def bright(image):
        return image.convert("L").point(lambda level: level > 128).getbbox()

    shown = upright if drawn_upright else stored
    (tmp_path / "a.xml").write_text(VOC.format(*shown.size, *bright(shown)))
    told = drawn_upright and orientation < 5  # Otherwise the size in the file tells.
    records = shard(
        train_directory=folder_with(tmp_path, {"a.jpg": data}),
        bounding_box_file=tmp_path / "a.xml",
        exif=exif,
        boxes_upright=told,
    )[1]
    written = Image.open(io.BytesIO(records["a.jpg"]["encoded"][0]))
    assert bright(written) == bright(upright if exif == "apply" else stored)
    np.testing.assert_allclose(
        np.multiply(records["a.jpg"]["boxes"][0], written.size * 2), bright(written), atol=0.1
    )


def test_imagenets_own_layout_leaves_exif_alone(shard, tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    data = encode(photo(20, 30), exif=tags)
    assert shard(train_directory=folder_with(tmp_path, {"a.JPEG": data}, "n01440764"))[1]["a.JPEG"][
        "encoded"
    ] == [data]


def test_images_are_taken_by_content(shard, tmp_path, tf):
    pixels = photo(48, 64, noise=0)
    kept = {
        "grey.Jpg": encode(pixels, mode="L"),
        "progressive.png": encode(pixels, progressive=True),
    }
    kinds = [
        ("PNG", None),
        ("PNG", "P"),
        ("PNG", "RGBA"),
        ("PNG", "LA"),
        ("JPEG", "CMYK"),
        ("GIF", None),
        ("BMP", None),
        ("WEBP", None),
        ("TIFF", None),
    ]
    files = kept | {f"{format}{mode}.JPEG": encode(pixels, format, mode) for format, mode in kinds}
    records = shard(
        train_directory=folder_with(tmp_path, files | {"open.jpg": encode(pixels)[:-2]})
    )[1]
    for name, data in (files | {"open.jpg": encode(pixels)}).items():
        (stored,) = records[name]["encoded"]
        assert (stored == data) == (name in kept or name == "open.jpg")
        assert stored.startswith(b"\xff\xd8")
        assert (
            np.abs(tf.io.decode_jpeg(stored, 3).numpy().astype(int) - pillow_rgb(data)).mean() < 4
        )


def test_real_odd_images(shard, real_data, tf):
    summary, records = shard(train_directory=real_data / "images")
    assert sorted(r.file.rsplit("/")[-1] for r in summary.total.rejections) == [
        "monkey12.jpg",
        "truncated_jpeg.jpg",
    ]
    for path in real_data.glob("images/*/*"):
        if path.name in records:
            expected = ImageOps.exif_transpose(
                Image.open(io.BytesIO(path.read_bytes() + b"\xff\xd9"))
            )
            expected.info.pop("transparency", None)
            found = tf.io.decode_jpeg(records[path.name]["encoded"][0], 3).numpy().astype(int)
            assert np.abs(found - np.asarray(expected.convert("RGB"))).mean() < 5, path


def test_shrinking_on_request(shard, tmp_path):
    files = {
        "large.jpg": encode(photo(200, 400), quality=98),
        "small.jpg": encode(photo(30, 40), quality=20),
    }
    root = folder_with(tmp_path, files)
    for options, size in [({"max_side": 100}, (50, 100, 3)), ({"quality": 60}, (200, 400, 3))]:
        records = shard(train_directory=root, **options)[1]
        assert records["small.jpg"]["encoded"] == [files["small.jpg"]]
        assert pillow_rgb(records["large.jpg"]["encoded"][0]).shape == size
        assert records["large.jpg"]["width"] == [size[1]]
        assert len(records["large.jpg"]["encoded"][0]) < len(files["large.jpg"]) / 2
