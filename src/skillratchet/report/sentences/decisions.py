"""A decision in sentences, for the terminal, Markdown and HTML.

What happened to the user's cases comes first, in one unit: "Fixed 15 cases but broke 9. That is too
close to tell from chance." The figures come second. No sentence holds a user's text, so each can go
into Markdown as it is. A stored decision's own `reasons` and `retry` are for programs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from skillratchet.agents.named import name_of_agent
from skillratchet.base.phrases import OPERATOR_WORDS, count, format_number
from skillratchet.contracts.decision import Check, Decision
from skillratchet.contracts.evaluation import PairwiseGrader
from skillratchet.contracts.events import TestJudged
from skillratchet.contracts.objective import PASS_RATE, SCORE, Objective
from skillratchet.contracts.outputs import CheckInWords, InWords
from skillratchet.experiment.metric_text import RATES, level, name_of, signed, size_of
from skillratchet.experiment.side_measurements import sealed_transfers
from skillratchet.gate.metrics import PACKAGE_BYTES
from skillratchet.gate.thresholds import FEWEST_UNITS, is_a_loss, missed_limits, sign_of
from skillratchet.report.sentences.changes import Change
from skillratchet.workspace.state import State

if TYPE_CHECKING:
    from skillratchet.contracts.suites import CompareResult

_Counted = Literal["case", "trial"]
_Format = Callable[[float], str]
_share: _Format = partial(level, metric=PASS_RATE)
_p_value: _Format = "{:.3g}".format
_SUBJECTS: dict[str, tuple[str, _Format]] = {
    "valid_pairs": ("the number of {unit}s with a result on both sides", format_number),
    "infrastructure_failures": ("the number of {unit}s with no result", format_number),
    "significance": ("the one-sided p-value", _p_value),
    "tie_breaker_significance": ("the tie-breaker's one-sided p-value", _p_value),
    "protected_pass_rate": ("the pass rate of a protected group", _share),
    "protected_regressions": ("the number of {unit}s broken in a protected group", format_number),
    "protected_net_loss": ("the net number of {unit}s lost on one skill's cases", format_number),
    "min_retention": ("the share of earlier passes that it kept", _share),
    "screen_repairs": ("the net number of trials fixed on the cases it named", format_number),
    "screen_protects": ("the number of protected train cases broken", format_number),
    "futility": ("its chance of passing if it went on", _share),
}
STATUS_WORDS = {"staged": "waiting", "stale": "outdated", "nominated": "ready to prove"}
"""Any other status is called by its own name."""
UNDECIDED = {
    "staged": "It waits for a decision.",
    "stale": "The best version has changed since this was staged.",
    "nominated": "A night readied it for the final test, with no gate before that.",
    "withdrawn": "No reason was given.",
}
_FINAL = {
    "passed": "The improved skill passed the final test.",
    "harm": "The best version failed the final test by doing harm.",
    "inconclusive": "The final test was inconclusive.",
}
_NOT_HELD_OUT = {
    "decided_on_train_cases": "these are the train cases",
    "answers_in_skill": "the skill spells out some of these cases with their answers",
    "test_reused": "these cases were used before",
    "test_cases_were_run": "these cases were run during the search",
    "validation_cases_shown": "the edit came after a look at these cases or their families",
    "test_shares_families": "the edit was chosen on cases of the same families",
    "families_unknown": "the results do not show which cases are related",
}
"""By the code of a decision's warning."""
_RETRY = {
    "screen_repairs": "Revise the edit until it fixes the train cases that it names.",
    "screen_protects": "Revise the edit so that it keeps the train cases that it protects.",
    "futility": "Try a stronger edit. This one was too far from passing to finish.",
}


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A decision in words."""

    plain: str
    """What happened to the cases, and why that decided it."""
    figures: str
    """The scores, the interval, the one-sided bound and the p-value."""
    retry: list[str]
    """What would justify another try."""
    change: Change
    unit: _Counted
    """What repairs and regressions are counted in: `case`, or `trial` if cases were repeated."""

    def sentence(self) -> str:
        return f"{self.plain} {self.figures}"


@dataclass(frozen=True, kw_only=True)
class WordedCheck:
    """A check of the gate in plain words, with its two figures in one unit."""

    subject: str
    """Such as "the gain in the pass rate". It holds no text of a user's."""
    observed: str
    needed: str
    """Such as "above +2.0 points"."""
    group: str
    """Which protected group it is about, in the user's words. Otherwise it is empty."""
    is_at_best: bool
    """The run stopped early, and `observed` is the best that it could still have reached."""

    @property
    def clause(self) -> str:
        verb = "could at best be" if self.is_at_best else "is"
        return f"{self.subject} {verb} {self.observed}, and had to be {self.needed}"


