import shutil

import pytest

from tests.checking.shop import Shop
from tests.support import missing


@pytest.fixture
def shop(tmp_path, monkeypatch):
    if not shutil.which("git"):
        missing("git is not on PATH")
    made = Shop(tmp_path)
    made.commit()
    monkeypatch.setenv("WORLD", str(tmp_path))
    monkeypatch.chdir(made.repository)
    return made
