"""`start` through the real clients, with no file written by hand."""

import json
import os
import shlex
import shutil

import pytest

from tests.clients.mock_api import Say, Shell
from tests.clients.offline import offline
from tests.clients.reader import SKILL, follow_the_skill
from tests.clients.trials import load
from tests.support import CHECKOUT, cli_text, codes, tree, write


@pytest.fixture
def skill(tmp_path, monkeypatch):
    copy = shutil.copytree(CHECKOUT / "examples/expenses" / SKILL, tmp_path / "project" / SKILL)
    monkeypatch.chdir(copy.parent)
    return copy


def do(*words, status=0):
    found, out, err = cli_text(*words)
    assert found == status, out + err
    return json.loads(out)


def test_six_evals_of_a_skill_that_writes_files(skill, tmp_path):
    before, words = tree(skill), ["start", SKILL, "--agent", "claude", "--yes"]
    with offline(tmp_path / "offline", follow_the_skill):
        key = os.environ.pop("ANTHROPIC_API_KEY")
        assert "/login" in do(*words, status=4)["error"]["message"]
        assert os.listdir() == [SKILL]
        os.environ["ANTHROPIC_API_KEY"] = key
        started = do(*words)
    probe = started["probe"]
    # The trial and its judge take two calls, and each case's rubric is tried on a decoy.
    assert (started["cases"], started["calls"], "self_judged" in codes(started)) == (6, 8, True)
    assert (probe["passed"], probe["loaded_skill"], started["night"]["cost"] > 0) == (True,) * 3
    assert do("audit", "--workspace", started["workspace"])["intact"]
    assert tree(skill) == before


def test_a_trigger_trial_stops_early_and_the_next_step_gets_an_edit_from_claude(skill, tmp_path):
    queries = [{"query": f"Query {n}", "should_trigger": True, "split": "validation"} for n in "ab"]
    write(skill.parent / "q.json", [queries[0], {**queries[1], "split": "train"}])

    def model(request):
        if "You are improving" not in request.text:
            return Shell("ls") if request.results else load("claude", SKILL)
        edit = {
            "op": "replace",
            "path": "SKILL.md",
            "text": "description: ",
            "with": "description: A ",
        }
        return Say(json.dumps({"edits": [{"hypothesis": "Wider", **edit}]}))

    with offline(tmp_path / "offline", model) as api:
        started = do("start", SKILL, "--agent", "claude", "--triggers", "q.json", "--yes")
        assert (started["probe"]["passed"], len(api.requests)) == (True, 3)
        night = do(*shlex.split(started["next_step"])[1:], "--max-calls", 3)
    assert [edit["hypothesis"] for edit in night["edits"]] == ["Wider"]
