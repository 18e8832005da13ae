"""What `check` says of an edit, what it spends, and how it exits."""

import jsonschema
import pytest

import skillratchet
from tests.checking.shop import cases, skill_text
from tests.support import cli, codes, tree, write


def test_two_broken_cases_are_worse_on_these_cases_and_fail(shop):
    shop.edit([0, 0, 1, 1, 0, 0])
    before = tree(shop.repository)
    result = shop.check(status=3)
    jsonschema.validate(result, cli("schema", "check-output")["schema"])
    [skill] = result["skills"]
    assert (skill["path"], skill["verdict"], skill["scope"]) == (
        "skills/shop",
        "worse",
        "these_cases",
    )
    assert skill["regressed_cases"] == skill["harmed_cases"] == ["case0", "case1"]
    assert skill["interval"][0] < skill["difference"] == pytest.approx(-1 / 3)
    assert skill["interval"][1] < 0
    assert "these 6 cases" in skill["summary"]
    assert "says nothing of other cases" in skill["summary"]
    assert result["calls"] == len(shop.calls()) == 60, "one round, and six more pairs of two cases"
    assert tree(shop.repository) == before


def test_three_cases_from_none_to_all_are_better(shop):
    shop.write_cases(cases(3))
    shop.edit([0, 0, 0])
    shop.commit()
    shop.edit([1, 1, 1])
    skill = shop.one("--fail-on", "unproven")
    assert (skill["verdict"], skill["scope"], skill["difference"]) == ("better", "these_cases", 1)
    assert (skill["repaired_cases"], skill["calls"]) == (["case0", "case1", "case2"], 18)


def test_an_edit_that_changes_nothing_stops_early(shop):
    shop.edit([1, 1, 1, 1, 0, 0], more="Be kind.\n")
    skill = shop.one()
    assert (skill["verdict"], skill["scope"], skill["difference"]) == ("inconclusive", None, 0)
    assert (skill["stop_reason"], skill["calls"]) == ("futility", 36)
    assert skill["interval"][0] < 0 < skill["interval"][1]
    assert shop.check("--fail-on", "unproven", status=3)["passed"] is False


def test_harm_to_one_case_is_shown_though_the_others_improve(shop):
    shop.edit([1, 0, 0, 0, 0, 0])
    shop.commit()
    shop.edit([0, 1, 1, 1, 1, 1])
    result = shop.check(status=3)
    [skill] = result["skills"]
    assert (skill["verdict"], skill["harmed_cases"]) == ("better", ["case0"])
    assert "1 case clearly got worse" in skill["summary"]
    assert "case_harmed" in codes(result)
    assert "clearly worse" in shop.text("--format", "text", "--fail-on", "harm")


