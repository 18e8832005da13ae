"""What a check claims of trials whose truth is known. No agent is called."""

import math
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from skillratchet.checking.claims import claim_of
from skillratchet.checking.rounds import design_for, score_of, take_sample
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.runs import Trial
from skillratchet.report.sentences.check_verdicts import claim_sentence
from skillratchet.stats.permutation import second_level


def checked(cases, scores, trials=None, margin=None, tuned=(), **design):
    """`scores(case, number)` gives the parent's and the candidate's."""

    def pair(case, number):
        return tuple(Trial(s == 1, values={"score": float(s)}) for s in scores(case, number))

    def run(wanted):
        return {case: [pair(case, n) for n in numbers] for case, numbers in wanted.items()}

    sample = take_sample(replace(design_for(cases, trials, margin), **design), run)
    return sample, claim_of(sample, [CaseEntry(str(case)) for case in range(cases)], tuned)


def flipping(seed, before, after):
    draw = random.Random(seed).random
    return lambda case, number: (draw() < before, draw() < after)


def named(sample, way):
    return [case for case in range(sample.design.cases) if sample.movement(case) == way]


def test_many_trials_do_not_turn_a_small_fall_into_a_gain():
    _, claim = checked(6, lambda case, n: (0.54, 0.55) if case < 2 else (1, 0.96), trials=50)
    assert claim.verdict == "worse"
    assert claim.interval[0] < claim.difference < claim.interval[1] < 0


def test_a_large_suite_sees_one_criterion_in_25():
    _, claim = checked(1200, lambda case, n: (1, 0.96))
    assert (claim.verdict, claim.scope) == ("worse", "cases_like_these")
    assert 0 <= claim.p_value < 1e-9


def test_a_verdict_that_only_rounding_gave_is_withheld():
    sample, claim = checked(6, lambda case, n: (0.5005, 0.5007) if case < 3 else (0.5005, 0.4995))
    assert (sample.look.direction, claim.difference < 0) == (1, True)
    assert (claim.verdict, claim.p_value) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("passed", "given", "score"),
    [(False, 30, 0), (False, 1, 0), (True, 90, 1), (True, -2, 1), (True, 0, 1), (False, 0.4, 0.4)],
)
def test_a_score_on_another_scale_does_not_hide_the_verdict(passed, given, score):
    assert score_of(Trial(passed, values={"score": given})) == score


@pytest.mark.parametrize("cases", [6, 7, 10, 12, 14, 15, 40, 60, 200])
def test_one_broken_case_is_clear_while_the_others_improve(cases):
    sample, claim = checked(cases, lambda case, n: (1, 0) if case == 2 else (0, 1))
    assert (claim.verdict, named(sample, -1), sample.is_clear(2, -1)) == ("better", [2], True)


def test_luck_is_not_left_standing_as_a_repair():
    def scores(case, number):
        return (0, 1) if case == 0 or (case < 6 and number == 1) else (1, 1)

    sample, claim = checked(200, lambda case, n: scores(case % 100, n)[:: 1 if case < 100 else -1])
    assert (claim.verdict, named(sample, 1), named(sample, -1)) == ("inconclusive", [0], [100])


def test_one_trial_in_two_names_no_case():
    sample, _ = checked(2, lambda case, n: (1, case == 0 and n == 1), trials=2)
    assert named(sample, -1) == [1]


def test_a_better_score_does_not_hide_lost_passes():
    sample, claim = checked(6, lambda case, n: (n % 2, 0.9), trials=10)
    assert (claim.verdict, named(sample, 1), len(named(sample, -1))) == ("better", [], 6)
    assert "trials that passed went from 50% to 0%" in claim_sentence(claim, 6, 0)
    assert "passed" not in claim_sentence(checked(6, lambda case, n: (0, 1))[1], 6, 0)


def test_a_small_change_is_not_rounded_away_in_words():
    _, claim = checked(500, lambda case, n: (1, 0.9 if case < 12 else 1))
    assert "went from 100.0% to 99.8%" in claim_sentence(claim, 500, 0)


@pytest.mark.parametrize(("cases", "scope"), [(12, "these_cases"), (100, "cases_like_these")])
def test_small_gains_speak_for_other_cases_only_if_rare_losses_would_have_shown(cases, scope):
    """Were one case in ten to lose everything, 12 would all gain 28% of the time."""
    assert checked(cases, lambda case, n: (0.9, 1))[1].scope == scope


def test_the_interval_holds_the_truth_though_checks_stop_early():
    intervals = [checked(6, flipping(seed, 1, 0.8))[1].interval for seed in range(400)]
    assert sum(low <= -0.2 <= high for low, high in intervals) >= 0.94 * len(intervals)


