import pytest

from tests.starting.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "project")
    monkeypatch.chdir(made.root)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return made
