"""How label maps are stored and turned, and which are bad records."""

import io
import random
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import inception_input as ii
from inception_input.images.label_maps import Header, fit_map
from tests.support import encode, photo, run
from tests.targets.support import (
    COLORS,
    KINDS,
    blocks,
    gathered,
    maps_setting,
    npy,
    painted,
    palette_png,
    write_rows,
)

SMALL, LARGE = blocks(0, 12, 20, 1), np.random.default_rng(0).integers(0, 2**16, (12, 20), "u2")
PHOTO = encode(photo(12, 20))


def raw_png(rows, bits, color_type=0, filters=(0,) * 12):
    """Pillow writes neither grey of 2 or 4 bits nor colour of 16."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 20, 12, bits, color_type, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(
        b"".join(bytes([f]) + row.tobytes() for f, row in zip(filters, rows, strict=False))
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))


FORMS = {
    "palette": (palette_png(SMALL), SMALL),
    "palette of 4 bits": (palette_png(SMALL, bits=4), SMALL),
    "palette with transparency": (palette_png(SMALL, transparency=0), SMALL),
    "grey": (encode(SMALL, "PNG"), SMALL),
    "grey of 4 bits": (raw_png(SMALL[:, ::2] << 4 | SMALL[:, 1::2], 4), SMALL),
    "grey of 4 bits, with bytes after its end": (
        raw_png(SMALL[:, ::2] << 4 | SMALL[:, 1::2], 4) + b"\n",
        SMALL,
    ),
    "one bit": (encode(SMALL > 2, "PNG"), SMALL > 2),
    "grey as colour": (encode(SMALL, "PNG", "RGBA"), SMALL),
    "16 bits": (encode(LARGE, "PNG"), LARGE),
    "16 bits as colour": (raw_png(np.dstack([LARGE] * 3).astype(">u2"), 16, 2), LARGE),
    "tiff": (encode(LARGE.astype("i4") - 9, "TIFF"), LARGE.astype("i4") - 9),
    "gif": (encode(SMALL, "GIF", optimize=False), SMALL),
    "lossless webp": (encode(SMALL, "WEBP", lossless=True), SMALL),
    "npy": (npy(LARGE.astype("i8") * 1000 - 1), LARGE.astype("i8") * 1000 - 1),
    "npy by columns": (npy(np.asfortranarray(LARGE.astype(">f4"))), LARGE),
    "npy with a channel": (npy(SMALL[None] > 2), SMALL > 2),
    "text": ("\n".join(" ".join(map(str, row)) for row in LARGE).encode(), LARGE),
    "a byte a pixel": (SMALL.tobytes(), SMALL),
    "a list": (LARGE.tolist(), LARGE),
}


def maps_of(folder, label_maps="seg", **settings):
    return gathered(run(folder, label_maps=label_maps, transform=[], **settings), "label_maps")


@pytest.mark.parametrize("form", FORMS)
def test_a_map_keeps_its_values_exactly(tmp_path, form):
    stored, values = FORMS[form]
    write_rows("tfrecord", tmp_path, [{"image": PHOTO, "seg": stored}])
    assert_array_equal(maps_of(tmp_path)[0], values)


@pytest.mark.parametrize("stored", [SMALL.tolist(), {"bytes": palette_png(SMALL), "path": "a.png"}])
def test_a_parquet_column_may_hold_lists_or_hugging_faces_images(tmp_path, stored):
    write_rows("parquet", tmp_path, [{"image": PHOTO, "seg": stored}])
    assert_array_equal(maps_of(tmp_path)[0], SMALL)


BAD = {
    "has 20x11 pixels, but the image has 20x12": palette_png(SMALL[1:]),
    "has 12x20 pixels": npy(SMALL.T),
    "lossy JPEG": encode(SMALL),
    "lossy WEBP": encode(SMALL, "WEBP"),
    "lossy TIFF": encode(SMALL, "TIFF", compression="jpeg"),
    "the label 9, but num_classes is 6.*ignore_label=9": palette_png(np.where(SMALL, SMALL, 9)),
    "the label -1": npy(SMALL.astype("i1") - 1),
    "the value 0.5": npy(np.full((12, 20), 0.5)),
    "the value 4294967296": npy(np.full((12, 20), 2**32)),
    "holds colours": encode(COLORS[SMALL], "PNG"),
    "shape in its alpha channel": encode(np.dstack([SMALL * 0, SMALL]), "PNG"),
    "cannot be read": palette_png(SMALL)[:-60],
    "no NumPy array of plain numbers": npy(np.array([{}])),
    "is missing": None,
}


@pytest.mark.parametrize("problem", BAD)
def test_a_map_that_cannot_be_right_is_a_bad_record(tmp_path, problem):
    rows = [{"image": PHOTO, "seg": stored} for stored in (palette_png(SMALL), BAD[problem])]
    write_rows("tfrecord", tmp_path, rows)
    with pytest.raises(ii.DataError, match=rf"001\.jpg.*label map 'seg' .*{problem}"):
        maps_of(tmp_path, num_classes=6)
    assert_array_equal(maps_of(tmp_path, num_classes=6, max_bad_records=1), [SMALL])


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_grey_png_with_every_filter_has_the_levels_that_pillow_spreads(tmp_path, bits):
    rows = np.random.default_rng(1).integers(0, 256, (12, -(-20 * bits // 8)), "u1")
    file = raw_png(rows, bits, filters=[*range(5)] * 3)
    write_rows("tfrecord", tmp_path, [{"image": PHOTO, "seg": file}])
    spread = maps_of(tmp_path)[0] * (255 // (2**bits - 1))
    assert_array_equal(spread, Image.open(io.BytesIO(file)).convert("L"))


def test_ignore_label_may_lie_outside_the_classes(tmp_path):
    values = np.where(SMALL, SMALL, 255).astype("u1")
    write_rows("tfrecord", tmp_path, [{"image": PHOTO, "seg": palette_png(values)}])
    assert_array_equal(maps_of(tmp_path, num_classes=6)[0], values)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_feature_that_is_not_there_is_refused_with_those_that_are(tmp_path, kind):
    data = write_rows(kind, tmp_path / "data", [painted(blocks(0))])
    with pytest.raises(ii.ConfigError, match=r"sgm.*seg"):
        maps_of(data, maps_setting(kind, data).replace("seg", "sgm"))


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("width", [32, 48])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_map_turns_only_if_its_size_or_its_tag_says_so(tmp_path, orientation, width, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = blocks(1, 32, width, 8)
    tagged = palette_png(stored, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(tagged))))
    image = encode(COLORS[stored], format, exif=exif)
    rows = [{"image": image, "seg": seg} for seg in (tagged, npy(upright), npy(stored))]
    write_rows("tfrecord", tmp_path, rows)
    size_tells = stored.shape != upright.shape

    def check(expected, **settings):
        assert_array_equal(maps_of(tmp_path, shuffle="none", **settings), expected)

    check([upright, upright, upright if size_tells else stored], exif="apply")
    check([stored, stored if size_tells else upright, stored], exif="ignore")
    as_told = maps_of(tmp_path, shuffle="none", exif="apply", label_maps_upright=False)
    assert_array_equal(as_told[::2], [upright, upright])
    as_told = maps_of(tmp_path, shuffle="none", exif="ignore", label_maps_upright=True)
    assert_array_equal(as_told[:2], [stored, stored])


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_map_is_refused_or_has_its_images_size():
    rng, files = random.Random(0), [f for f, _ in FORMS.values() if isinstance(f, bytes)]
    refused = 0
    for _ in range(3000):
        file = bytearray(rng.choice(files))
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(min(len(file), rng.choice([80, 9999])))
            file[place : place + rng.randint(0, 1)] = rng.choice([b"0", b"9", rng.randbytes(1)])
        try:
            assert fit_map(bytes(file), Header((12, 20), 1), True, None).shape == (12, 20)
        except ValueError:
            refused += 1
    assert 1000 < refused < 3000
