"""Which skills and cases `check` finds, and what it sets them against."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillratchet.checking.planned import PlannedCheck
from tests.checking.shop import AGENT, cases, skill_text
from tests.nights import completion, endpoint
from tests.support import cli, cli_text, codes, write

BETTER = [1] * 6


def reasons(result):
    return {each["path"]: each["reason"] for each in result["skipped"]}


def test_only_the_skills_that_changed_are_run(shop):
    for name in ("same", "gone", "bare", "recased", "moved"):
        shop.edit([1, 1, 0, 0, 0, 0], name)
        if name != "bare":
            shop.write_cases(cases(), name)
    shop.commit()
    shop.git("mv", "skills/moved", "skills/elsewhere")
    shutil.rmtree("skills/gone")
    shop.write_cases(cases(5), "recased")
    for name in ("shop", "bare", "new"):
        shop.edit(BETTER, name)
    shop.write_cases(cases(), "new")
    Path("apart").mkdir()  # beside the others, it could take their prompts
    shutil.move("skills/new", "apart")
    result = shop.check()
    assert {skill["path"]: skill["verdict"] for skill in result["skills"]} == {
        "apart/new": "better",
        "skills/shop": "better",
    }
    assert "no skill" in result["skills"][0]["against"]
    assert reasons(result) == {
        "skills/bare": "no_cases",
        "skills/elsewhere": "unchanged",
        "skills/gone": "removed",
        "skills/recased": "only_cases_changed",
        "skills/same": "unchanged",
    }
    assert "no_cases" in codes(result)
    assert shop.check("--fail-on", "unproven", status=3)["verdict"] == "better"
    assert "one skill" in shop.refused("usage_error", "--cases", "skills/shop/evals/cases.json")


def test_with_no_change_it_needs_no_agent_and_makes_no_call(shop):
    write(shop.agent, {"kind": "command", "command": ["no-such-program"]})
    write(shop.repository / ".git/info/exclude", "*.log\nvendor/\n")
    write(shop.skill / "debug.log", "ignored")
    write(shop.repository / "vendor/theirs/SKILL.md", skill_text(BETTER, "theirs"))
    result = shop.check("--fail-on", "unproven")
    assert (result["verdict"], result["calls"], reasons(result)) == (
        None,
        0,
        {"skills/shop": "unchanged"},
    )


def test_the_base_is_where_the_branch_began(shop):
    shop.git("switch", "--quiet", "-c", "mine")
    shop.edit([1, 1, 1, 1, 0, 0], more="Mine.\n")
    shop.commit()
    shop.git("switch", "--quiet", "main")
    shop.edit(BETTER)
    shop.commit()
    shop.git("switch", "--quiet", "mine")
    assert shop.one()["difference"] == 0


def test_both_sides_get_their_scripts_and_ignored_files_but_no_answers(shop):
    write(shop.repository / ".gitattributes", "*.sh export-ignore\n")
    write(shop.repository / ".gitignore", "*.local\n")
    write(shop.skill / "scripts/run.sh", "true\n")
    write(shop.skill / "mine.json", cases())
    shop.commit()
    write(shop.skill / "data.local", "built")
    shop.edit(BETTER)
    for _ in range(2):
        shop.one("--cases", shop.skill / "mine.json", "--comment", shop.skill / "out.md", "--fresh")
    assert {tuple(call["files"]) for call in shop.calls()} == {
        ("SKILL.md", "data.local", "scripts/run.sh")
    }


@pytest.mark.parametrize(
    ("folder", "paths"),
    [("skills/shop", []), ("skills/shop/evals", []), (".", ["skills/shop/SKILL.md", "skills"])],
)
def test_a_skill_is_found_from_inside_it_and_only_once(shop, monkeypatch, folder, paths):
    (shop.repository / "skills/link").symlink_to("shop")
    write(shop.repository / "skills/shop-workspace/snapshot/SKILL.md", skill_text(BETTER))
    write(shop.skill / "evals/files/other/SKILL.md", skill_text(BETTER, "other"))
    shop.edit(BETTER)
    monkeypatch.chdir(folder)
    assert shop.one(*paths)["verdict"] == "better"


def test_a_change_to_the_cases_is_pointed_out(shop):
    shop.write_cases(cases(5))
    shop.edit(BETTER)
    assert "cases_changed" in codes(shop.check())


def test_against_another_folder_or_a_folder_of_skills(shop):
    shutil.copytree("skills", "old")
    shop.edit(BETTER)
    for other in ("old/shop", "old"):
        skill = shop.one("--against", other)
        assert (skill["path"], skill["against"], skill["verdict"]) == (
            "skills/shop",
            "old/shop",
            "better",
        )
    same = shop.check("skills/shop", "--against", "skills/shop")
    assert (same["verdict"], "same_skill" in codes(same)) == ("inconclusive", True)
    assert "--base" in shop.refused("file_not_found", "--against", "main")


def test_against_no_skill_nobody_is_asked_to_load_it(shop):
    triggers = [
        {"id": "wanted", "input": "topic0 load", "should_trigger": True},
        {"id": "unwanted", "input": "topic0 leave", "should_trigger": False},
    ]
    shop.write_cases([*cases(4, should_trigger=True), *triggers])
    result = shop.check("--against", "none", status=3)
    [skill] = result["skills"]
    assert (skill["verdict"], skill["regressed_cases"]) == ("better", ["unwanted"])
    assert "trigger_cases_left_out" in codes(result)
    assert {tuple(call["files"]) for call in shop.calls()} == {(), ("SKILL.md",)}
    shop.write_cases(triggers[:1])
    assert "loaded" in shop.refused("invalid_cases", "--against", "none")


def test_against_another_agent_the_first_one_is_the_new_side(shop):
    write(shop.root / "old/agent.py", AGENT.replace("knows = ", "knows = True or "))
    old = write(shop.root / "old/agent.yaml", "{kind: python, callable: 'agent.py:answer'}")
    skill = shop.one("--against-agent", old, status=3)
    assert (skill["verdict"], skill["regressed_cases"]) == ("worse", ["case4", "case5"])


def test_a_checks_script_is_found_beside_the_cases(shop):
    write(shop.skill / "evals/grade.py", "import sys; sys.exit('idea' in open('note.md').read())")
    check = {"kind": "command", "command": [sys.executable, "grade.py"], "verdict": "exit_status"}
    shop.write_cases([{"id": n, "input": f"topic{n} x", "checks": [check]} for n in (4, 5)])
    shop.edit(BETTER)
    assert shop.one("--trials", 3)["difference"] == 1


def test_a_promptfoo_config_and_an_endpoint(shop, monkeypatch):
    (shop.skill / "evals/cases.json").unlink()
    tests = [
        {"vars": {"prompt": f"Question {n}"}, "assert": [{"type": "contains", "value": "yes"}]}
        for n in range(3)
    ]
    write(shop.skill / "promptfooconfig.yaml", {"tests": tests})

    def respond(request):
        return completion("yes" if request["messages"][0]["role"] == "system" else "no")

    with endpoint(respond) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert shop.one("--against", "none", "--agent", "openai:small")["verdict"] == "better"
    assert {request["model"] for request in requests} == {"small"}


def test_sealed_cases_are_not_run_and_a_look_at_the_others_is_recorded(shop):
    splits = ["validation"] * 4 + ["test"] * 2
    rows = [{**row, "split": split} for row, split in zip(cases(), splits, strict=True)]
    write(shop.root / "agent/cases.json", rows)
    evaluation = {"cases": "cases.json", "grader": {"kind": "contains"}}
    evaluation["agent"] = json.loads(shop.agent.read_text())
    objective = write(shop.root / "agent/objective.json", {"evaluation": evaluation})
    workspace = "--workspace", shop.root / "ws"
    started = cli("init", *workspace, "--skill-root", shop.skill, "--objective", objective)
    shop.edit(BETTER)
    for flags in (workspace, ("--cases", shop.root / "agent/cases.json", "--fresh")):
        assert "test_cases_left_out" in codes(shop.check(*flags))
        assert {call["case"] for call in shop.calls()} == {f"case{n}" for n in range(4)}
    audit = cli("audit", *workspace)
    assert audit["intact"]
    assert any("shown 4 validation cases" in each["message"] for each in audit["disclosures"])
    assert cli("status", *workspace)["state"]["best_fingerprint"] == started["best_fingerprint"]


def test_each_fault_in_the_request_gets_one_line_with_its_fix(shop, monkeypatch):
    shop.edit(BETTER)
    assert "fetch" in shop.refused("usage_error", "--base", "nope")
    assert "fetch" in shop.refused("usage_error", "--base", "--output=x")
    assert "one of --base" in shop.refused("usage_error", "--base", "main", "--against", "none")
    assert "claude:MODEL" in shop.refused("usage_error", "--agent", "cluade")
    kindless = write(shop.root / "kindless.yaml", "command: [cat]")
    assert "kind` is missing" in shop.refused("invalid_objective", "--agent", kindless)
    assert "openai:MODEL" in shop.refused("usage_error", "--agent", "openai")
    assert "does not exist" in shop.refused("file_not_found", "skils")
    assert "SKILL.md" in shop.refused(
        "invalid_skill_root", shop.root / "agent", "--against", "none"
    )
    assert "outside" in shop.refused("overlapping_roots", "--workspace", shop.skill / "cache")
    assert "exists" in shop.refused("output_exists", "--comment", shop.skill / "SKILL.md")
    assert "Give --agent" in cli_text("check", "--base", "main")[1]
    outside = shutil.copytree(shop.skill, shop.root / "outside")
    assert "--against" in shop.refused("usage_error", outside)
    assert "--siblings nope" in shop.refused("file_not_found", "--siblings", "nope")
    shop.write_cases(cases(rubric="Is polite"))
    assert "--judge" in shop.refused("usage_error")
    shutil.rmtree(shop.skill / "evals")
    assert "evals/evals.json" in shop.refused("invalid_cases")
    assert shop.calls() == []

    shop.write_cases(cases())
    shop.set(error="No credit\nleft")
    assert "No credit left" in shop.refused("agent_unavailable", status=4)
    monkeypatch.setenv("PATH", str(shop.root / "empty"))
    flags = "--against", "none", "--agent", "claude"
    assert "npm install" in shop.refused("agent_unavailable", *flags, status=4)
    assert "needs git" in shop.refused("usage_error")


def test_a_shallow_clone_compares_with_the_ref_itself(shop, monkeypatch):
    shop.git("switch", "--quiet", "-c", "mine")
    shop.edit(BETTER)
    shop.commit()
    clone = ["git", "clone", "-q", "--depth=1", "--no-single-branch", shop.repository.as_uri()]
    subprocess.run([*clone, shop.root / "clone"], check=True)
    monkeypatch.chdir(shop.root / "clone")
    assert shop.one("--base", "origin/main")["verdict"] == "better"


def test_siblings_are_held_once_however_many_skills_are_checked(shop, monkeypatch):
    for name in ("a", "b"):
        shop.edit(BETTER, name)
        shop.write_cases(cases(1), name)
    seen, spec = {}, PlannedCheck.spec

    def watched(check, *rest):
        seen[check.name] = check.suite.siblings
        return spec(check, *rest)

    monkeypatch.setattr(PlannedCheck, "spec", watched)
    shop.check("--against", "none", "--siblings", "skills", "--trials", 1)
    assert {name: sorted(others) for name, others in seen.items()} == {
        "a": ["b", "shop"],
        "b": ["a", "shop"],
        "shop": ["a", "b"],
    }
    assert seen["a"]["shop"] is seen["b"]["shop"]
