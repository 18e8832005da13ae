"""Decisions in words. Each comes from the real gate, on runs that are built here."""

import re
import shutil
from types import SimpleNamespace

import pytest

from skillratchet.base.phrases import dollars
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.experiment.caveats import gate_decision
from skillratchet.gate import early_rejection
from skillratchet.gate.early_rejection import Schedule
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import current_rules
from skillratchet.report.sentences.decisions import (
    final_sentence,
    plain_in_hindsight,
    verdict_of,
    worded,
)
from skillratchet.workspace.handle import Workspace
from tests.support import CHECKOUT, GAIN, HARM, NOISE, verdicts

SIZES = (1000, 900)
PRIVATE = re.compile(r"task_success_rate|min_delta|futility|misses by|mid_p|\bpairs?\b")
ECHO = {"kind": "command", "command": ["echo"]}


def evidence(pairs, *, ids=None, trials=1, family=lambda n: None, values=lambda side, n: {}):
    """A side's verdict is None where it has no result."""
    runs = [
        Run(
            "table",
            [
                CaseResult(
                    ids[n] if ids else f"c{n}",
                    {
                        t: Trial(None, "outage")
                        if pair[side] is None
                        else Trial(bool(pair[side]), values=values(side, n))
                        for t in range(trials)
                    },
                    family=family(n),
                    tags=("*iso*",),
                )
                for n, pair in enumerate(pairs)
            ],
        )
        for side in (0, 1)
    ]
    return evidence_of_pairing(pair_runs(*runs), "imported")


def thresholds(**keys):
    return validation_thresholds(current_rules(), Objective.model_validate(keys))


def decided(counts, gaps=(), runs=None, **keys):
    limits = thresholds(max_infrastructure_failures=100, **keys)
    found = evidence([*verdicts(counts), *gaps], **(runs or {}))
    return limits.objective, gate_decision(limits, found, SIZES)


def said(*arguments, **keys):
    verdict = verdict_of(*decided(*arguments, **keys))
    assert not PRIVATE.search(" ".join([verdict.sentence(), *verdict.retry]))
    return verdict


def stopped(counts, cases, **keys):
    limits = thresholds(**keys)
    entries = [CaseEntry(f"c{n}") for n in range(cases)]
    schedule = Schedule(limits.rules, limits.objective, entries, "salt")
    schedule.looks.add(sum(counts))
    found = evidence(verdicts(counts), ids=schedule.order)
    decision = early_rejection.for_futility(limits, SimpleNamespace(sizes=SIZES), schedule, found)
    return limits.objective, decision


@pytest.mark.parametrize(
    ("counts", "plain"),
    [
        (GAIN, "Fixed 20 cases but broke 2. That is more than chance would explain."),
        (NOISE, "Fixed 9 cases but broke 5. That is too close to tell from chance."),
        ((0, 25, 50, 25), "Made it 25 points worse."),
        ((2, 3, 50, 45), "Made it 1 point worse on these cases, though that may be chance."),
        ((0, 0, 50, 50), "Fixed no case and broke none. That shows no gain."),
        ((4, 4, 50, 42), "Fixed 4 cases but broke 4. That shows no gain."),
        ((1, 0, 50, 49), "Fixed 1 case and broke none. That is too small a gain to count."),
        ((3, 0, 3, 0), "Fixed 3 cases and broke none. That is too few to tell from chance."),
    ],
)
def test_what_happened_to_the_cases(counts, plain):
    assert said(counts).plain == plain


def test_the_figures_name_what_was_missed_and_the_advice_follows():
    doubtful, small = said(NOISE), said((1, 0, 50, 49))
    assert doubtful.figures == (
        "Against its parent, on 100 cases, the pass rate rose from 50.0% to 54.0%, a change of "
        "+4.0 points (95% interval -3.7 to +12.1). The test is one-sided: with 95% confidence, "
        "the change is at least -2.3 points. The one-sided p-value is 0.151, and had to be at "
        "most 0.05."
    )
    assert "about 550 cases would show it 4 times in 5; this had 100" in doubtful.retry[0]
    assert small.figures.endswith("It had to gain more than 3 points.")
    assert small.retry == ["Try a stronger edit, which gains more than 3 points."]
    assert said((0, 0, 5, 5), min_delta=0).retry == ["Try a stronger edit."]


