"""Cases that ask which skill was selected. That is computed, whatever the grader."""

from skillratchet.contracts.cases import Case


def is_routing(case: Case) -> bool:
    return bool(case.expected_skill or case.forbidden_skills)


def is_collision(case: Case, selected: str | None) -> bool:
    """Whether a forbidden skill was selected, or another than the expected one."""
    if selected is None:
        return False
    return selected in case.forbidden_skills or case.expected_skill not in (None, selected)


def is_routed_well(case: Case, selected: str | None) -> bool:
    return not is_collision(case, selected) and case.expected_skill in (None, selected)
