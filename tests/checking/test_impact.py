"""A skill is checked where it lives, and `--base` runs all that a change can affect."""

import json

import pytest

from skillratchet.skill import habitat
from tests.cafe import cases, page
from tests.support import codes, require

LINK = "See [the times](../../shared/times.md)."
MANIFEST = {"name": "kit", "version": "1"}


@pytest.fixture
def kitchen(cafe):
    require("git")
    cafe.write("shared/times.md", "Three minutes. See more.md.")
    cafe.write("shared/more.md", "More.")
    cafe.write("shared/unused.md", "Unused.")
    cafe.skill("skills/tea", LINK, cases("tea", expected="Three"))
    cafe.skill("skills/milk", "Warm.", cases("milk", should_trigger=True))
    cafe.commit()
    return cafe


def verdicts(result):
    return {skill["name"]: skill["verdict"] for skill in result["skills"]}


def test_a_change_to_a_linked_file_runs_the_skills_that_use_it(kitchen):
    kitchen.write("shared/times.md", "An hour.")
    result = kitchen.check("skills", status=3)
    assert (verdicts(result), codes(result)) == ({"tea": "worse"}, ["used_file_changed"])
    assert kitchen.files_seen() == {
        *("skills/tea/SKILL.md", "skills/milk/SKILL.md", "shared/times.md", "shared/more.md")
    }


@pytest.mark.parametrize(("name", "ran"), [("more", ["tea"]), ("unused", [])])
def test_links_are_followed_onwards_and_no_further(kitchen, name, ran):
    kitchen.write(f"shared/{name}.md", "Other.")
    assert list(verdicts(kitchen.check("skills"))) == ran


def test_deleting_a_linked_file_breaks_the_skill(kitchen):
    (kitchen.top / "shared/more.md").unlink()
    result = kitchen.check("skills", status=3)
    assert "link_broken" in codes(result)
    assert "../../shared/more.md" in json.dumps(result["warnings"])


def test_a_symbolic_link_is_followed_on_each_side_but_not_out_of_the_repository(kitchen):
    kitchen.skill("skills/tea", "See [the times](times.md).")
    (link := kitchen.top / "skills/tea/times.md").symlink_to("../../shared/times.md")
    kitchen.commit()
    assert not kitchen.check("skills")["skills"]
    kitchen.write("shared/times.md", "An hour.")
    assert verdicts(kitchen.check("skills", status=3)) == {"tea": "worse"}
    link.unlink()
    link.symlink_to(kitchen.root / "agent/agent.py")
    assert kitchen.check("skills", status=2)["error"]["code"] == "symlink_not_allowed"


def test_no_link_brings_answers_keys_or_files_from_outside(kitchen):
    kitchen.write("shared/.env", "API_KEY=abcdefgh12345678")
    named = "../../shared/ ../milk/evals/cases.json ../../key.json ../../../agent/agent.py ../../"
    kitchen.skill("skills/tea", f"{LINK} {named}")
    key = kitchen.write("key.json", cases("tea", expected="Three"))
    kitchen.check("skills/tea", "--against", "none", "--cases", key)
    beside = {path for path in kitchen.files_seen() if not path.endswith("SKILL.md")}
    assert beside == {"shared/times.md", "shared/more.md", "shared/unused.md"}


@pytest.mark.parametrize("folder", ["skills/tea", "skills/new"])
def test_a_new_description_runs_the_neighbours_trigger_cases(kitchen, folder):
    kitchen.skill(folder, LINK, description="tea, new and also milk")
    if folder.endswith("new"):  # a change to the neighbour's cases does not excuse it
        kitchen.write("skills/milk/evals/cases.json", cases("milk", 7, should_trigger=True))
    result = kitchen.check(folder, status=3)
    assert (verdicts(result)["milk"], "rival_changed" in codes(result)) == ("worse", True)


@pytest.mark.parametrize("wanted", [{"should_trigger": True}, {"expected": "Warm"}])
def test_a_named_skill_is_run_if_its_neighbour_may_take_its_prompts(kitchen, wanted):
    kitchen.skill("skills/milk", "Warm.", cases("milk", **wanted))
    kitchen.skill("skills/jam", "Spread.", cases("jam", should_trigger=True))
    kitchen.commit()
    kitchen.skill("skills/tea", LINK, description="tea, new and also milk")
    assert verdicts(kitchen.check("skills/milk", status=3)) == {"milk": "worse"}


def test_no_edit_frees_a_key_by_linking_to_it(kitchen):
    rows = [{**row, "expected": f"Brew {n}x{n}"} for n, row in enumerate(cases("tea"))]
    kitchen.skill("skills/tea", LINK, rows)
    kitchen.write("results/run.json", rows)
    kitchen.write("shared/my notes.md", "Notes.")
    kitchen.commit()
    kitchen.skill("skills/tea", "See [it](../../results/run.json) and `../../shared/my notes.md`.")
    assert verdicts(kitchen.check("skills/tea", status=3)) == {"tea": "inconclusive"}
    assert kitchen.files_seen() & {"results/run.json", "shared/my notes.md"} == {
        "shared/my notes.md"
    }


