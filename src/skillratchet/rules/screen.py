"""The screen: does an edit show any sign of doing what its proposal says, on train cases?"""

from fractions import Fraction

from skillratchet.contracts.decision import Check
from skillratchet.contracts.events import Staged
from skillratchet.contracts.objective import Objective
from skillratchet.rules.checks import check, could_break_tie
from skillratchet.rules.metrics import PACKAGE_BYTES
from skillratchet.rules.pairing import PairedCase, count_outcomes

ROUNDS = 3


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


def _repairs(staged: Staged, cases: list[PairedCase]) -> Check | None:
    """It takes one net repair for each round so far, but no more than one for each three pairs."""
    if not (targets := [case for case in cases if case.id in staged.repairs]):
        return None
    rounds, pairs = max(case.paired for case in targets), sum(case.paired for case in targets)
    needed = max(rounds >= ROUNDS, min(rounds, pairs // ROUNDS))
    what = "The net gain in passes on the train cases that it should repair"
    observed = Fraction(_net(targets))
    return (
        check("screen_repairs", "early", what, observed, ">=", Fraction(needed)) if needed else None
    )


def _broken(staged: Staged, cases: list[PairedCase]) -> int:
    return sum(_net([case]) == -case.paired for case in cases if case.id not in staged.repairs)


def screen_checks(staged: Staged, cases: list[PairedCase]) -> list[Check]:
    """Protected cases are judged only after every round."""
    what = "The count of protected train cases that broke in every round"
    protects = check(
        "screen_protects", "early", what, Fraction(_broken(staged, cases)), "<=", Fraction(0)
    )
    is_whole = all(case.paired >= ROUNDS for case in cases)
    return [*[protects] * is_whole, *filter(None, [_repairs(staged, cases)])]


def is_settled(staged: Staged, cases: list[PairedCase], rounds: int) -> bool:
    """A failed check or a clear pass ends the screen early."""
    targets = [case for case in cases if case.id in staged.repairs]
    clear = not targets or _net(targets) >= min(ROUNDS, max(2, len(targets)))
    failed = not all(check.passed for check in screen_checks(staged, cases))
    return rounds >= ROUNDS or failed or (clear and not _broken(staged, cases))
