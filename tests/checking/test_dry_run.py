"""Knowing the price of a check first, and the checks that cost nothing."""

import pytest

from tests.checking.shop import cases, skill_text
from tests.support import cli, cli_text, codes, write

BETTER = [1, 1, 1, 1, 1, 1]


def test_a_dry_run_makes_no_call_and_names_what_is_left_out(shop):
    shop.write_cases([*cases(3), {"id": "lost", "input": "q", "expected": "a", "files": ["b"]}])
    shop.commit()
    shop.edit(BETTER)
    plan = shop.check("--dry-run", "--trials", 2)
    [skill] = plan["skills"]
    assert (skill["runnable"], [case["id"] for case in skill["left_out"]]) == (3, ["lost"])
    assert (plan["most_calls"], skill["most_calls"], shop.calls()) == (12, 12, [])
    assert shop.check("--trials", 2)["calls"] == 12
    assert "lost. It names b, which" in shop.text("--dry-run", "--format", "text")


@pytest.mark.parametrize("flags", [(), ("--max-calls", 50)])
def test_no_check_takes_more_than_its_dry_run_said(shop, flags):
    shop.edit([0.5, 0, 1, 1, 0.5, 0])
    plan = shop.check("--dry-run", *flags)
    cli_text("check", "--agent", shop.agent, "--base", "main", *flags)
    assert 0 < len(shop.calls()) <= plan["most_calls"] <= (flags or [288])[-1]


def test_a_skill_of_which_nothing_runs_is_part_of_the_answer(shop):
    shop.write_cases([{"id": "a", "input": "q"}])
    plan = cli("check", "--dry-run", status=3)
    assert [(s["runnable"], len(s["left_out"])) for s in plan["skills"]] == [(0, 1)]


def with_fields(shop, fields):
    page = skill_text([1, 1, 1, 1, 0, 0]).replace("---\ntopic0", f"{fields}---\ntopic0")
    write(shop.skill / "SKILL.md", page)


@pytest.mark.parametrize(
    ("fields", "file", "is_seen"),
    [
        ("metadata:\n  version: '2.0'\nlicense: MIT\n", None, False),
        ("", "CHANGELOG.md", False),
        ("metadata:\n  requires: [jq]\n", None, True),
        ("allowed-tools: Read\n", None, True),
        ("", "notes.md", True),
    ],
)
def test_a_change_that_no_agent_sees_costs_nothing(shop, fields, file, is_seen):
    with_fields(shop, fields)
    if file:
        write(shop.skill / file, "New.")
    result = shop.check("--trials", 1)
    assert bool(result["calls"]) == is_seen
    assert [each["reason"] for each in result["skipped"]] == ["no_visible_change"] * (not is_seen)


def test_a_changelog_that_the_skill_names_is_seen(shop):
    shop.edit([1, 1, 1, 1, 0, 0], more="Read CHANGELOG.md first.\n")
    shop.commit()
    write(shop.skill / "CHANGELOG.md", "New.")
    assert shop.check("--dry-run")["most_calls"]


def test_a_cap_on_cost_that_cannot_pay_for_a_round_stops_at_the_first_price(shop):
    shop.set(reply={"cost": 0.25})
    shop.edit(BETTER)
    message = shop.refused("budget_exhausted", "--max-cost", 5, "--jobs", 1, status=4)
    assert len(shop.calls()) <= 3
    assert "Raise it to 11 or more" in message
    assert shop.one("--max-cost", 11)["reused_trials"] == 2


def test_with_no_cases_and_no_agent_the_files_are_still_checked(shop):
    (shop.skill / "evals/cases.json").unlink()
    shop.commit()
    shop.edit(BETTER, more="See [the notes](notes.md).\n")
    assert cli("check", "--base", "main", status=3)["faults"][0]["reason"] == "broken_package"
    write(shop.skill / "notes.md", "Notes.")
    result = cli("check", "--base", "main")
    assert (codes(result), result["verdict"]) == (["no_cases"], None)
    assert "only the files were checked" in result["summary"]
    cli("check", "--base", "main", "--fail-on", "unproven", status=3)
