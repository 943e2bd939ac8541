"""What errors and warnings may show."""

import pickle
import subprocess

import pytest

from inception_input import ConfigError, DataError
from inception_input.errors import as_flag, log, printable, warn_once, without_secrets


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://ana:secret@host:80/a", "http://ana:***@host:80/a"),
        ("sftp://ana:se/c@r:et@host/a@2x.jpg", "sftp://ana:***@host/a@2x.jpg"),
        ("ftp://ana@work.org:secret@host", "ftp://ana@work.org:***@host"),
        ("https://secret@host/a", "https://***@host/a"),
        ("zip://in::https://ana:secret@host/a.zip!", "zip://in::https://ana:***@host/a.zip!"),
        ("https://host/a.tar?X-Amz-Signature=secret&b=1", "https://host/a.tar?***"),
        *[
            (url, url)
            for url in (
                "http://host:80/a@2x.jpg",
                "http://[::1]:80/a@2x.jpg",
                "hf://datasets/ana/set@main/train-??.tar",
                "abfs://container@account/a",
                "zip://::s3://bucket/a@2.zip",
            )
        ],
    ],
)
def test_the_secrets_of_a_url_are_hidden_everywhere(url, shown, caplog):
    assert without_secrets(url) == without_secrets(shown) == shown
    error = pickle.loads(pickle.dumps(DataError(f"cannot read {url}: gone", shard=url)))
    assert (str(error), error.shard) == (f"cannot read {shown}: gone", shown)
    log.warning("%s and %d more", url, 2)
    assert caplog.messages == [f"{shown} and 2 more"]


def test_a_name_cannot_steer_the_terminal(caplog):
    name, shown = "é\x1b[2J\r\u202e\udcff", "é\\x1b[2J\\r\\u202e\\udcff"
    assert printable(f"{name}\n") == f"{shown}\\n"
    assert str(ConfigError(f"these:\n{name}")) == f"these:\n{shown}"
    log.warning("these:\n%s", f"{name}\n")
    assert caplog.messages == [f"these:\n{shown}\\n"]


def test_a_suggested_flag_survives_the_shell():
    value = "ann's $(echo run) `set` *"
    pasted = subprocess.check_output(f"printf %s {as_flag('file_pattern', value)}", shell=True)
    assert pasted.decode() == f"--file_pattern={value}"


def test_each_owner_warns_once(caplog):
    class Owner:
        pass

    first, second = Owner(), Owner()
    for number, owner in enumerate([first, first, second, None, None]):
        warn_once("the test's warning %d", number, owner=owner)
    assert [message[-1] for message in caplog.messages] == ["0", "2", "3"]
