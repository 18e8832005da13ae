"""The texts of train and validation cases: as the workspace kept them, or from the frozen file."""

from collections.abc import Collection
from pathlib import Path

from skillratchet.contracts.calls import KeptCase
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.keeping import kept_case
from skillratchet.rules.matching import CaseIndex
from skillratchet.workspace.handle import Workspace

_ABOUT_CASES = ("invalid_cases", "test_validation_leakage")


def texts_of(
    workspace: Workspace, ids: Collection[str], objective_file: Path | None
) -> tuple[dict[str, KeptCase], list[Notice]]:
    """The texts of those that can be had, and a warning that says why any cannot."""
    kept = {name: case for name, case in workspace.kept_cases().items() if case.split != "test"}
    if all(name in kept for name in ids):
        return kept, []
    if workspace.objective.evaluation is None:
        why = "With imported results, a workspace keeps only hashes of them. See the case file."
        return kept, [_not_kept(why)]
    from skillratchet.evaluation.freezing import verified_suite

    try:
        suite = verified_suite(workspace, objective_file)
    except (Refusal, OSError) as error:
        # A refusal of the cases is not passed on, since it may name a sealed one.
        if objective_file and getattr(error, "code", None) not in _ABOUT_CASES:
            raise
        why = (
            "The workspace lacks them, as it does during a first run or if release 0.1.0 wrote "
            "it, and the case file is gone or has changed. If it has moved, give --objective."
        )
        return kept, [_not_kept(why)]
    sealed = CaseIndex(workspace.registry.test.cases, sealed=True)
    wanted = (suite.cases[name] for name in ids if name in suite.cases and name not in kept)
    readable = (case for case in wanted if case.split != "test" and not sealed.find(case.entry()))
    kept |= {case.id: kept_case(case) for case in readable}
    is_lacking = any(name not in kept for name in ids)
    return kept, [_not_kept("The case file lacks some of the imported cases.")] * is_lacking


def _not_kept(why: str) -> Notice:
    message = f"Some inputs and expected answers are not shown. {why}"
    return Notice(code="case_text_unavailable", message=message)
