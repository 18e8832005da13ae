"""The one place that turns a decision into sentences, for the terminal, Markdown and HTML.

What happened to the user's cases comes first, in one unit: "Fixed 15 cases but broke 9. That is
too close to tell from chance." The figures come second. No sentence holds a user's text, so each
can go into Markdown as it is. A stored decision's own `reasons` and `retry` are for programs.
"""

from dataclasses import dataclass

from skillratchet.contracts.decision import Check, Decision, Statistics
from skillratchet.contracts.errors import count
from skillratchet.contracts.evaluation import PairwiseGrader
from skillratchet.contracts.events import TestJudged
from skillratchet.contracts.objective import PASS_RATE, Objective
from skillratchet.rules.check_words import worded
from skillratchet.rules.thresholds import sign_of
from skillratchet.rules.verdicts import (
    Change,
    Finding,
    amount,
    is_a_loss,
    missed_limits,
    size_of,
)

_FINAL = {
    "passed": "The improved skill passed the final test.",
    "harm": "The best version failed the final test by doing harm.",
    "inconclusive": "The final test was inconclusive.",
}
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
    """The scores, the interval and the p-value."""
    retry: list[str]
    """What would justify another try."""
    change: Change
    unit: str
    """What repairs and regressions are counted in: `case`, or `trial` if cases were repeated."""

    def sentence(self) -> str:
        return f"{self.plain} {self.figures}"


def verdict_of(objective: Objective, decision: Decision, against: str = "its parent") -> Verdict:
    failed = [check for check in decision.checks if check.decisive and not check.passed]
    screened = any(check.name.startswith("screen_") for check in decision.checks)
    metric = PASS_RATE if screened else objective.primary_metric
    sign = 1 if screened else sign_of(objective.direction)
    change = Change.of(
        metric, decision.parent_metrics, decision.candidate_metrics, decision.statistics
    )
    told = _Telling(objective, decision, change, sign, {c.kind: c for c in failed}, screened)
    return Verdict(
        plain=" ".join(filter(None, [told.account(), told.gaps()])),
        figures=told.figures(against),
        retry=[advice for check in failed if (advice := told.advice(check))],
        change=change,
        unit=told.unit,
    )


def final_verdict(objective: Objective, test: TestJudged) -> Verdict:
    return verdict_of(objective, test.decision, "the baseline")


def final_opening(test: TestJudged) -> str:
    if missed_limits(test.decision):
        return "The best version failed the final test."
    return _FINAL[test.outcome]


def final_sentence(objective: Objective, test: TestJudged) -> str:
    return f"{final_opening(test)} {final_verdict(objective, test).sentence()}"


def counted_in(decision: Decision) -> str:
    return "trial" if decision.paired_outcomes.total > decision.statistics.cases else "case"


def fixed_and_broke(repairs: int, regressions: int, unit: str) -> str:
    """For example, "Fixed 15 cases but broke 9"."""
    if not repairs:
        return f"Fixed no {unit} and broke {f'{regressions:,}' if regressions else 'none'}"
    broke = f"but broke {regressions:,}" if regressions else "and broke none"
    return f"Fixed {count(repairs, unit)} {broke}"