@pytest.mark.parametrize(
    ("counts", "keys", "plain"),
    [
        (
            (15, 9, 63, 63),
            {"min_delta": 0.02, "statistics": {"alpha": 0.02}},
            "Fixed 15 cases but broke 9. That is too close to tell from chance, so it was stopped "
            "early.",
        ),
        (
            (0, 10, 20, 10),
            {},
            "Made it 25 points worse on the 40 cases that it ran, so it was stopped early.",
        ),
        (
            (31, 1, 60, 58),
            {
                "min_delta": 0.199,
                "hard_constraints": [{"metric": "regression_rate", "op": "==", "value": 0}],
            },
            "Fixed 31 cases but broke 1. But it missed a limit, so it was stopped early: "
            "regression_rate could at best be 0.6%, and had to be at most 0.0%.",
        ),
    ],
)
def test_an_early_stop_has_no_interval_or_p_value(counts, keys, plain):
    verdict = verdict_of(*stopped(counts, 160, **keys))
    assert verdict.plain == plain
    assert f"on only the {sum(counts)} cases that it ran" in verdict.figures
    assert not re.search("interval|p-value", verdict.figures + verdict.change.size())


@pytest.mark.parametrize(
    ("pairs", "protects", "fault"),
    [
        ([(0, 0)] * 4, [], "It did no better on the train cases that it was written for"),
        ([(0, 1)] * 4 + [(1, 0)], ["c4"], "It broke a train case that it was to protect"),
    ],
)
def test_the_screen_speaks_of_train_cases_whatever_the_metric(pairs, protects, fault):
    limits = thresholds(primary_metric="median_tokens")
    staged = SimpleNamespace(sizes=SIZES, repairs=["c0", "c1", "c2", "c3"], protects=protects)
    found = evidence(pairs, trials=limits.rules.screen_rounds)
    verdict = verdict_of(limits.objective, early_rejection.at_the_screen(limits, staged, found))
    assert verdict.plain == f"{fault}, so it never went on to the validation cases."
    assert f"{len(pairs)} train cases that it ran, the pass rate" in verdict.figures
    assert "lower is better" not in verdict.figures


def test_repeats_are_counted_as_trials_and_tested_as_cases():
    verdict = said((3, 0, 3, 2), runs={"trials": 5})
    assert verdict.plain == (
        "Fixed 15 trials and broke none. A case's trials count as one, and that makes it too few "
        "to tell from chance."
    )
    assert (verdict.unit, "on 8 cases" in verdict.figures) == ("trial", True)


def test_totals_of_repeats_are_trials_too(lab):
    lab.init_with_results()
    words = lab.attempt((40, 20, 230, 210))["in_words"]
    assert words["plain"].startswith("Fixed 40 trials but broke 20. A case's trials count as one")
    assert "on 500 trials" in words["figures"]


def test_a_large_count_in_few_families_says_why_it_is_not_enough():
    verdict = said((30, 1, 39, 30), runs={"family": lambda n: f"f{n // 10}"})
    assert verdict.plain.startswith("Fixed 30 cases but broke 1. Related cases count as one")
    assert "in proportionally more families" in verdict.retry[0]


def test_missing_results_are_not_passed_off_as_a_loss():
    verdict = said((0, 0, 15, 15), [(1, None)] * 10)
    assert verdict.plain == (
        "Fixed no case and broke none. Another 10 cases had no result, and counted against it. "
        "That shows no gain."
    )
    assert "on 40 cases, with missing results counted against it," in verdict.figures


def test_missing_results_do_not_turn_trials_into_cases():
    verdict = said((2, 0, 1, 1), [(1, None)] * 4, runs={"trials": 2})
    assert verdict.plain.startswith("Fixed 4 trials and broke none. Another 8 trials had no result")


def test_a_pairwise_grader_has_wins_and_losses():
    grader = {"kind": "pairwise", "judges": [ECHO], "question": "Which is better?"}
    verdict = said(GAIN, evaluation={"cases": "cases.json", "agent": ECHO, "grader": grader})
    assert verdict.plain.startswith("Won 20 cases and lost 2.")


@pytest.mark.parametrize(
    ("metric", "after", "plain"),
    [
        ("tokens", 60, "Its tokens fell from 100 to 60. That is more than chance would explain."),
        ("tokens", 150, "Made it worse: tokens rose from 100 to 150."),
        ("cost", 60, "Its cost fell from $100 to $60. That is more than chance would explain."),
        ("package_bytes", 0, "Its package_bytes fell from 1,000 to 900. That is enough to count."),
    ],
)
def test_where_lower_is_better(metric, after, plain):
    runs = {"values": lambda side, n: dict.fromkeys(("tokens", "cost"), after if side else 100)}
    verdict = said((0, 0, 20, 10), runs=runs, primary_metric=metric)
    assert (verdict.plain, "lower is better" in verdict.figures) == (plain, True)