def is_red(sample, claim):
    cases = range(sample.design.cases)
    return claim.verdict == "worse" or any(sample.is_clear(case, -1) for case in cases)


@pytest.mark.parametrize("skills", [1, 10])
def test_a_fall_that_fresh_trials_do_not_repeat_is_no_verdict(skills):
    sample, claim = checked(6, lambda case, n: (1, n > 3 or case > 2), skills=skills)
    assert (sample.look.direction, is_red(sample, claim), claim.p_value) == (-1, False, None)
    assert "no fresh ones confirmed it" in claim_sentence(claim, 6, 0)


def test_harmless_skills_share_one_chance_of_a_false_failure():
    found = [checked(6, flipping(seed, 0.7, 0.7), skills=10) for seed in range(600)]
    assert sum(sample.look.direction < 0 for sample, _ in found) > 0.005 * len(found)
    assert sum(is_red(*each) for each in found) <= 0.005 * len(found)


@pytest.mark.parametrize("skills", [2, 10, 1000])
def test_the_two_tests_together_keep_to_a_skills_share_of_the_error(skills):
    edges = [0.025 * math.exp(-n / 100) for n in range(1500)]
    chance = edges[-1] + sum(
        (high - low) * second_level((high + low) / 2, 0.025, 0.025 / skills)
        for high, low in pairwise(edges)
    )
    assert chance == pytest.approx(0.025 / skills, rel=0.001)


@pytest.mark.parametrize("skills", [1, 10, 1000])
@pytest.mark.parametrize("cases", [1, 6, 20, 200])
def test_a_case_that_always_passed_and_never_does_fails_among_any_skills(cases, skills):
    assert is_red(*checked(cases, lambda case, n: (1, case > 0), skills=skills))


def test_fixed_trials_are_added_to_only_where_the_number_of_skills_needs_it():
    alone, among = (checked(6, lambda case, n: (1, case > 1), 3, skills=k) for k in (1, 10))
    assert (alone[1].verdict, among[1].verdict) == ("worse", "worse")
    assert alone[0].pairs == 18 < among[0].pairs


def test_with_no_room_to_confirm_it_only_strong_evidence_stands():
    weak, strong = (
        checked(6, lambda case, n, last=last: (1, case > last), 3, skills=10, room=18)
        for last in (1, 5)
    )
    assert (weak[1].verdict, strong[1].verdict, strong[0].pairs) == ("inconclusive", "worse", 18)


def test_an_interval_is_not_cut_to_agree_with_the_test():
    _, claim = checked(6, lambda case, n: (1, 0.96))
    assert (claim.verdict, claim.interval[1] > 0) == ("worse", True)
    assert "the approximate interval includes zero" in claim_sentence(claim, 6, 0)


def test_full_marks_with_rare_zeros_are_no_better_than_a_steady_score():
    def uneven(seed):
        draw = random.Random(seed).random
        return lambda case, n: (0.9, draw() < 0.9)

    assert [seed for seed in range(50) if checked(3, uneven(seed))[1].verdict == "better"] == []
    assert "rare failures" in claim_sentence(checked(3, lambda case, n: (0.9, 1))[1], 3, 0)
    assert checked(3, lambda case, n: (0.8, 1))[1].verdict == "better"


def test_no_clear_change_says_what_loss_is_left_open():
    _, claim = checked(6, lambda case, n: (1, 1))
    assert claim.interval[0] == pytest.approx(-0.176, abs=0.001)
    assert "A loss of up to 18 points is not ruled out" in claim_sentence(claim, 6, 0)


@pytest.mark.parametrize(
    ("margin", "verdict", "pairs"),
    [(0.2, "no_worse", 18), (0.1, "no_worse", 36), (0.01, "inconclusive", 60)],
)
def test_a_check_goes_on_until_the_margin_is_ruled_out(margin, verdict, pairs):
    sample, claim = checked(6, lambda case, n: (1, 1), margin=margin)
    assert (claim.verdict, sample.pairs) == (verdict, pairs)
    assert ("or more is ruled out" in claim_sentence(claim, 6, 0)) == (verdict == "no_worse")


def test_a_harmed_case_is_not_called_no_worse():
    _, claim = checked(40, lambda case, n: (case != 1, case != 0), margin=0.2)
    assert (claim.verdict, claim.interval[0] > -0.2) == ("inconclusive", True)


@pytest.mark.parametrize(("gaining", "scope"), [(20, "these_cases"), (40, "cases_like_these")])
def test_only_untouched_cases_speak_for_others(gaining, scope):
    tuned = [str(case) for case in range(20)]
    _, claim = checked(40, lambda case, n: (case >= gaining, 1), tuned=tuned)
    assert (claim.verdict, claim.scope) == ("better", scope)
    assert "20 cases" in claim_sentence(claim, 40, 0)