def verdict_of(objective: Objective, decision: Decision, against: str = "its parent") -> Verdict:
    wording = _DecisionWording(objective, decision)
    return Verdict(
        plain=wording.account(),
        figures=wording.figures(against),
        retry=[advice for check in wording.missed if (advice := wording.advice(check))],
        change=wording.change,
        unit=wording.unit,
    )


def plain_in_hindsight(objective: Objective, decision: Decision) -> str:
    """`Verdict.plain`, or only the counts if the decision was made under another objective."""
    metric = objective.primary_metric
    is_known = metric in decision.parent_metrics and metric in decision.candidate_metrics
    if is_known and decision.statistics.metric == metric:
        verdict = verdict_of(objective, decision)
        if sign_of(objective.direction) * verdict.change.difference * decision.gain >= 0:
            return verdict.plain
    outcomes = decision.paired_outcomes
    return f"{_fixed_and_broke(outcomes.repairs, outcomes.regressions, _counted_in(decision))}."


def final_verdict(objective: Objective, test: TestJudged) -> Verdict:
    """The test is spent, so there is no other try to advise on."""
    return replace(verdict_of(objective, test.decision, "the baseline"), retry=[])


def final_opening(test: TestJudged) -> str:
    if missed_limits(test.decision):
        return "The best version failed the final test."
    if test.outcome == "passed" and limit_of_claim(test.decision):
        return "The best version passed the final test."
    return _FINAL[test.outcome]


def final_sentence(objective: Objective, test: TestJudged) -> str:
    return f"{final_opening(test)} {final_verdict(objective, test).sentence()}"


def transfer_sentence(state: State) -> str:
    """Which agents the final test's result holds on. Empty if only one took it."""
    runs, verdict = sealed_transfers(state), state.verdict
    if not (runs and verdict and (evaluation := state.objective.evaluation)):
        return ""
    outcomes = [(name_of_agent(evaluation.agent_or_suite), verdict.outcome)]
    outcomes += [(run.agent, run.outcome) for run in runs]
    wordings = {
        "passed": "The gain holds on {}.",
        "inconclusive": "No gain is shown on {}.",
        "harm": "It does harm on {}.",
    }
    return " ".join(
        wording.format(" and ".join(names))
        for outcome, wording in wordings.items()
        if (names := [name for name, own in outcomes if own == outcome])
    )


def decision_in_words(objective: Objective, decision: Decision) -> InWords:
    return _in_words(objective, decision, verdict_of(objective, decision), "")


def final_test_in_words(objective: Objective, test: TestJudged) -> InWords:
    return _in_words(objective, test.decision, final_verdict(objective, test), final_opening(test))


def _in_words(objective: Objective, decision: Decision, verdict: Verdict, opening: str) -> InWords:
    checks = []
    for check in decision.checks:
        if check.decisive and check.kind not in ("validity", "primary", "uncertainty"):
            words = worded(check, objective, decision, verdict.unit)
            clause = f"{words.clause} ({words.group})" if words.group else words.clause
            text = f"{clause[0].upper()}{clause[1:]}." if " " in words.subject else f"{clause}."
            checks.append(CheckInWords(passed=check.passed, text=text))
    return InWords(
        opening=opening,
        plain=verdict.plain,
        figures=verdict.figures,
        retry=verdict.retry,
        unit=verdict.unit,
        checks=checks,
    )