@dataclass(frozen=True)
class _Telling:
    objective: Objective
    decision: Decision
    change: Change
    sign: int
    failed: dict[str, Check]
    """By kind."""
    is_screen: bool

    @property
    def unit(self) -> str:
        return counted_in(self.decision)

    @property
    def gain(self) -> float:
        return self.sign * self.change.difference

    @property
    def is_cut_short(self) -> bool:
        """A whole validation always has the check of its gain."""
        return not self.is_screen and all(c.kind != "primary" for c in self.decision.checks)

    def account(self) -> str:
        if self.is_screen:
            return self._at_the_screen()
        if self.decision.accepted:
            return f"{self._what_happened()}. {self._why_it_passed()}"
        early = ", so it was stopped early" * self.is_cut_short
        if limits := missed_limits(self.decision):
            check = worded(limits[0], self.objective)
            opening = "But it" if self.gain > 0 else "It"
            what = self._loss() if self.gain < 0 else self._what_happened()
            return f"{what}. {opening} missed a limit{early}: {check.clause}."
        if self.gain < 0:
            return f"{self._loss()}{early or self._doubt_of_the_loss()}."
        return f"{self._what_happened()}. {self._why_not()}{early}."

    def _at_the_screen(self) -> str:
        fault = "It did not fix the train cases that it was written for"
        if any(c.name == "screen_protects" and not c.passed for c in self.decision.checks):
            fault = "It broke a train case that it was to protect"
        return f"{fault}, so it never went on to the validation cases."

    def _what_happened(self) -> str:
        outcomes, evaluation = self.decision.paired_outcomes, self.objective.evaluation
        if self.change.metric != PASS_RATE:
            moved = self.change.movement
            return moved.replace("the ", "The ", 1) if moved.startswith("the ") else f"Its {moved}"
        if evaluation and isinstance(evaluation.grader, PairwiseGrader):
            return f"Won {count(outcomes.repairs, self.unit)} and lost {outcomes.regressions:,}"
        return fixed_and_broke(outcomes.repairs, outcomes.regressions, self.unit)

    def _loss(self) -> str:
        ran = count(self.decision.statistics.cases, "case")
        where = f" on the {ran} that it ran" * self.is_cut_short
        if self.change.metric != PASS_RATE:
            return f"Made it worse{where}: {self.change.movement}"
        return f"Made it {size_of(self.gain, PASS_RATE)} worse{where}"

    def _doubt_of_the_loss(self) -> str:
        test = self.failed.get("uncertainty")
        alpha = test.limit if test else self.objective.statistics.alpha
        is_sure = is_a_loss(self.decision.statistics, self.sign, alpha)
        return "" if is_sure else " on these cases, though that may be chance"

    def _why_it_passed(self) -> str:
        decision, tie = self.decision, self.objective.tie_breaker
        if decision.route == "tie_breaker" and tie:
            moved = Change.of(tie.metric, decision.parent_metrics, decision.candidate_metrics)
            margin = size_of(tie.margin, self.objective.primary_metric)
            return (
                f"It won on the tie-breaker: {moved.movement}, and any loss is under the margin "
                f"of {margin}."
            )
        if decision.statistics.p_value is None:
            return "No test was run, so the gain may be chance."
        return "That is more than chance would explain."

    def _why_not(self) -> str:
        statistics = self.decision.statistics
        if not self.gain:
            return "That is no gain"
        if "primary" in self.failed or self.gain <= self.objective.min_delta:
            return "That is too small a gain to count"
        if self.change.metric != PASS_RATE or self.decision.paired_outcomes.regressions:
            return "That is too close to tell from chance"
        if statistics.units < statistics.cases or self.unit == "trial":
            related = "Related cases" if statistics.units < statistics.cases else "A case's trials"
            return f"{related} count as one, and that leaves too few to tell from chance"
        return "That is too few to tell from chance"

    def gaps(self) -> str:
        if not (gaps := self.decision.charged_pairs):
            return ""
        return f"Another {count(gaps, self.unit)} had no result, which counts against it."

    def figures(self, against: str) -> str:
        """An early stop was chosen for its low score, so no interval or p-value holds for it."""
        statistics, change = self.decision.statistics, self.change
        lower = "; lower is better" * (self.sign < 0)
        cases = count(statistics.cases, "train case" if self.is_screen else "case")
        if self.is_screen or self.is_cut_short:
            return f"Against {against}, on only the {cases} that it ran, {change.movement}{lower}."
        figures = f"Against {against}, on {cases}, {change}{lower}."
        if check := self.failed.get("primary"):
            return f"{figures} It had to gain more than {size_of(check.limit, change.metric)}."
        if check := self.failed.get("uncertainty"):
            p_value = f"{check.observed:.3g}"
            return f"{figures} The p-value is {p_value}, and had to be at most {check.limit:g}."
        return figures

    def advice(self, check: Check) -> str:
        needed, statistics = self.decision.cases_needed, self.decision.statistics
        if check.kind == "uncertainty" and needed:
            spread = ", in proportionally more families" * (statistics.units < statistics.cases)
            return (
                f"Get more cases. If the gain is real, about {needed:,} would show it 4 times in "
                f"5{spread}; this had {statistics.cases:,}. New cases need a successor experiment."
            )
        if check.kind == "primary":
            gain = size_of(check.limit, self.change.metric)
            return f"Try a stronger edit, which gains more than {gain}."
        if check in missed_limits(self.decision):
            words = worded(check, self.objective)
            return f"Revise the edit so that {words.subject} is {words.needed}."
        return _RETRY.get(check.name, "")


def comparison_sentence(finding: Finding, change: Change, statistics: Statistics) -> str:
    size = amount(abs(change.difference), change.metric).removeprefix("+")
    if finding != "inconclusive":
        claim = f"The candidate is {finding} by {size}, which is more than chance would explain"
    elif not change.difference:
        return f"The two score the same on these cases: {change.movement}."
    else:
        way = "higher" if change.difference > 0 else "lower"
        untested = statistics.p_value is None
        doubt = "no test was run" if untested else "chance alone could explain that"
        claim = f"The candidate is {way} by {size}, but {doubt}"
    return f"{claim}. On these cases, {change.movement}."
