import pytest

import inception_input


@pytest.fixture(autouse=True)
def _unpatched_afterwards():
    yield
    inception_input.unpatch()
