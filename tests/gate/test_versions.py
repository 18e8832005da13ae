"""A later version of the rules decides new events, and leaves recorded ones to their own."""

import json
import shutil
from dataclasses import asdict, replace
from fractions import Fraction

import pytest

from skillratchet.base import version
from skillratchet.gate.versions import RULES_1, VERSIONS
from tests.support import CHECKOUT, NOISE, SKILL, cli, reseal, tree

TRIAL = replace(
    RULES_1,
    version=4,
    bytes_per_line=1,
    confidence=0.9,
    permute_unequal_trials=False,
    screen_rounds=2,
    futility_min_chance=0.1,
    first_look_share=Fraction(1, 2),
    failing_cases_first=False,
    pool_runs=2,
    stop_rules=("budget",),
    review_min_words=500,
)
FIXTURES = CHECKOUT / "tests/fixtures"


@pytest.fixture
def upgrade(monkeypatch):
    def to(rules):
        monkeypatch.setitem(VERSIONS, rules.version, rules)
        monkeypatch.setattr(version, "RULES_VERSION", rules.version)

    return to


def versions_in(lab):
    lines = map(json.loads, lab.ledger.read_bytes().splitlines())
    return [line["data"]["rules"] for line in lines if "rules" in line["data"]]


def test_rules_1_never_change():
    """A field may be added, with the value that gives what rules 1 always did."""
    released = {
        "version": 1,
        "bytes_per_line": 200,
        "confidence": 0.95,
        "permute_unequal_trials": True,
        "resampling": {
            "convolved_span": 2000000,
            "convolved_work": 1000000000,
            "enumerated_units": 36,
            "sampled_work": 200000000,
            "min_draws": 1999,
            "max_draws": 99999,
            "block_cells": 2000000,
        },
        "unlisted_gaps_per_case": 10,
        "parent_drift_sigmas": 3,
        "screen_rounds": 3,
        "screen_pairs_per_repair": 3,
        "screen_clear_repairs": 2,
        "futility_min_chance": 0.05,
        "futility_prior_units": 1.5,
        "pairs_between_looks": 10,
        "first_look_share": Fraction(1, 5),
        "informed_share": Fraction(1, 2),
        "informed_first_look_cases": 30,
        "informed_first_look_share": Fraction(1, 10),
        "failing_cases_first": True,
        "unknown_failure_chance": 0.5,
        "history_validations": 12,
        "history_verdicts": 6,
        "history_prior": 0.3,
        "pool_runs": 3,
        "pool_validations": 100,
        "stop_rules": ("noise", "plateau", "budget", "family_share", "growth"),
        "default_effect": 0.1,
        "drift_alpha": 0.01,
        "review_repeat_similarity": 90,
        "review_min_words": 5,
    }
    assert {name: asdict(RULES_1)[name] for name in released} == released


def test_released_workspaces_audit_clean_under_later_rules(upgrade, tmp_path):
    shutil.unpack_archive(FIXTURES / "workspaces/format-1.zip", tmp_path)
    paths, before = sorted(tmp_path.glob("*/")), tree(tmp_path)
    upgrade(TRIAL)
    assert [row["intact"] for row in cli("audit", *paths)["experiments"]] == [True] * 6
    assert tree(tmp_path) == before
    # The trial rules really differ: in the place of rules 1, they fail the five that decided.
    upgrade(replace(TRIAL, version=1))
    rows = cli("audit", *paths, status=3)["experiments"]
    assert [row["intact"] for row in rows] == [False] * 5 + [True]


def test_a_released_night_carries_on_under_later_rules(upgrade, make_world, tmp_path):
    world = make_world("exact")
    shutil.unpack_archive(FIXTURES / "nights/half-finished-0.1.0.zip", tmp_path)
    world.offer("5-dud", "Be brief.", "## Safety\n")
    upgrade(replace(TRIAL, bytes_per_line=100))
    assert [c["status"] for c in world.run()["candidates"]] == ["accepted", "rejected"]
    assert world.do("finalize", "--output", world.path())["passed"]
    assert versions_in(world) == [1] * 3 + [4] * 5
    audit = world.do("audit")
    assert (audit["intact"], audit["decisions_recomputed"]) == (True, 6)


def test_staging_and_stopping_follow_each_events_rules(upgrade, lab):
    lab.init(plateau_limit=1)
    long_line = "Answer every question as fully as you can, and then some more."
    first = lab.attempt(NOISE, long_line)
    assert first["experiment_status"] == "plateau"
    upgrade(TRIAL)
    assert "max_changed_bytes is 40" in lab.refused(
        "edit_budget_exceeded", "stage", *lab.stage_flags(None, {"SKILL.md": SKILL + "word " * 20})
    )
    second = lab.attempt(NOISE, "Be kind.")
    wide, narrow = (result["statistics"]["interval"] for result in (first, second))
    assert wide[0] < narrow[0] < narrow[1] < wide[1]
    assert (versions_in(lab), lab.do("audit")["intact"]) == ([3, 3, 3, 4, 4], True)


def test_a_ledger_never_goes_back_to_older_rules(upgrade, started):
    upgrade(TRIAL)
    started.stage("Be kind.")
    started.stage("Be brief.")
    reseal(started.ledger, lambda lines: lines[-1]["data"].pop("rules"))
    assert "after rules 4" in started.do("audit", status=3)["findings"][0]["message"]


@pytest.mark.parametrize("command", [["audit"], ["withdraw", "--candidate-id", "c0001"]])
def test_rules_from_a_newer_version_ask_for_an_upgrade(started, command):
    started.stage()
    reseal(started.ledger, lambda lines: lines[-1]["data"].update(rules=99))
    assert "rules 99" in started.refused("upgrade_required", *command)
    assert started.state()["candidates_tried"] == 1