def comparison_sentence(result: "CompareResult", metric: str) -> str:
    """A comparison leaves out the pairs that have no result."""
    finding, statistics, outcomes = result.verdict, result.statistics, result.paired_outcomes
    change, counts = Change.of(metric, result.parent_metrics, result.candidate_metrics), ""
    if metric == PASS_RATE:
        unit = "trial" if outcomes.total > statistics.cases else "case"
        counts = f"{_fixed_and_broke(outcomes.repairs, outcomes.regressions, unit)}. "
    size = size_of(change.difference, change.metric)
    if finding != "inconclusive":
        claim = f"The candidate is {finding} by {size}, which is more than chance would explain"
    elif not change.difference:
        return f"{counts}The two score the same on these cases: {change.movement}."
    else:
        way = "higher" if change.difference > 0 else "lower"
        untested = statistics.p_value is None
        doubt = "no test was run" if untested else "chance alone could explain that"
        claim = f"The candidate is {way} by {size}, but {doubt}"
    return f"{counts}{claim}. On these cases, {change.movement}."


def ran_in_full(decision: Decision) -> bool:
    """False for a rejection at the screen or for futility, which has no check of the gain."""
    return any(check.kind == "primary" for check in decision.checks)


def limit_of_claim(decision: Decision) -> str:
    """Why a pass speaks only of the cases that ran, as a clause. It is empty if nothing says so."""
    codes = {notice.code for notice in decision.warnings}
    if reason := next((why for code, why in _NOT_HELD_OUT.items() if code in codes), None):
        return reason
    if (units := decision.statistics.units) < FEWEST_UNITS:
        return f"it rests on only {count(units, 'independent case')}"
    return ""


def _counted_in(decision: Decision) -> _Counted:
    """Pairs with no result are no part of the outcomes, but their cases are among the cases."""
    pairs = decision.paired_outcomes.total + decision.charged_pairs
    return "trial" if pairs > decision.statistics.cases or _is_of_repeats(decision) else "case"


def _is_of_repeats(decision: Decision) -> bool:
    """Whether totals have more pairs than there are cases. `statistics.cases` is then trials."""
    return any(notice.code == "repeats_unknown" for notice in decision.warnings)


def _fixed_and_broke(repairs: int, regressions: int, unit: str) -> str:
    """For example, "Fixed 15 cases but broke 9"."""
    if not repairs:
        return f"Fixed no {unit} and broke {f'{regressions:,}' if regressions else 'none'}"
    broke = f"but broke {regressions:,}" if regressions else "and broke none"
    return f"Fixed {count(repairs, unit)} {broke}"


