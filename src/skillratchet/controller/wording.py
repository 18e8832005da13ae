"""A decision's sentences, in the form that results carry."""

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import TestJudged
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import CheckInWords, InWords
from skillratchet.rules.check_words import worded
from skillratchet.rules.sentences import Verdict, final_opening, final_verdict, verdict_of


def decision_in_words(objective: Objective, decision: Decision) -> InWords:
    return _in_words(objective, decision, verdict_of(objective, decision), "")


def final_test_in_words(objective: Objective, test: TestJudged) -> InWords:
    return _in_words(objective, test.decision, final_verdict(objective, test), final_opening(test))


def _in_words(objective: Objective, decision: Decision, verdict: Verdict, opening: str) -> InWords:
    checks = []
    for check in decision.checks:
        if check.decisive and check.kind not in ("validity", "primary", "uncertainty"):
            words = worded(check, objective, verdict.unit)
            clause = words.clause + f" ({words.group})" * bool(words.group)
            text = f"{clause[0].upper()}{clause[1:]}." if " " in words.subject else f"{clause}."
            checks.append(CheckInWords(passed=check.passed, text=text))
    return InWords(
        opening=opening,
        plain=verdict.plain,
        figures=verdict.figures,
        retry=verdict.retry,
        unit="trial" if verdict.unit == "trial" else "case",
        checks=checks,
    )
