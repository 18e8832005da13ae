"""The result of `cases add`, in words."""

from pathlib import Path

from skillratchet.base.phrases import count
from skillratchet.base.shell_quoting import command, given
from skillratchet.cases.from_history.adding import Added
from skillratchet.contracts.suites import AddedCase, AddResult


def add_result(added: Added, skill: Path, agent: str, judge: str | None) -> AddResult:
    failures, path, read = added.failures, added.store.path, count(added.read, "conversation")
    cases = [
        AddedCase(
            id=case.id,
            source=source,
            input=case.input,
            criteria=list(case.rubric),
            files=list(dict(case.contents)),
            fails_today=bool(failures[case.id]) if case.id in failures else None,
            reason=failures.get(case.id) or None,
        )
        for case, source in added.cases
    ]
    if cases:
        summary = f"Read {read}, and added {count(len(cases), 'model-labelled case')} to {path}."
        if failures:
            failed = sum(map(bool, failures.values()))
            summary += f" In one trial of each, the skill fails {failed:,} of {len(failures):,}."
        flags = given({"--judge": judge, "--cases": None if added.store.is_its_own else path})
        check = command("check", skill, "--agent", agent, "--base", "HEAD", *flags)
        step = f"Read the new cases before you commit them. Then mend the skill, and run `{check}`."
    else:
        summary = f"Read {read}, and found no new case in which the skill was corrected or missed."
        step = "To take one anyway, give its file as --from, and say what went wrong with --note."
        if added.read == 1 and added.skipped:
            step = "Read why under `skipped`. If the writer missed what went wrong, give --note."
    return AddResult(
        event="cases_added",
        warnings=added.notices,
        output=str(path) if cases else None,
        summary=summary,
        written=len(cases),
        cases=cases,
        skipped=added.skipped,
        conversations=added.read,
        calls=added.budget.calls,
        cost=added.budget.cost,
        next_step=step,
    )