class _DecisionWording:
    def __init__(self, objective: Objective, decision: Decision) -> None:
        self.objective, self.decision = objective, decision
        self.unit = _counted_in(decision)
        self.missed = [check for check in decision.checks if check.decisive and not check.passed]
        self.failed = {check.kind: check for check in self.missed}
        self.is_screen = any(check.name.startswith("screen_") for check in decision.checks)
        self.is_cut_short = not (ran_in_full(decision) or self.is_screen)
        # A run that stopped early was chosen for its low score, so no interval holds for it.
        self.change = Change.of(
            PASS_RATE if self.is_screen else objective.primary_metric,
            decision.parent_metrics,
            decision.candidate_metrics,
            decision.statistics if ran_in_full(decision) else None,
        )
        self.sign = 1 if self.is_screen else sign_of(objective.direction)
        self.gain = self.sign * self.change.difference
        self.is_counted = self.change.metric == PASS_RATE and self.sign > 0
        """Whether the aim is more passes, so that repairs and regressions tell the story."""

    def _worded(self, check: Check) -> WordedCheck:
        return worded(check, self.objective, self.decision, self.unit)

    def account(self) -> str:
        if self.is_screen:
            return self._at_the_screen()
        if self.decision.accepted:
            passed, limit = self._why_it_passed(), limit_of_claim(self.decision)
            if limit and self.change.metric != PACKAGE_BYTES:
                passed += f" It says little of other cases, because {limit}."
            return f"{self._what_happened()}. {passed}"
        early = ", so it was stopped early" if self.is_cut_short else ""
        # A loss that gaps account for is only a way of counting, and not something that it did.
        is_loss = self.gain < 0 and not self.decision.charged_pairs
        what = self._loss() if is_loss else self._what_happened()
        if limits := missed_limits(self.decision):
            clause = self._worded(limits[0]).clause
            return f"{what}. {'But it' if self.gain > 0 else 'It'} missed a limit{early}: {clause}."
        tie = " It did not win on the tie-breaker either." if "tie_breaker" in self.failed else ""
        return f"{what}{early}.{tie}" if is_loss else f"{what}. {self._why_not()}{early}.{tie}"

    def _at_the_screen(self) -> str:
        failed = {check.name: check for check in self.decision.checks if not check.passed}
        if "screen_protects" in failed:
            fault = "It broke a train case that it was to protect"
        elif (failed["screen_repairs"].observed or 0) > 0:
            fault = "It too seldom fixed the train cases that it was written for"
        else:
            fault = "It did no better on the train cases that it was written for"
        return f"{fault}, so it never went on to the validation cases."

    def _what_happened(self) -> str:
        outcomes, evaluation = self.decision.paired_outcomes, self.objective.evaluation
        if not self.is_counted:
            moved = self.change.movement
            what = moved.replace("the ", "The ", 1) if moved.startswith("the ") else f"Its {moved}"
            if self.change.metric == SCORE and (outcomes.repairs or outcomes.regressions):
                counts = _fixed_and_broke(outcomes.repairs, outcomes.regressions, self.unit)
                what = f"{counts}. {what}"
        elif evaluation and isinstance(evaluation.grader, PairwiseGrader):
            what = f"Won {count(outcomes.repairs, self.unit)} and lost {outcomes.regressions:,}"
        else:
            what = _fixed_and_broke(outcomes.repairs, outcomes.regressions, self.unit)
        if not (gaps := self.decision.charged_pairs):
            return what
        if self.is_counted:
            return f"{what}. Another {count(gaps, self.unit)} had no result, and counted against it"
        return f"{what}, with {count(gaps, self.unit)} that had no result counted against it"

    def _loss(self) -> str:
        if self.is_cut_short:
            where = f" on the {count(self.decision.statistics.cases, 'case')} that it ran"
        else:
            where = "" if self._is_a_sure_loss() else " on these cases, though that may be chance"
        if self.is_counted:
            return f"Made it {size_of(self.gain, PASS_RATE)} worse{where}"
        return f"Made it worse{where}: {self.change.movement}"

    def _is_a_sure_loss(self) -> bool:
        test = self.failed.get("uncertainty")
        alpha = test.limit if test else self.objective.statistics.alpha
        return is_a_loss(self.decision.statistics, self.sign, alpha)

    def _why_it_passed(self) -> str:
        decision, tie = self.decision, self.objective.tie_breaker
        if decision.route == "tie_breaker" and tie:
            moved = Change.of(tie.metric, decision.parent_metrics, decision.candidate_metrics)
            margin = size_of(tie.margin, self.objective.primary_metric)
            return (
                f"It won on the tie-breaker: {moved.movement}, and any loss is probably under the "
                f"margin of {margin}."
            )
        if self.change.metric == PACKAGE_BYTES:
            return "That is enough to count."
        if decision.statistics.p_value is None:
            return "No test was run, so the gain may be chance."
        if decision.statistics.method == "within_case_permutation":
            return "On these very cases, that is more than chance would explain."
        return "That is more than chance would explain."

    def _why_not(self) -> str:
        statistics = self.decision.statistics
        if self.gain < 0 and self._is_a_sure_loss():
            return "That is worse"
        if self.gain <= 0:
            return "That shows no gain"
        is_small = self.is_cut_short and self.gain <= self.objective.min_delta
        if "primary" in self.failed or is_small:
            return "That is too small a gain to count"
        if statistics.p_value is None:
            return "That left it little chance of gaining enough"
        is_mixed = self.decision.paired_outcomes.regressions or self.decision.charged_pairs
        doubt = "too close" if is_mixed or not self.is_counted else "too few"
        if self.is_counted and (statistics.units < statistics.cases or self.unit == "trial"):
            are_related = statistics.units < statistics.cases and not _is_of_repeats(self.decision)
            related = "Related cases" if are_related else "A case's trials"
            return f"{related} count as one, and that makes it {doubt} to tell from chance"
        return f"That is {doubt} to tell from chance"

    def figures(self, against: str) -> str:
        statistics, change = self.decision.statistics, self.change
        lower = "; lower is better" if self.sign < 0 else ""
        noun = "trial" if _is_of_repeats(self.decision) else "case"
        cases = count(statistics.cases, "train case" if self.is_screen else noun)
        if self.is_screen or self.is_cut_short:
            return f"Against {against}, on only the {cases} that it ran, {change.movement}{lower}."
        gaps = ", with missing results counted against it" if self.decision.charged_pairs else ""
        figures = f"Against {against}, on {cases}{gaps}, {change}{lower}. {change.bound}".strip()
        if check := self.failed.get("primary"):
            return f"{figures} It had to gain{_more_than(check, change.metric) or ' something'}."
        if check := self.failed.get("uncertainty"):
            return f"{figures} T{self._worded(check).clause[1:]}."
        return figures

    def advice(self, check: Check) -> str:
        needed, statistics = self.decision.cases_needed, self.decision.statistics
        if check.kind == "uncertainty" and needed:
            noun = "trial" if _is_of_repeats(self.decision) else "case"
            kind = "cases" if noun == "trial" else "families"
            spread = (
                f", in proportionally more {kind}" if statistics.units < statistics.cases else ""
            )
            return (
                f"Get more cases. If the gain is real, about {count(needed, noun)} would show it 4 "
                f"times in 5{spread}; this had {statistics.cases:,}. New cases need a successor "
                "experiment."
            )
        if check.kind == "primary":
            gain = _more_than(check, self.change.metric)
            return f"Try a stronger edit, which gains{gain}." if gain else "Try a stronger edit."
        if check in missed_limits(self.decision):
            words = self._worded(check)
            return f"Revise the edit so that {words.subject} is {words.needed}."
        return _RETRY.get(check.name, "")


