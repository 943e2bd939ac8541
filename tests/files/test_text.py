import os
import random

import pytest

from inception_input import ConfigError
from inception_input.files.text import decode_text, file_encoding, read_text

WORDS = ["cat", "1", "0.5", "a.jpg", "café", "Müller", "€", "—", "niño", "œuf", "Ça", "°C", "ß"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_texts_of_any_length_are_read_rightly(encoding):
    rng = random.Random(0)
    for length in [0, 1, 2, 3, 6, 30] * 25:
        text = "".join(rng.choice(WORDS) + rng.choice(",;\n \t") for _ in range(length))
        assert decode_text(text.encode(encoding), "the file") == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["cat\ndog\n", "file,label\n1.jpg,café\n2.jpg,thé\n"])
def test_utf_16_without_its_byte_order_mark(encoding, text):
    assert decode_text(text.encode(encoding), "the file") == text


def test_line_ends_and_the_last_byte_of_a_dos_file():
    assert decode_text(b"cat\r\ndog\reel\x1a", "the file") == "cat\ndog\neel"


def test_the_only_accent_may_come_late():
    text = "1.jpg,cat\n" * 200_000 + "2.jpg,café\n"
    assert decode_text(text.encode(), "the file") == text


@pytest.mark.parametrize("start", ["1" * 2**20, "1" + "é" * 2**19], ids=["past", "at"])
def test_a_long_file_may_have_accents_at_or_past_the_end_of_the_sample(tmp_path, start):
    (path := tmp_path / "long.csv").write_text(start + "é", "utf-8")
    assert path.read_text(file_encoding(path)) == start + "é"


def test_binary_data_is_refused_by_name():
    with pytest.raises(ConfigError, match=r"labels.xlsx is not text.*UTF-8"):
        decode_text(b"PK\3\4" + random.Random(0).randbytes(500), "labels.xlsx")


def table(names, rows):
    return "file,label\n" + "".join(f"{n}.jpg,{names[n % len(names)]}\n" for n in range(rows))


@pytest.mark.parametrize("rows", [4, 300])
@pytest.mark.parametrize(
    ("encoding", "names"),
    {
        "cp1251": "кошка собака",
        "koi8-r": "кот пёс",
        "gbk": "猫 狗",
        "big5": "貓 狗",
        "shift_jis": "犬 猫",
        "euc-kr": "고양이 개",
        "cp1250": "kočka pes",
        "cp1252": "niño año",
        "cp1253": "γάτα σκύλος",
        "cp1254": "köpek kuş",
        "cp1255": "חתול כלב",
        "cp850": "Vögel Straße",
        "mac_roman": "café niño",
    }.items(),
)
def test_a_table_in_a_code_page_that_cannot_be_told_is_refused(encoding, names, rows):
    with pytest.raises(ConfigError, match=r"labels.csv .* Save the file as UTF-8"):
        decode_text(table(names.split(), rows).encode(encoding), "labels.csv")


def test_what_has_no_end_is_not_read_as_text(tmp_path):
    with pytest.raises(ConfigError, match="is a device"):
        read_text("/dev/zero")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(5 << 30)
    with pytest.raises(ConfigError, match="over 4 GiB"):
        read_text(tmp_path / "huge")
    os.mkfifo(tmp_path / "pipe")
    assert read_text(tmp_path / "pipe") == ""