def test_fewer_passes_are_no_fix_if_that_is_the_aim():
    assert said(HARM, direction="minimize").plain.startswith("The pass rate fell from 50.0% to 32")


def test_with_no_test_nothing_is_called_more_than_chance():
    assert said(NOISE, statistics={"test": "none"}).plain == (
        "Fixed 9 cases but broke 5. No test was run, so the gain may be chance."
    )


def test_a_tie_breaker():
    rule = {"metric": "package_bytes", "margin": 0.05}
    assert said((1, 1, 200, 198), tie_breaker=rule).plain == (
        "Fixed 1 case but broke 1. It won on the tie-breaker: package_bytes fell from 1,000 to "
        "900, and any loss is probably under the margin of 5 points."
    )
    assert said((1, 1, 5, 5), tie_breaker=rule).plain.endswith("not win on the tie-breaker either.")


def test_every_check_has_both_figures_in_one_unit_and_no_users_text():
    objective, decision = decided(
        GAIN,
        runs={"values": lambda side, n: {"tokens": 100 + 20 * side, "cost": 0.02 + side / 100}},
        hard_constraints=[{"metric": "total_cost", "op": "<=", "value": 2.5}],
        secondary_metrics=[{"metric": "median_tokens", "direction": "minimize"}],
        tie_breaker={"metric": "tokens", "margin": 0.05},
        protected={
            "groups": [{"tag": "*iso*", "min_pass_rate": 0.9, "max_regressions": 0}],
            "min_retention": 0.96001,
        },
    )
    words = [worded(check, objective, decision, "case") for check in decision.checks]
    assert [each.clause.replace(", and had to be", ";") for each in words] == [
        "the number of cases with a result on both sides is 100; at least 1",
        "the number of cases with no result is 0; at most 100",
        "total_cost is $3; at most $2.5",
        "the gain in the pass rate is +18.0 points; above +3.0 points",
        "the one-sided p-value is 3.3e-05; at most 0.05",
        "the lowest plausible gain in the pass rate is +9.9 points; above -5.0 points",
        "the gain in tokens is -20; above +0",
        "the tie-breaker's one-sided p-value is 1; at most 0.05",
        "the pass rate of a protected group is 68.0%; at least 90.0%",
        "the number of cases broken in a protected group is 2; at most 0",
        "the share of earlier passes that it kept is just under 96.0%; at least 96.0%",
        "median_tokens is 120; at most 100",
    ]
    assert {each.group for each in words} == {"", "tag *iso*"}
    verdict = verdict_of(objective, decision)
    assert "broke 2. But it missed a limit: total_cost is $3" in verdict.plain
    assert (len(verdict.retry), "iso" in " ".join(verdict.retry)) == (5, False)


@pytest.mark.parametrize("keys", [{"primary_metric": "tokens"}, {"direction": "minimize"}])
def test_a_rejection_under_another_objective_gives_only_its_counts(keys):
    _, decision = decided(HARM)
    assert plain_in_hindsight(Objective(**keys), decision) == "Fixed 2 cases but broke 20."


def test_every_decision_of_a_released_workspace_has_words(tmp_path):
    shutil.unpack_archive(CHECKOUT / "tests/fixtures/workspaces/format-1.zip", tmp_path)
    texts = []
    for ledger in tmp_path.glob("*/ledger.jsonl"):
        state = Workspace(ledger.parent).state
        for decision in filter(None, (each.decision for each in state.candidates.values())):
            texts.append(verdict_of(state.objective, decision).sentence())
            texts += [worded(check, state.objective, decision).clause for check in decision.checks]
        texts += [final_sentence(state.objective, state.verdict)] if state.verdict else []
    assert any("passed the final test. Fixed" in text for text in texts)
    assert [text for text in texts if PRIVATE.search(text)] == []


def test_dollars():
    costs = map(dollars, (0, 0.000012, 0.004, 0.3149, 1234.5))
    assert list(costs) == ["$0.00", "$0.000012", "$0.004", "$0.31", "$1,234.50"]