@pytest.mark.parametrize(("families", "scope"), [(40, "cases_like_these"), (10, "these_cases")])
def test_the_wider_claim_needs_enough_independent_cases(shop, families, scope):
    shop.write_cases([{**row, "family": n * families // 40} for n, row in enumerate(cases(40))])
    shop.edit([1] * 20 + [0] * 20)
    shop.commit()
    shop.edit([1] * 40)
    skill = shop.one()
    assert (skill["verdict"], skill["scope"], skill["calls"]) == ("better", scope, 80)
    assert ("cases like these" in skill["summary"]) == (scope == "cases_like_these")


def test_six_cases_never_speak_for_others(shop):
    shop.edit([1] * 6)
    assert shop.one("--against", "none", "--trials", 3)["scope"] == "these_cases"


def test_a_criterion_that_moves_counts_though_no_trial_passes(shop):
    checks = [
        {"kind": "file_contains", "path": "note.md", "expected": "about"},
        {"kind": "file_exists", "path": "note.md"},
        {"kind": "file_exists", "path": "never.md"},
    ]
    shop.write_cases([{"id": f"c{n}", "input": f"topic{n} x", "checks": checks} for n in range(3)])
    shop.edit([0, 0, 1])
    skill = shop.one("--show-failures", status=3)
    assert (skill["regressed_cases"], skill["difference"]) == (["c0", "c1"], pytest.approx(-2 / 9))
    [moved] = skill["cases"][0]["criteria"]
    assert (moved["text"], moved["candidate_met"]) == ("file_contains note.md: about", 0)
    assert "about" in moved["reason"]
    assert skill["cases"][2]["criteria"] == []
    assert skill["failures"][0]["trials"][0]["files"][0]["text"] == "no idea"


def test_calls_go_to_the_cases_that_vary(shop):
    shop.edit([1, 1, 1, 1, 1, 0])
    shop.commit()
    shop.edit([1, 1, 1, 1, 1, 1])
    trials = [case["trials"] for case in shop.one()["cases"]]
    assert max(trials[:5]) < trials[5]
    assert sum(trials) <= 60


def test_trials_fixes_how_often_each_case_runs(shop):
    shop.edit([0, 0, 1, 1, 0, 0])
    skill = shop.one("--trials", 4, status=3)
    assert ({case["trials"] for case in skill["cases"]}, skill["calls"]) == ({4}, 48)
    assert shop.one("--trials", 1)["verdict"] == "inconclusive"
    assert "--trials" in shop.refused("usage_error", "--trials", 0)


def test_a_cap_on_calls_is_planned_for(shop):
    shop.edit([0.5] * 6)
    result = shop.check("--max-calls", 30)
    assert (len(shop.calls()) <= 30, codes(result)[0]) == (True, "fewer_trials")
    assert "12 calls" in shop.refused("budget_exhausted", "--max-calls", 11, status=4)
    assert shop.calls() == []


def test_a_cap_on_cost_keeps_the_calls_and_the_same_command_carries_on(shop):
    shop.set(reply={"cost": 1})
    shop.edit([0, 1, 1, 1, 0, 0])
    assert "--max-cost" in shop.refused("budget_exhausted", "--max-cost", 30, status=4)
    result = shop.check("--max-cost", 30)
    assert (result["cost"], result["skills"][0]["stop_reason"]) == (30, "cap")
    assert "stopped_at_cap" in codes(result)
    assert shop.one("--max-cost", 30, status=3)["verdict"] == "worse"


def test_the_number_of_jobs_changes_nothing(shop):
    shop.edit([0.6, 0.4, 1, 0.9, 0.5, 0.7])
    one, four = (shop.one("--jobs", jobs, "--fail-on", "harm") for jobs in (1, 4))
    assert one == four


def test_the_model_labelled_share_is_in_the_claim(shop):
    shop.write_cases([*cases()[:4], *cases(tags=["model-labelled"])[4:]])
    shop.edit([1] * 6)
    skill = shop.one()
    assert (skill["model_labelled_cases"], "2 of 6 cases (33%)" in skill["summary"]) == (2, True)


def test_the_library_gives_the_same_result(shop):
    write(shop.root / "old/SKILL.md", skill_text([1] * 6))
    result = skillratchet.check(shop.skill, agent=shop.agent, against=shop.root / "old")
    assert (result.verdict, result.passed, result.skills[0].scope) == (
        "worse",
        False,
        "these_cases",
    )


def test_a_cap_in_a_later_skill_does_not_hide_an_earlier_ones_harm(shop):
    shop.set(reply={"cost": 1})
    shop.edit([0] * 6)
    shop.edit([1] * 6, "tail")
    shop.write_cases(cases(), "tail")
    message = shop.refused("budget_exhausted", "--trials", 2, "--max-cost", 25, status=4)
    assert message.startswith("skills/tail: --max-cost")
    assert message.endswith("to be worse: skills/shop.")
    assert len(shop.calls()) == 25


def test_a_margin_can_show_that_a_change_is_no_worse(shop):
    shop.edit([1, 1, 1, 1, 0, 0], more="Be kind.\n")
    comment = shop.root / "comment.md"
    result = shop.check("--margin", 0.2, "--fail-on", "unproven", "--comment", comment)
    jsonschema.validate(result, cli("schema", "check-output")["schema"])
    assert (result["verdict"], result["skills"][0]["scope"]) == ("no_worse", "these_cases")
    assert "no worse on these cases" in comment.read_text()
    for margin in (0, 5, "nan"):
        assert "give 0.05" in shop.refused("usage_error", "--margin", margin)


def test_a_confirmation_may_use_the_calls_that_later_skills_were_planned(shop):
    shop.edit([1] * 6, "tail")
    shop.write_cases(cases(), "tail")
    shop.commit()
    shop.edit([1] * 6, "tail", more="Be kind.\n")
    shop.edit([0, 1, 1, 1, 0, 0])
    result = shop.check("--max-calls", 144, status=3)
    assert (result["verdict"], result["calls"] <= 144) == ("worse", True)


def test_a_fall_that_a_cap_left_unconfirmed_is_no_pass(shop):
    for name in ("a", "b"):
        shop.write_cases(cases(1), name)
        shop.edit([1], name)
    flags = "--trials", 2, "--max-calls"
    shop.write_cases(cases(3))
    shop.edit([0, 0, 0])
    message = shop.refused("budget_exhausted", *flags, 20, status=4)
    assert "shop seems to be worse, and --max-calls came before" in message
    assert shop.check(*flags, 60, status=3)["verdict"] == "worse"
