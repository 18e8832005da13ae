"""What a whole check will run and may spend, and what to say of that before it starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.checking.comparisons import Unchecked
from skillratchet.checking.design import CheckDesign, design_for, designs_within
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.prepare import FAULT_CODES
from skillratchet.contracts.calls import Options
from skillratchet.contracts.checks import Fault
from skillratchet.report.sentences.check_verdicts import faults_sentence


def faults_of(found: Sequence[PlannedCheck | Unchecked]) -> Iterator[Fault]:
    """Those that are known before any call."""
    for each in found:
        path = well_formed(str(each.folder))
        if any(notice.code in FAULT_CODES for notice in each.breakage):
            yield Fault(path=path, reason="broken_package")
        if isinstance(each, Unchecked) and each.reason == "faulty":
            yield Fault(path=path, reason="not_checked")


@contextmanager
def recalling(faults: Sequence[Fault]) -> Iterator[None]:
    """A check that breaks off still reports the faults that were found before it began."""
    try:
        yield
    except Refusal as refusal:
        if not faults:
            raise
        paths = join_truncated(dict.fromkeys(fault.path for fault in faults))
        message = f"{refusal.message} {faults_sentence(faults)} See {paths}."
        details = refusal.details | {"faults": [fault.model_dump() for fault in faults]}
        raise Refusal(refusal.code, message, **details) from None


def unchecked_notices(
    planned: Sequence[PlannedCheck], unchecked: Sequence[Unchecked], *, has_cases: bool
) -> list[Notice]:
    """A skill that cannot be run stops no other. With nothing else to run, it is a refusal."""
    if has_cases and len(planned) > 1:
        names = join_truncated(each.folder for each in planned)
        raise Refusal("usage_error", f"--cases is for one skill, and there are more: {names}.")
    faults = [(each, each.refusal) for each in unchecked if each.refusal]
    if faults and not planned:
        raise min(faults, key=lambda fault: fault[0].reason != "faulty")[1]
    return [
        Notice(code="no_cases", message=refusal.message)
        if each.reason == "no_cases"
        else Notice(code="skill_not_checked", message=f"{each.path} was not checked. {refusal}")
        for each, refusal in faults
    ]


def designs_for(
    planned: Sequence[PlannedCheck],
    trials: int | None,
    max_calls: int | None,
    margin: float | None,
    decoy_calls: int,
) -> list[CheckDesign]:
    suites = [(len(each.cases), each.calls_per_pair) for each in planned]
    room = None if max_calls is None else max(0, max_calls - decoy_calls)
    if designs := designs_within(suites, trials, room, margin):
        return designs
    least = decoy_calls + sum(cases * calls for cases, calls in suites)
    raise Refusal(
        "budget_exhausted",
        f"One trial of each case, on both sides, takes {least:,} calls. Raise --max-calls, or "
        "name fewer cases with --cases.",
        rule="max_calls",
    )


def cap_notices(
    check: PlannedCheck, design: CheckDesign, trials: int | None, options: Options
) -> Iterator[Notice]:
    if design.trials < (wanted := design_for(design.cases, trials, design.margin).trials):
        message = (
            f"--max-calls leaves room for {count(design.trials, 'trial')} of each case of "
            f"{check.name}, not {wanted}, so a change must be larger to show."
        )
        yield Notice(code="fewer_trials", message=message)
    if options.max_cost is not None and not all(a.reports_cost() for a in check.suite.agents):
        message = "Some calls report no cost, so --max-cost cannot limit them. Cap calls too."
        yield Notice(code="cost_unknown", message=message)
        if options.listener:
            options.listener.log(message)
