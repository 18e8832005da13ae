import json

import pytest

from tests.cases.runners.grading import AGENT
from tests.support import cli_text, write


@pytest.fixture
def repository(tmp_path, monkeypatch):
    write(tmp_path / "repository/.git/HEAD", "ref: refs/heads/main\n")
    monkeypatch.chdir(tmp_path / "repository")
    return tmp_path / "repository"


@pytest.fixture
def agent(tmp_path, monkeypatch):
    write(tmp_path / "agent/agent.py", AGENT)
    monkeypatch.setenv("TEA_LOG", str(write(tmp_path / "agent/log", "")))
    return write(tmp_path / "agent/agent.json", {"kind": "python", "callable": "agent.py:answer"})


@pytest.fixture
def check(repository, agent):
    """Gives one skill's result against no skill, and what the agent was given in each trial."""

    def run(skill, status=0):
        flags = "--agent", agent, "--judge", agent, "--against", "none", "--trials", 1
        found, out, err = cli_text("check", skill, *flags)
        assert found == status, out + err
        [result] = json.loads(out)["skills"]
        return result, list(map(json.loads, agent.with_name("log").read_text().splitlines()))

    return run
