import pytest

from tests.support import class_folders


@pytest.fixture
def photos(tmp_path):
    """Twenty-one files in three classes."""
    return class_folders(tmp_path / "photos", 7)
