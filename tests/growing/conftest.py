import pytest

from tests.growing.garden import Garden


@pytest.fixture
def garden(tmp_path):
    return Garden(tmp_path)
