"""A pass claims nothing about other cases if its own were few, related or seen."""

import pytest

from skillratchet.base import version
from skillratchet.contracts.cases import Case, LeakIndex
from skillratchet.skill.leaks import answered_cases, build_leak_index
from tests.nights import cases
from tests.support import codes

LITTLE = "It says little of other cases, because"


def finished(world, line="topic2 topic3"):
    staged = world.stage(line)
    decided = world.decide(staged)
    return decided, world.do("finalize", "--output", world.path())


def first_screen(lab):
    lab.do("report", "--output", report := lab.path(".md"))
    return report.read_text().partition("###")[0]


def disclosed(lab):
    audit = lab.do("audit")
    assert audit["intact"]
    return [each["code"] for each in audit["disclosures"]]


def test_a_clean_test_is_proven(world):
    decided, final = finished(world.begin())
    assert LITTLE not in decided["summary"] + final["summary"]
    assert ": proven" in first_screen(world)
    assert "near_duplicates" not in disclosed(world)


def test_a_handful_of_test_cases_prove_nothing_of_others(lab):
    lab.init(minimum_valid_pairs=1)
    lab.attempt()
    final = lab.do("finalize", "--output", lab.path(), *lab.final_report((5, 0, 1, 0)))
    assert f"{LITTLE} it rests on only 6 independent cases." in final["summary"]
    assert "passed, but not proven" in first_screen(lab)


def test_families_that_the_search_met_prove_nothing_of_others(make_world):
    rows = [{**row, "family": row["id"].partition("-")[2]} for row in cases()]
    world = make_world(rows=[row for row in rows if row["split"] != "train"]).begin()
    assert f"{LITTLE} the edit was chosen on cases of the same" in finished(world)[1]["summary"]
    assert "passed, but not proven" in first_screen(world)


def test_an_edit_that_follows_a_look_speaks_of_validation_alone(world):
    world.begin().do("evaluate")
    world.do("show", "--case", "held-2-0")
    decided, final = finished(world)
    assert f"{LITTLE} the edit came after a look" in decided["summary"]
    assert LITTLE not in final["summary"]


@pytest.mark.parametrize(("word", "stage"), [("heldword0", 0), ("finalword0", 1)])
def test_pasted_answers_limit_the_claim_on_their_own_split(world, word, stage):
    results = finished(world.begin(), f'topic3. If asked "topic2 {word}", say: About topic2.')
    assert ["answers_in_skill" in codes(result) for result in results] == [not stage, bool(stage)]
    assert f"{LITTLE} the skill spells out" in results[stage]["summary"]
    assert ("passed, but not proven" in first_screen(world)) == bool(stage)
    assert "answers_in_skill" in disclosed(world)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("| order 17 | shelf 3 |", 1),
        ('{"Order 17": "shelf 3", "sku9": "aisle 2"}', 2),
        ("Q: order 17\nA: shelf 3", 1),
        ("Order 17 is an example. Look each order up, and name its place, such as shelf 3.", 0),
        ("refund: billing", 0),
        ("1. Greet. 2. Answer.", 0),
        ("order 18: shelf 4", 0),
    ],
)
def test_a_short_case_is_found_beside_its_answer(text, found):
    pairs = ["order 17", "shelf 3"], ["sku9", "aisle 2"], ["refund", "billing"], ["1", "2"]
    taught = Case("taught", "order 18", "shelf 4")
    held_out = [Case(str(n), *pair) for n, pair in enumerate(pairs)] + [taught]
    assert len(answered_cases(text, build_leak_index(held_out, [taught], LeakIndex()))) == found


@pytest.mark.parametrize("rules", [2, 3])
def test_the_audit_and_the_report_disclose_near_duplicates(make_world, monkeypatch, rules):
    rows = [{**row, "input": f"{row['input']} and {'so on ' * 20}"} for row in cases()]
    world = make_world(rows=rows)
    with monkeypatch.context() as release:
        release.setattr(version, "RULES_VERSION", rules)
        assert "near_duplicates" in codes(finished(world.begin())[1])
    assert "near_duplicates" in disclosed(world)
    assert "nearly the same input" in first_screen(world)
