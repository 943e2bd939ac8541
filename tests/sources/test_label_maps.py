"""How label maps are named, stored and turned."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from inception_input import DataError, sources

PLAIN = {"training": False, "image_size": 24, "dtype": "uint8"}


def labels(seed=0, shape=(24, 24)):
    cells = np.random.default_rng(seed).integers(0, 2, (4, 4))
    return np.kron(cells, np.ones((shape[0] // 4, shape[1] // 4), int)).astype(np.uint8)


def save(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, **options)
    return path


def assert_maps_lie_on_their_objects(sequence, count):
    images, maps = sequence[0]
    assert len(maps) == count
    assert_array_equal(images[..., 0] > 127, maps)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("shape", [(24, 24), (24, 48)])
@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_map_stays_on_its_object_under_exif(tmp_path, caplog, orientation, shape, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = labels(1, shape)
    image = save(tmp_path / f"a.{suffix}", stored * 255, exif=exif)
    tagged = save(tmp_path / "tagged/a.png", stored, exif=exif)
    upright = save(
        tmp_path / "upright/a.png", np.asarray(ImageOps.exif_transpose(Image.open(tagged)))
    )
    size_tells = orientation >= 5 and shape[0] != shape[1]
    for path, stated, warns in [
        (tagged, None, False),
        (upright, None, not size_tells),
        (upright, True, False),
        (save(tmp_path / "stored/a.png", stored), None if size_tells else False, False),
    ]:
        for setting in ("ignore", "apply"):
            caplog.clear()
            sequence = sources.ImageSequence(
                [image], label_maps=[path], label_maps_upright=stated, exif=setting, **PLAIN
            )
            assert_maps_lie_on_their_objects(sequence, 1)
            assert ("label_maps_upright" in caplog.text) == warns


@pytest.mark.parametrize(
    ("image", "label_map"),
    [
        ("images/{}.jpg", "maps/{}_mask.png"),
        ("images/{}.jpg", "maps/{}-seg.gif"),
        ("images/{}.jpg", "maps/{}_L.png"),
        ("images/{}.jpg", "maps/{}_segmentation.png"),
        ("images/img_{}.jpg", "maps/mask_{}.png"),
        ("images/{}_sat.jpg", "maps/{}_mask.png"),
        ("images/ulm/{}_leftImg8bit.png", "maps/ulm/{}_gtFine_labelIds.png"),
        ("images/{}/a.png", "maps/{}/a.png"),
        ("images/{}.tif", "images/{}_mask.tif"),
        ("images/{}.jpg", "images/maps/{}.png"),
    ],
)
def test_maps_pair_by_the_usual_names(tmp_path, image, label_map):
    for n in (1, 2, 10):
        save(tmp_path / image.format(n), labels(n) * 255)
        save(tmp_path / label_map.format(n), labels(n))
    folder = "images/maps" if "s/maps" in label_map else label_map.partition("/")[0]
    sequence = sources.ImageSequence(tmp_path / "images", label_maps=tmp_path / folder, **PLAIN)
    assert_maps_lie_on_their_objects(sequence, 3)


def test_lists_pair_by_name_or_else_in_order_unless_their_numbers_disagree(tmp_path):
    images = [save(tmp_path / f"scan{n}.png", labels(n) * 255) for n in range(3)]
    named = [save(tmp_path / f"m/scan{n}.png", labels(n)) for n in (2, 0, 1)]
    others = [save(tmp_path / f"truth{n}.png", labels(n)) for n in range(3)]
    for maps in (named, others):
        assert_maps_lie_on_their_objects(sources.ImageSequence(images, label_maps=maps, **PLAIN), 3)
    for maps in (others[::-1], [named[0], *others[1:]], others[:2]):
        with pytest.raises(DataError, match="no label map"):
            sources.ImageSequence(images, label_maps=maps)


def test_alpha_and_void_in_maps(tmp_path, caplog):
    image, ones = [save(tmp_path / "a.png", labels() * 255)], np.ones((24, 24), np.uint8)

    def sequence(values, **options):
        maps = [save(tmp_path / "m/a.png", values)]
        return sources.ImageSequence(image, label_maps=maps, num_classes=2, **PLAIN, **options)

    assert_maps_lie_on_their_objects(sequence(np.dstack([labels(), ones * 255])), 1)
    assert "alpha" not in caplog.text.replace(str(tmp_path), "")
    with pytest.raises(DataError, match="a shape in its alpha channel"):
        sequence(np.dstack([ones * 0, labels() * 255]))[0]
    with pytest.raises(DataError, match="give ignore_label=255"):
        sequence(labels() * 255)[0]
    assert_array_equal(sequence(labels() * 255, ignore_label=255)[0][1][0], labels() * 255)
