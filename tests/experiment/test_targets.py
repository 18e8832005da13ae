"""Experiments on a skill where it lives, on several skills, and on a file of instructions."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.cafe import cases, cli, page, refused
from tests.support import cli_text, codes, write

WS = "--workspace", "../ws"
MANIFEST = {"name": "kit"}


def start(cafe, path, *more):
    return cli("start", path, "--agent", cafe.agent, "--yes", *WS, *more)


def edited(cafe, files):
    copy = cafe.root / "edit"
    shutil.rmtree(copy, ignore_errors=True)
    cli("checkout", "best", *WS, "--output", copy)
    for path, content in files.items():
        if content is None:
            (copy / path).unlink()
        else:
            write(copy / path, content)
    return "stage", *WS, "--candidate-root", copy, "--hypothesis", "It helps."


def decided(cafe, files):
    name = cli(*edited(cafe, files))["candidate_id"]
    return cli("decide", *WS, "--candidate-id", name)


def split(rows):
    return [{**row, "split": ("train", "validation", "test")[n % 3]} for n, row in enumerate(rows)]


@pytest.fixture
def two_skills(cafe):
    """`tea` takes the prompts of `milk`."""
    tea = split(cases("tea", 18, should_trigger=True))
    cafe.skill("skills/tea", "Steep", tea, description="tea with milk")
    cafe.skill("skills/milk", "Warm", split(cases("milk", 36, should_trigger=True)))
    cafe.skill("skills/jam", "Spread")
    return cafe


def test_a_night_keeps_the_setting_as_it_was_at_the_start(cafe):
    cafe.write("shared/times.md", "Three")
    cafe.skill("skills/tea", "See ../../shared/times.md", split(cases("tea", 24, expected="Three")))
    cafe.skill("skills/milk", "Warm", cases("milk", should_trigger=True))
    cafe.write("skills/milk/.env", "API_KEY=abcdefgh12345678")
    assert "setting_stored" in codes(start(cafe, "skills/tea"))
    shutil.rmtree("shared")
    better = page("tea", "tea", "See [this](../../shared/times.md)")
    assert decided(cafe, {"SKILL.md": better})["accepted"]
    assert cafe.files_seen() == {"skills/tea/SKILL.md", "skills/milk/SKILL.md", "shared/times.md"}
    assert cli("audit", *WS)["intact"]
    cli("init", "--from", "../ws", "--workspace", "../next")
    assert cli("evaluate", "--workspace", "../next")["metrics"]["task_success_rate"] == 1


def test_rewording_one_description_is_proven_on_each_agent(two_skills):
    start(two_skills, "skills")
    assert decided(two_skills, {"tea/SKILL.md": page("tea", "tea", "Steep")})["accepted"]
    assert not any("evals" in path for path in two_skills.files_seen())
    final = cli("finalize", *WS, "--output", "../new")
    assert (final["outcome"], final["transfer"]) == ("passed", [])
    assert cli("audit", *WS)["intact"]


def test_the_steps_that_start_prints_for_several_skills_run(cafe):
    for name in ("tea", "milk"):
        cafe.skill(f"skills/{name}", "Warm", cases(name, expected="Warm"))
    started = start(cafe, "skills")
    assert not codes(cli("fingerprint", "skills"))
    cafe.skill("skills/tea", "Warm it")
    checked = cli(*shlex.split(started["check_step"])[1:])
    assert [each["path"] for each in checked["skills"]] == ["skills/tea"]
    drafts = [
        {"input": "milk, frothed for a party", "expected": "Warm", "tags": ["skill:milk"]},
        {"input": "tea leaves, loose or bagged?", "expected_skill": "tea"},
        {"input": "jam on a scone at noon", "expected": "Warm", "tags": ["skill:jam"]},
    ]
    printing = [sys.executable, "-c", f"print({json.dumps({'output': json.dumps(drafts)})!r})"]
    writer = write(cafe.root / "writer.json", {"kind": "command", "command": printing})
    grow = [writer if word == "AGENT" else word for word in shlex.split(started["grow_steps"][0])]
    grown = json.loads(Path(cli(*grow[1:])["output"]).read_text())["cases"][12:]
    assert [case["tags"][1:] for case in grown] == [["skill:milk"], ["skill:tea"], []]


def test_one_skills_gain_does_not_pay_for_anothers_loss(two_skills):
    start(two_skills, "skills")
    result = decided(two_skills, {"tea/SKILL.md": page("tea", "nothing", "Steep")})
    failed = [check["name"] for check in result["checks"] if not check["passed"]]
    assert (result["accepted"], result["gain"] > 0) == (False, True)
    assert "protected_net_loss:tea" in failed


def test_a_skill_that_no_case_protects_may_not_be_touched(two_skills):
    start(two_skills, "skills")
    stage = edited(two_skills, {"jam/SKILL.md": page("jam", "jam", "Other")})
    assert "no case is meant for" in refused("path_not_allowed", *stage)["message"]
    stage = edited(two_skills, {"tea/SKILL.md": page("Tea!", "tea")})
    assert "tea/SKILL.md: `name`" in refused("package_check_failed", *stage)["message"]


def test_a_check_leaves_out_the_cases_that_an_experiment_on_the_whole_has_sealed(two_skills):
    cli("start", "skills", "--agent", two_skills.agent, "--yes")
    two_skills.calls()
    two_skills.check("skills/milk", "--against", "skills/milk", status=3)
    assert {int(call["case"][1:]) % 3 for call in two_skills.calls()} == {0, 1}


@pytest.mark.parametrize(("keys", "is_accepted"), [({"expected": "Warm"}, True), ({}, False)])
def test_a_merge_counts_only_where_cases_check_the_work(two_skills, keys, is_accepted):
    rows = split(cases("milk", 36, should_trigger=True, **keys))
    two_skills.write("skills/milk/evals/cases.json", rows)
    start(two_skills, "skills")
    merged = page("tea", "tea with milk", "Steep. Warm", "metadata: {continues: milk}\n")
    result = decided(two_skills, {"tea/SKILL.md": merged, "milk/SKILL.md": None})
    assert result["accepted"] == is_accepted


@pytest.mark.parametrize(("gone", "is_refused"), [("milk", False), ("cocoa", True)])
def test_a_proposer_may_merge_only_skills_that_collide(two_skills, gone, is_refused):
    two_skills.skill("skills/cocoa", "Stir", split(cases("cocoa", 6, should_trigger=True)))
    start(two_skills, "skills")
    script = f"""
