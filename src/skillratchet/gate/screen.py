"""The screen: does an edit show any sign of doing what its proposal says, on train cases?"""

from fractions import Fraction

from skillratchet.contracts.decision import Check
from skillratchet.contracts.events import Staged
from skillratchet.contracts.objective import Objective
from skillratchet.gate.checks import check, could_break_tie
from skillratchet.gate.metrics import PACKAGE_BYTES
from skillratchet.gate.pairing import PairedCase, count_outcomes

ROUNDS = 3
_CLEAR = 2


def is_screened(objective: Objective, staged: Staged) -> bool:
    """A candidate that aims at the tie-breaker repairs nothing, so it skips the screen."""
    rule = objective.tie_breaker
    aims_at_tie = (
        rule is not None
        and could_break_tie(rule, (staged.parent.bytes, staged.candidate.bytes))
        and (rule.metric == PACKAGE_BYTES or not staged.repairs)
    )
    return bool(staged.repairs or staged.protects) and not aims_at_tie


def _net(cases: list[PairedCase]) -> int:
    outcomes = count_outcomes(cases)
    return outcomes.repairs - outcomes.regressions


def screen_checks(staged: Staged, cases: list[PairedCase]) -> list[Check]:
    targets = [case for case in cases if case.id in staged.repairs]
    broken = sum(_net([case]) == -case.paired for case in cases if case.id not in staged.repairs)
    what = "The count of protected train cases that broke in every round"
    checks = [check("screen_protects", "early", what, Fraction(broken), "<=", Fraction(0))]
    if targets:
        what = "The net gain in passes on the train cases that it should repair"
        checks.append(
            check("screen_repairs", "early", what, Fraction(_net(targets)), ">", Fraction(0))
        )
    return checks


def is_settled(staged: Staged, cases: list[PairedCase], rounds: int) -> bool:
    """Only a clear pass ends the screen early."""
    clear = not staged.repairs or _net([c for c in cases if c.id in staged.repairs]) >= _CLEAR
    return rounds >= ROUNDS or (clear and all(c.passed for c in screen_checks(staged, cases)))
