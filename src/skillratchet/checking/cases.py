"""Which of a skill's cases a check runs, so that it is fair to both sides and spends no test."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skillratchet.contracts.cases import Case, CaseEntry
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.checks import wants_a_judge
from skillratchet.rules.matching import CaseIndex


def unsealed(
    cases: Sequence[Case], sealed: Sequence[CaseEntry], source: Path
) -> tuple[list[Case], list[Notice]]:
    """Without those that are marked `split: test`, or that an experiment has sealed."""
    index = CaseIndex(sealed, sealed=True)
    kept = [case for case in cases if case.split != "test" and not index.find(case.entry())]
    if not kept:
        raise Refusal(
            "invalid_cases",
            f"Every case in {source} is kept for a final test. Name others with --cases.",
        )
    if len(kept) == len(cases):
        return kept, []
    message = f"Left out {count(len(cases) - len(kept), 'case')} that a final test needs unseen."
    return kept, [Notice(code="test_cases_left_out", message=message)]


def fair_without_the_skill(cases: Sequence[Case], skill: str) -> tuple[list[Case], list[Notice]]:
    """A side with no skill cannot load it, so neither side is asked to."""
    eased = [_eased(case, skill) for case in cases]
    lost = [
        case.id for case, now in zip(cases, eased, strict=True) if now != case and _is_empty(now)
    ]
    if not lost:
        return eased, []
    message = (
        f"Left out {count(len(lost), 'case')} ({join_truncated(lost)}): loading the skill is all "
        "that is asked there, and a side with no skill could never do that."
    )
    kept = [case for case in eased if case.id not in lost]
    return kept, [Notice(code="trigger_cases_left_out", message=message)]


def _eased(case: Case, skill: str) -> Case:
    def demands_it(check: dict[str, object]) -> bool:
        is_about_it = check.get("kind") == "skill_used" and check.get("name") == skill
        return is_about_it and not check.get("negate")

    return replace(
        case,
        should_trigger=None if case.should_trigger else case.should_trigger,
        expected_skill=None if case.expected_skill == skill else case.expected_skill,
        checks=tuple(check for check in case.checks if not demands_it(check)),
    )


def _is_empty(case: Case) -> bool:
    return not (case.checks or case.expected.strip() or wants_a_judge(case))