import json, pathlib, sys
asked = json.load(sys.stdin)
pathlib.Path({str(two_skills.root)!r}, "asked.json").write_text(json.dumps(asked))
pathlib.Path(asked["skill_dir"], "{gone}/SKILL.md").unlink()
print(json.dumps({{"hypothesis": "Merge."}}))
"""
    proposer = f"{sys.executable} {write(two_skills.root / 'proposer.py', script)}"
    night = cli_text("run", *WS, "--proposer-command", proposer, "--max-calls", 80)
    [collision] = json.loads((two_skills.root / "asked.json").read_text())["collisions"]
    assert (collision["skill"], collision["taken_by"]) == ("milk", "tea")
    assert ("split or merge only" in "".join(night[1:])) == is_refused


@pytest.mark.parametrize(
    ("target", "path", "content"),
    [
        (".", "core/rules.py", "x = 2"),
        (".", "skills/tea/scripts/start.sh", "echo other"),
        (".", "agents/new.md", "---\nname: new\ntools: Bash\n---\n"),
        ("skills/tea", "scripts/start.sh", "echo other"),
    ],
)
def test_an_edit_may_not_change_what_a_hook_or_a_server_runs(cafe, target, path, content):
    server = {"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/skills/tea/scripts/start.sh"]}
    cafe.write(".mcp.json", {"mcpServers": {"till": server}})
    cafe.write(".claude-plugin/plugin.json", MANIFEST)
    cafe.write("core/rules.py", "x = 1")
    cafe.write("skills/tea/scripts/start.sh", "echo one")
    cafe.skill("skills/tea", "Steep", cases("tea", expected="Steep"))
    start(cafe, target)
    assert (
        "allow_wider_grants"
        in refused("package_check_failed", *edited(cafe, {path: content}))["message"]
    )


def test_gathered_cases_keep_their_files(cafe):
    rows = cases(
        "tea", 2, files=["evals/files/a.txt"], checks=[{"kind": "file_exists", "path": "b"}]
    )
    rows[0]["input"] += " in evals/files/a.txt"
    cafe.skill("skills/tea", "Steep", rows)
    cafe.write("skills/tea/evals/files/a.txt", "Leaves")
    cafe.skill("skills/milk")
    start(cafe, "skills")
    gathered = json.loads((cafe.root / "ws.cases.json").read_text())["cases"]
    assert gathered[0]["input"].endswith(" in evals/files/a.txt")
    assert "evals/files/a.txt" in cafe.files_seen()


def test_instructions_are_improved_and_proven_on_further_agents(cafe):
    cafe.write("AGENTS.md", "Ramble.\n")
    cafe.write("evals/cases.json", split(cases("help", 24, expected="brief")))
    start(cafe, "AGENTS.md")
    refused("path_not_allowed", *edited(cafe, {"answer.md": "brief"}))
    assert decided(cafe, {"AGENTS.md": "Be brief.\n"})["accepted"]
    again = write(cafe.root / "agent/again.json", {"kind": "python", "callable": "agent.py:again"})
    finalize = "finalize", *WS, "--output", "../new"
    assert (
        "already takes" in refused("usage_error", *finalize, "--also-agent", cafe.agent)["message"]
    )
    [step, *_] = cli(*finalize, "--dry-run", "--also-agent", again)["next_steps"]
    assert f"--also-agent {again}" in step["commands"][0]
    final = cli(*finalize, "--also-agent", again, "--also-agent", cafe.deaf)
    assert [(each["agent"], each["gain"], each["outcome"]) for each in final["transfer"]] == [
        *((str(again), 1, "passed"), (str(cafe.deaf), 0, "inconclusive"))
    ]
    assert final["summary"].endswith(f"and {again}. No gain is shown on {cafe.deaf}.")
    assert "patch -p1 -d ." in json.dumps(final["next_steps"])
    audit = cli("audit", *WS, "--skill", "../new")
    assert audit["intact"] and "transfer_unrecorded" not in json.dumps(audit)


@pytest.mark.parametrize("named", ["sub/CLAUDE.md", "plugins/my cafe"])
def test_the_step_that_ships_finds_the_target(cafe, named):
    cafe.write("sub/AGENTS.md", "Ramble.\n")
    (cafe.top / "sub/CLAUDE.md").symlink_to("AGENTS.md")
    cafe.write("sub/evals/cases.json", rows := split(cases("tea", 24, expected="brief")))
    cafe.write("plugins/my cafe/.claude-plugin/plugin.json", MANIFEST)
    cafe.skill("plugins/my cafe/skills/tea", "Ramble.", rows)
    start(cafe, named)
    is_file = named.endswith(".md")
    better = page("tea", "tea", "Be brief.")
    decided(cafe, {"AGENTS.md" if is_file else "skills/tea/SKILL.md": better})
    patch, audit = cli("finalize", *WS, "--output", "../new")["next_steps"][0]["commands"]
    places = ["sub", "sub/AGENTS.md"] if is_file else [named, named]
    assert [shlex.split(step)[-1] for step in (patch, audit)] == places


def test_a_shared_file_of_a_skill_that_no_case_protects_may_not_be_touched(two_skills):
    two_skills.skill("skills/jam", "See ../jars.md")
    two_skills.write("skills/jars.md", "Small")
    start(two_skills, "skills")
    error = refused("path_not_allowed", *edited(two_skills, {"jars.md": "Large"}))
    assert "changes jam" in error["message"]


def test_a_further_agent_that_breaks_leaves_the_test_to_be_finished(two_skills):
    start(two_skills, "skills")
    decided(two_skills, {"tea/SKILL.md": page("tea", "tea", "Steep")})
    broken = write(two_skills.root / "broken.json", {"kind": "command", "command": ["false"]})
    finalize = "finalize", *WS, "--output", "../new"
    assert (
        "same command" in refused("agent_unavailable", *finalize, "--also-agent", broken)["message"]
    )
    assert f"--also-agent {broken}" in cli("status", *WS)["next_steps"][0]["commands"][0]
    two_skills.calls()
    assert (cli(*finalize)["outcome"], two_skills.calls()) == ("passed", [])
    assert cli("audit", *WS)["intact"]
