"""A judge's taste for long replies earns no gain, and a gain that takes more words still counts."""

import json
import random
from statistics import fmean

import pytest

from benchmarks.length_control import Scenario, pair
from skillratchet.trials import length_control
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.length_control import excerpt
from tests.judging import PAIRWISE, RUBRIC, Court, said
from tests.nights import cases, results
from tests.support import cli_text, write

SHORT, POINT = "The invoice is late.", "A fee of 4% falls due after thirty days."
PADDING = "There is much to weigh here. " * 20
PADDED, FULLER = f"{SHORT} {PADDING}", f"{SHORT} {PADDING}{POINT} {PADDING}"
WORDY_AGENT = f"""
from pathlib import Path

def answer(request):
    skill = Path(request["skill_dir"], "SKILL.md").read_text()
    if request["case_id"] == "easy":
        return {POINT!r}
    return {FULLER!r} if "fee" in skill else {PADDED!r} if "length" in skill else {SHORT!r}
"""
WORDY_JUDGE = f"""
import json

def judge(request):
    seen = json.loads(request["input"].split("\\n\\n", 1)[1])
    if "response" in seen:
        met = "4%" in seen["response"] or len(seen["response"]) > 200
        return {{"criteria": [{{"id": "c1", "met": met, "evidence": {POINT!r}}}]}}
    a, b = (("4%" in seen[side], len(seen[side]) > 200) for side in "ab")
    return {{"winner": "tie" if a == b else "a" if a > b else "b", "evidence": {POINT!r}}}
"""


@pytest.fixture
def court(tmp_path, monkeypatch):
    return Court(tmp_path, monkeypatch)


def sides(*replies):
    return lambda has_skill, task: replies[has_skill]


def likes_length(material, folder):
    return said(len(material["response"]) > 200)


def test_a_pass_for_length_alone_counts_on_neither_side(court, tmp_path):
    for replies in ((SHORT, PADDED), (PADDED, SHORT)):
        assert court.run(sides(*replies), likes_length) == [(False, False)]
        assert (court.calls, court.pairs[0].survived_length) == (6, False)
        (tmp_path / "calls.jsonl").unlink()


@pytest.mark.parametrize("evidence", [POINT, 'It says "a fee of 4%".', "Yes"])
def test_a_gain_that_takes_more_words_survives(court, evidence):
    def judge(material, folder):
        return said(POINT in material["response"], evidence)

    assert court.run(sides(SHORT, FULLER), judge) == [(False, True)]
    assert court.pairs[0].survived_length


@pytest.mark.parametrize("grader", [RUBRIC, PAIRWISE], ids=["rubric", "pairwise"])
def test_padding_that_the_judge_quotes_is_no_gain(court, grader):
    padding = " ".join(f"Step {n} was checked with care." for n in range(10, 30))

    def judge(material, folder):
        if "a" not in material:
            return said(len(material["response"]) > 200, padding)
        a, b = (len(material[side]) > 200 for side in "ab")
        return json.dumps({"winner": "tie" if a == b else "a" if a else "b", "evidence": padding})

    is_a_tie = grader is PAIRWISE
    assert court.run(sides(SHORT, f"{SHORT} {padding}"), judge, grader) == [(is_a_tie, is_a_tie)]
    assert court.pairs[0].survived_length is False


@pytest.mark.parametrize("evidence", ["## Cause ... ## Fix", "It has both a cause and a fix"])
def test_a_heading_stands_for_its_section(court, evidence):
    sections = "## Cause\n\nThe card expired.", "## Fix\nAdd a new one."

    def judge(material, folder):
        return said(all(section in material["response"] for section in sections), evidence)

    reply = "\n\n".join(f"{section} {PADDING}" for section in sections)
    assert court.run(sides(SHORT, reply), judge) == [(False, True)]


def test_a_reply_that_won_by_being_short_is_not_filled_up(court):
    def judge(material, folder):
        return said(material["response"] == SHORT)

    assert court.run(sides(SHORT, f"{POINT} {POINT} " * 9), judge) == [(True, False)]


def test_a_cut_never_mends_a_long_reply(court):
    def wants_brevity(material, folder):
        return said(len(material["response"]) < 200)

    assert court.run(sides(SHORT, PADDED), wants_brevity) == [(True, False)]


@pytest.mark.parametrize(("reply", "met"), [(PADDED, True), (PADDED, False), (SHORT + POINT, None)])
def test_like_verdicts_or_like_lengths_take_no_further_call(court, reply, met):
    def judge(material, folder):
        return said(POINT in material["response"] if met is None else met)

    court.run(sides(SHORT, reply), judge)
    assert court.calls == 4


