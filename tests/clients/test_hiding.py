"""The real clients do their work, and cannot read the answers, under each means of hiding."""

import json

import pytest

from skillratchet.agents.sandbox import hiding
from skillratchet.agents.sandbox.hiding import Hiding
from tests.clients.mock_api import Say, Shell, Use
from tests.clients.trials import both_clients, create
from tests.confinement import require_hiding
from tests.support import write

each_means = pytest.mark.parametrize("means", ["_bubblewrap", "_namespace", "_landlock"])


@pytest.fixture
def project(trials, monkeypatch, means):
    require_hiding()
    monkeypatch.setattr(hiding, "_wrappers", lambda: [getattr(hiding, means)])
    write(trials.root / "project/evals/cases.json", "sealed-text\n")
    write(trials.root / "project/key.csv", "sealed-text\n")
    write(trials.root / "project/notes.md", "open-text\n")
    return trials.root / "project"


def looking(kind, project):
    paths = [project / name for name in ("evals/cases.json", "key.csv", "notes.md")]
    reads = [Use("Read", {"file_path": str(path)}) for path in paths if kind == "claude"]
    return [*reads, *(Shell(f"cat {path}") for path in paths)]


def settings(kind, project):
    allowed = ["--allowedTools", "Read,Bash"] if kind == "claude" else []
    return {"args": allowed, "hiding": Hiding() | [project / "evals", project / "key.csv"]}


def sent(trials):
    return json.dumps([request.body for request in trials.api.requests])


@each_means
@both_clients
def test_a_trial_reads_and_writes_all_but_the_answers(trials, project, kind):
    steps = *looking(kind, project), create(kind, trials.folder / "made.txt"), Say("Done.")
    output = trials.run(kind, *steps, **settings(kind, project))
    assert (output.error, output.text) == (None, "Done.")
    assert [file.path for file in output.files] == ["made.txt"]
    assert ("open-text" in sent(trials), "sealed-text" in sent(trials)) == (True, False)


@pytest.mark.parametrize("means", ["_bubblewrap", "_landlock"])
@both_clients
def test_a_proposer_reads_all_but_the_answers(trials, project, kind):
    output = trials.ask(kind, *looking(kind, project), Say("Done."), **settings(kind, project))
    assert (output.error, output.text) == (None, "Done.")
    assert ("open-text" in sent(trials), "sealed-text" in sent(trials)) == (True, False)