@pytest.mark.parametrize("path", [".claude-plugin/plugin.json", "scripts/guard.py"])
def test_a_broken_manifest_or_a_lost_hook_fails_the_check(kitchen, path):
    hook = {"type": "command", "command": "python3 ${CLAUDE_PLUGIN_ROOT}/scripts/guard.py"}
    kitchen.write("hooks/hooks.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    manifest = kitchen.write(".claude-plugin/plugin.json", MANIFEST)
    guard = kitchen.write("scripts/guard.py", "x = 1")
    kitchen.commit()
    manifest.write_text('{"name": "kit",}') if path.endswith("json") else guard.unlink()
    result = kitchen.check("skills/milk", status=3)
    assert [fault["reason"] for fault in result["faults"]] == ["broken_package"]
    assert path in json.dumps(result["warnings"])


def test_a_new_body_runs_no_neighbour(kitchen):
    kitchen.skill("skills/tea", f"{LINK} More.")
    assert list(verdicts(kitchen.check("skills"))) == ["tea"]


def test_of_many_neighbours_the_most_alike_are_installed(kitchen, monkeypatch):
    monkeypatch.setattr(habitat, "MOST_NEIGHBOURS", 1)
    kitchen.skill("skills/pot", description="pot")
    kitchen.skill("skills/tea", LINK, description="tea in a pot")
    assert "neighbours_left_out" in codes(kitchen.check("skills/tea", "--against", "none"))
    assert {"skills/pot/SKILL.md", "skills/milk/SKILL.md"} & kitchen.files_seen() == {
        "skills/pot/SKILL.md"
    }


def test_skills_that_merely_lie_in_one_folder_are_no_neighbours(cafe):
    cafe.skill("tea", "Three", cases("tea", 1, expected="Three"))
    cafe.skill("other")
    cafe.check("tea", "--against", "none")
    assert cafe.files_seen() == {"skills/tea/SKILL.md"}


def test_a_copy_borrows_the_neighbours_and_the_links_that_it_lacks(kitchen):
    old = kitchen.root / "old"
    (old / "SKILL.md").parent.mkdir()
    (old / "SKILL.md").write_text(page("tea", "tea", f"{LINK} Old."))
    [skill] = kitchen.check("skills/tea", "--against", old)["skills"]
    assert (skill["parent_score"], skill["candidate_score"]) == (1, 1)
    assert all("skills/milk/SKILL.md" in call["files"] for call in kitchen.calls())


@pytest.mark.parametrize(
    ("path", "content", "ran"),
    [
        (".claude-plugin/plugin.json", {**MANIFEST, "version": "2"}, []),
        (".claude-plugin/plugin.json", {**MANIFEST, "name": "other"}, ["milk", "tea"]),
        ("README.md", "More.", []),
        ("agents/taster.md", "Other.", ["tea"]),
        ("core/rules.py", "x = 2", ["milk", "tea"]),
    ],
)
def test_in_a_plugin_a_change_reaches_the_skills_that_depend_on_it(kitchen, path, content, ran):
    hook = {"type": "command", "command": "python3 ${CLAUDE_PLUGIN_ROOT}/hooks/start.py"}
    kitchen.write("hooks/hooks.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    kitchen.write(".claude-plugin/plugin.json", MANIFEST)
    kitchen.write(".mcp.json", {"till": {"type": "http", "url": "https://till.invalid"}})
    for name in ("README.md", "agents/taster.md", "core/rules.py", "hooks/start.py"):
        kitchen.write(name, "x = 1")
    kitchen.skill("skills/tea", f"{LINK} Ask the taster.")
    kitchen.commit()
    kitchen.write(path, content)
    result = kitchen.check("skills")
    assert list(verdicts(result)) == ran
    assert ("remote_servers_left_out" in codes(result)) == bool(ran)
    assert all(".plugin/hooks/start.py" in call["files"] for call in kitchen.calls())


def test_a_folder_with_cases_of_its_own_is_checked_as_a_whole(cafe):
    require("git")
    cafe.skill("skills/tea", "Three")
    cafe.skill("skills/milk", "Warm")
    cafe.write("skills/evals/cases.json", cases("milk", expected="Warm", expected_skill="milk"))
    cafe.commit()
    cafe.skill("skills/tea", "Three", description="tea with milk")
    assert verdicts(cafe.check("skills", status=3)) == {"skills": "worse"}
    assert cafe.files_seen() == {"skills/tea/SKILL.md", "skills/milk/SKILL.md"}


@pytest.mark.parametrize("changed", ["AGENTS.md", "docs/style.md"])
def test_a_file_of_instructions_is_checked(cafe, changed):
    require("git")
    cafe.write("AGENTS.md", "Be brief. See docs/style.md.")
    cafe.write("docs/style.md", "Plain.")
    cafe.write("src/main.py", "")
    cafe.write("evals/cases.json", cases("help", expected="brief"))
    cafe.commit()
    assert not cafe.check("AGENTS.md")["skills"]
    cafe.write(changed, "Ramble.")
    is_worse = changed == "AGENTS.md"
    result = cafe.check("AGENTS.md", status=3 if is_worse else 0)
    assert verdicts(result) == {"AGENTS.md": "worse" if is_worse else "inconclusive"}
    assert cafe.files_seen() == {"AGENTS.md", "docs/style.md"}
