"""The final test must be labelled as validation was, or a check would pass for want of labels."""

from collections.abc import Sequence

from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.errors import Refusal, count
from skillratchet.controller.validation import validation_cases
from skillratchet.rules.pairing import PairedCase
from skillratchet.workspace.handle import Workspace

Cases = Sequence[CaseEntry] | Sequence[PairedCase]


def _share_in_families(cases: Cases) -> float:
    return sum(bool(case.family) for case in cases) / len(cases) if cases else 0


def _validation_share(workspace: Workspace) -> float:
    """The share of validation cases that have a family, or 0 if no family joined two cases."""
    if workspace.objective.statistics.unit == "case":
        return 0
    entries = validation_cases(workspace)
    if len(named := [entry.family for entry in entries if entry.family]) > len(set(named)):
        return _share_in_families(entries)
    tested = (c.decision.statistics for c in workspace.state.candidates.values() if c.decision)
    return float(not named and any(s.unit == "family" and s.units < s.cases for s in tested))


def require_labels(workspace: Workspace, cases: Cases, *, independent: bool) -> None:
    """`cases` are empty for totals. A refusal here reads no result and spends nothing."""
    if not workspace.rules.test_keeps_families:
        return
    expected, harness = _validation_share(workspace), workspace.state.start.harness
    if harness and harness.drawn_test and not independent:
        # One pool of cases gave both splits, so a test that drew few of its families lacks nothing.
        expected = min(expected, _share_in_families(workspace.registry.test.cases))
    lacks_families = _share_in_families(cases) < expected / 2
    if lacks_families and not independent:
        lack = "test's cases lack them" if cases else "test's totals cannot show them"
        raise Refusal(
            "families_missing",
            f"Validation cases came in families, but the {lack}, so related cases would count as "
            "separate evidence. Give per-case results with a `family` column. If the test cases "
            "really are unrelated, say so with `finalize --unit case`, which is recorded. This "
            "did not spend the test.",
        )
    # Sealed cases were labelled in the same file as validation's, so a blank there is meant.
    is_due = _validation_share(workspace) == 1 and not workspace.registry.test.cases
    if is_due and not lacks_families and (blank := sum(not case.family for case in cases)):
        raise Refusal(
            "families_missing",
            f"Every validation case had a family, but it is blank for {count(blank, 'test case')}. "
            "Fill it in. A case that is related to no other may have its own id there. This did "
            "not spend the test.",
        )
    if independent and not lacks_families:
        raise Refusal(
            "objective_drift",
            "The unit was frozen as `family` at `init`, and the test's cases have families. Leave "
            "out --unit.",
        )
    tagged = [group.label for group in workspace.objective.protected.groups if group.tag]
    if tagged and cases and not workspace.registry.test.cases and not any(c.tags for c in cases):
        raise Refusal(
            "missing_metric",
            f"The objective protects {tagged[0]}, but no test result has any tag. Add a `tags` "
            "column. This did not spend the test.",
        )


def declares_independence(workspace: Workspace, unit: str | None) -> bool:
    return unit == "case" and _validation_share(workspace) > 0