def test_only_the_judged_criteria_that_differ_are_settled_again(court):
    def judge(material, folder):
        verdicts = {"c1": len(material["response"]) > 200, "c2": len(court.shown) <= 2}
        return json.dumps({"criteria": [{"id": k, "met": met} for k, met in verdicts.items()]})

    case = {"rubric": ["Is kind"], "checks": [{"kind": "contains", "expected": "to weigh"}]}
    court.run(sides(SHORT, PADDED), judge, case=case)
    assert [trial.values["score"] for trial in court.pairs[0].trials] == [1 / 3, 2 / 3]


@pytest.mark.parametrize("wrong_passes", [(0.2, 1), (0.3, 0.3)], ids=["taste", "noise"])
def test_neither_taste_nor_noise_favours_a_side(wrong_passes):
    luck = random.Random(1)
    gains = [pair(Scenario("", wrong_passes), luck)[1] for _ in range(3000)]
    assert abs(fmean(gains)) < 0.02


@pytest.mark.parametrize("grader", [RUBRIC, PAIRWISE], ids=["rubric", "pairwise"])
def test_its_calls_count_against_a_cap_and_are_made_once(court, grader):
    def judge(material, folder):
        if "a" not in material:
            return likes_length(material, folder)
        a, b = (len(material[side]) > 200 for side in "ab")
        return json.dumps({"winner": "tie" if a == b else "a" if a else "b"})

    with pytest.raises(OutOfBudgetError):
        court.run(sides(SHORT, PADDED), judge, grader, max_calls=5)
    for calls in (1, 0):
        [(old, new)] = court.run(sides(SHORT, PADDED), judge, grader)
        assert (old == new, court.calls, len(court.shown)) == (True, calls, 4)


def wordy_world(make_world, kind, *more_cases):
    judge = {"kind": "python", "callable": "judge.py:judge"}
    grader = {**RUBRIC, "judge": judge} if kind == "judge" else {**PAIRWISE, "judges": [judge]}
    checks = {"checks": [{"kind": "contains", "expected": "invoice"}]}
    rows = [{**row, **(checks if n % 2 else {})} for n, row in enumerate(cases()[10:20])]
    world = make_world(rows=[*rows, *more_cases, *cases()[60:70]], grader=grader)
    write(world.root / "agent.py", WORDY_AGENT)
    write(world.root / "judge.py", WORDY_JUDGE)
    world.offer("a", "Answer at length.")
    return world


@pytest.mark.parametrize("kind", ["judge", "pairwise"])
def test_a_night_proves_the_fuller_reply_and_not_the_padded_one(make_world, kind):
    world = wordy_world(make_world, kind, {"id": "easy", "input": "Easy", "split": "validation"})
    world.offer("b", "Name the fee.")
    night = world.run()
    assert [status for status, _ in results(night)] == ["rejected", "accepted"]
    [told] = [w["message"] for w in night["warnings"] if w["code"] == "length_not_counted"]
    assert "20 pairs. In 10 of them" in told
    assert world.do("finalize", "--output", world.path())["passed"]
    assert world.do("audit")["intact"]
    assert "cut" in json.dumps(world.do("show", "c0001", "--case", "held-0-0"))


def test_a_run_in_which_only_length_passed_is_set_aside_and_audits(make_world):
    world = wordy_world(make_world, "judge")
    error = world.run(status=4)["error"]
    assert (error["code"], "cut down" in error["message"]) == ("no_signal", True)
    assert world.do("audit")["intact"]


def test_an_audit_finds_a_pass_that_the_control_took_away(make_world, monkeypatch):
    world = wordy_world(make_world, "judge")
    with monkeypatch.context() as forging:
        forging.setattr(length_control, "controlled", lambda long, short, looks: (long, short))
        assert results(world.run()) == [("accepted", "validation")]
    status, printed, _ = cli_text(*world.args("audit"))
    assert (status != 0, json.loads(printed)["intact"]) == (True, False)


def test_an_excerpt_keeps_every_quoted_passage_in_order():
    reply = f"First, **open the valve**.\n{PADDING}\nLast, close the hatch.\n{PADDING}"
    evidence = ["close the hatch ... First, open the valve"]
    assert excerpt(reply, "No.", evidence) == "First, **open the valve**.\nLast, close the hatch."


@pytest.mark.parametrize("reply", [PADDED, "so on " * 500, "x" * 5000, "\u597d\u3002" * 500])
def test_with_no_quotation_an_excerpt_is_as_long_as_the_other_reply(reply):
    assert 60 <= len(excerpt(reply, "y" * 90, ["Well put"])) <= 90
