"""A skill's `.env` is in every trial, and in nothing that is kept or shown."""

import json
import shutil
import subprocess
import sys

from tests.nights import idea
from tests.support import cli, cli_text, require, tree, write

KEY = "j3Vn58Qa1cRu60Ty"
_NEEDS_THE_KEY = """
unkeyed = answer

def answer(request):
    key = Path(request["skill_dir"], ".env").read_text().partition("=")[2].strip()
    reply = unkeyed(request)
    return {**reply, "output": f"{reply['output']} says {key}"}
"""


def keyed_world(make_world):
    world = make_world(grader={"kind": "contains"})
    write(world.skill / ".env", f"CARRIER={KEY}\n")
    write(world.root / "agent.py", (world.root / "agent.py").read_text() + _NEEDS_THE_KEY)
    return world


def holders(folder):
    return [p.name for p in folder.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()]


def test_a_night_and_its_final_test_use_it_and_keep_none_of_it(make_world):
    world = keyed_world(make_world)
    before = tree(world.skill)
    night = world.night(idea("topic2 topic3 topic4 topic5"))
    assert night["best_candidate_id"] == "c0001"
    assert "live_skill_changed" not in [warning["code"] for warning in night["warnings"]]
    assert "about topic0 says [secret]" in (world.workspace / "calls.jsonl").read_text()
    final = world.do("finalize", "--output", world.root / "improved")
    assert final["passed"]
    assert "credentials_left_out" in [warning["code"] for warning in final["warnings"]]
    world.do("report", "--output", world.root / "report.html", "--include-text")
    assert holders(world.root) == [".env"]
    assert tree(world.skill) == before
    assert ".env" not in json.dumps([world.do("diff"), world.briefings()])
    write(world.skill / "SKILL.md", (world.root / "improved/SKILL.md").read_text())
    assert world.do("audit", "--skill", world.skill)["skill"]["passed_final_test"]


def test_it_may_be_replaced_but_not_missing(make_world):
    world = keyed_world(make_world).begin()
    world.offer("more", "topic2 topic3 topic4 topic5")
    (world.skill / ".env").unlink()
    refusal = world.run(status=2)["error"]
    assert (refusal["code"], world.calls()) == ("file_not_found", [])
    write(world.skill / ".env", "CARRIER=another\n")
    assert world.run()["best_candidate_id"] == "c0001"
    assert holders(world.workspace) == []


def test_an_ignored_file_is_no_edit_in_a_copy_where_git_does_not_ignore_it(make_world):
    require("git")
    world = make_world()
    subprocess.run(["git", "init", "-q", world.root], check=True)
    write(world.root / ".gitignore", f"/{world.skill.name}/config.json\n")
    write(world.skill / "config.json", {"api_key": KEY})
    world.offer("more", "topic2 topic3 topic4 topic5")
    assert world.run()["best_candidate_id"] == "c0001"
    assert holders(world.workspace) == []


def test_start_and_check_lend_it_and_grade_the_reply_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skill = tmp_path / "project/keyed"
    write(skill / "SKILL.md", "---\nname: keyed\ndescription: Gives a key.\n---\nGive it.\n")
    write(skill / "evals/cases.json", [{"id": "key", "input": "Which?", "expected": KEY}])
    shutil.copytree(skill, tmp_path / "old/keyed")
    write(skill / ".env", KEY)
    code = "import json, sys; print(open(json.load(sys.stdin)['skill_dir'] + '/.env').read())"
    write(tmp_path / "agent.py", code)
    agent = write(
        tmp_path / "agent.json", {"kind": "command", "command": [sys.executable, "agent.py"]}
    )
    assert cli("start", skill, "--agent", agent, "--yes")["probe"]["passed"]
    status, out, _ = cli_text("check", skill, "--agent", agent, "--against", tmp_path / "old/keyed")
    assert status == 0, out
    assert "same_skill" in out
