"""The screen: does an edit show any sign of doing what its proposal says, on train cases?"""

from fractions import Fraction

from skillratchet.contracts.decision import Check
from skillratchet.contracts.events import Staged
from skillratchet.contracts.objective import Objective
from skillratchet.rules.checks import check, could_break_tie
from skillratchet.rules.metrics import PACKAGE_BYTES
from skillratchet.rules.pairing import PairedCase, count_outcomes
from skillratchet.rules.versions import Rules


def is_screened(objective: Objective, staged: Staged) -> bool:
    """A candidate that aims at the tie-breaker repairs nothing, so it skips the screen."""
    rule = objective.tie_breaker
    aims_at_tie = (
        rule is not None
        and could_break_tie(rule, staged.sizes)
        and (rule.metric == PACKAGE_BYTES or not staged.repairs)
    )
    return bool(staged.repairs or staged.protects) and not aims_at_tie


def _net(cases: list[PairedCase]) -> int:
    outcomes = count_outcomes(cases)
    return outcomes.repairs - outcomes.regressions


def _repairs(rules: Rules, staged: Staged, cases: list[PairedCase]) -> Check | None:
    """It takes one net repair for each round so far, or fewer where there are few cases."""
    if not (targets := [case for case in cases if case.id in staged.repairs]):
        return None
    rounds, pairs = max(case.paired for case in targets), sum(case.paired for case in targets)
    needed = min(rounds, pairs // rules.screen_pairs_per_repair)
    if rounds >= rules.screen_rounds:
        needed = max(needed, 1)
    what = "The net gain in passes on the train cases that it should repair"
    observed = Fraction(_net(targets))
    return (
        check("screen_repairs", "early", what, observed, ">=", Fraction(needed)) if needed else None
    )


def _broken(staged: Staged, cases: list[PairedCase]) -> int:
    return sum(_net([case]) == -case.paired for case in cases if case.id not in staged.repairs)


def screen_checks(rules: Rules, staged: Staged, cases: list[PairedCase]) -> list[Check]:
    """Protected cases are judged only after every round."""
    what = "The count of protected train cases that broke in every round"
    protects = check(
        "screen_protects", "early", what, Fraction(_broken(staged, cases)), "<=", Fraction(0)
    )
    # A gap in one case must not excuse the others.
    ran_out = [case.paired >= rules.screen_rounds for case in cases]
    is_whole = any(ran_out) if rules.unknown_is_not_zero else all(ran_out)
    found = [protects if is_whole else None, _repairs(rules, staged, cases)]
    return [result for result in found if result]


def is_settled(rules: Rules, staged: Staged, cases: list[PairedCase], rounds: int) -> bool:
    """A failed check or a clear pass ends the screen early."""
    targets = [case for case in cases if case.id in staged.repairs]
    clear = not targets or _net(targets) >= min(
        rules.screen_rounds, max(rules.screen_clear_repairs, len(targets))
    )
    failed = not all(check.passed for check in screen_checks(rules, staged, cases))
    return rounds >= rules.screen_rounds or failed or (clear and not _broken(staged, cases))