def _more_than(check: Check, metric: str) -> str:
    return f" more than {size_of(check.limit, metric)}" if check.limit else ""


def worded(
    check: Check, objective: Objective, decision: Decision, unit: str = "trial"
) -> WordedCheck:
    """`decision` is the one that has this check, and `unit` is its `Verdict.unit`."""
    name, _, about = check.name.partition(":")
    subject, written = _SUBJECTS.get(name) or _about_a_metric(
        name, about or objective.primary_metric
    )
    observed, limit = check.observed, check.limit
    shown = "unknown" if observed is None else written(observed)
    if observed is not None and observed != limit and shown == written(limit):
        shown = f"just {'over' if observed > limit else 'under'} {shown}"
    return WordedCheck(
        subject=subject.format(unit=unit),
        observed=shown,
        needed=f"{OPERATOR_WORDS[check.op]} {written(limit)}",
        group=about if check.kind == "protected" else "",
        is_at_best=check.kind == "constraint" and not ran_in_full(decision),
    )


def _about_a_metric(check: str, metric: str) -> tuple[str, _Format]:
    def gain(value: float) -> str:
        return signed(value, metric) + (" points" if metric in RATES else "")

    if check in ("min_delta", "tie_breaker"):
        return f"the gain in {name_of(metric)}", gain
    if check == "non_inferiority":
        return f"the lowest plausible gain in {name_of(metric)}", gain
    return name_of(metric), partial(level, metric=metric)
