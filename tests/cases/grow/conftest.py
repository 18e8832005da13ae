import pytest

from tests.cases.grow.garden import Garden


@pytest.fixture
def garden(tmp_path):
    return Garden(tmp_path)
