"""Reading everything that `init` is given."""

from pathlib import Path

from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.objective import Objective, Unit
from skillratchet.contracts.runs import Selection
from skillratchet.controller.evidence.reading import report_at
from skillratchet.controller.evidence.storing import ReportFile
from skillratchet.evaluation.suite import EvalSuite, load_suite, recorded_objective_file
from skillratchet.importers.collect import Imported
from skillratchet.importers.documents import KnownCases, read_known_cases, read_objective
from skillratchet.importers.results import read_results
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace

_NONE = KnownCases([], [])


def skill_of(root: Path | None, old: Workspace | None) -> tuple[Package, str]:
    """The baseline and its folder's name. A successor starts from the old best by default."""
    if root is not None:
        return read_skill(root), well_formed(root.resolve().name)
    if old is None:
        raise Refusal("usage_error", "Give the skill's folder with --skill-root.")
    return old.package(old.state.best), old.state.start.folder


def objective_of(path: Path | None, old: Workspace | None) -> Objective:
    if path is not None:
        return read_objective(path)
    if old is None:
        raise Refusal("usage_error", "Give an objective with --objective; `plan` can write one.")
    # The test set is inherited, if it is unspent, from the workspace and not from a file.
    test = old.objective.final_test.model_copy(update={"cases": None, "corpus_fingerprint": None})
    return old.objective.model_copy(update={"final_test": test})


def with_unit(objective: Objective, unit: Unit | None) -> Objective:
    rule = objective.statistics.model_copy(update={"unit": unit or objective.statistics.unit})
    return objective.model_copy(update={"statistics": rule})


def suite_of(objective: Objective, path: Path | None, old: Workspace | None) -> EvalSuite | None:
    if objective.evaluation is None:
        return None
    if path is None and old and (path := recorded_objective_file(old)) and path.exists():
        objective = objective.model_copy(update={"final_test": read_objective(path).final_test})
    return load_suite(objective, path or Path("objective"))


def cases_of(
    objective: Objective, path: Path | None, cases: Path | None, suite: EvalSuite | None
) -> tuple[KnownCases, KnownCases]:
    """All known cases, and those of `final_test.cases`, found from the objective's folder."""
    if suite and cases:
        raise Refusal(
            "usage_error", "The objective's `evaluation` names the cases. Leave out --cases."
        )
    if suite:
        texts = list(suite.cases.values())
        return KnownCases([case.entry() for case in texts], texts), _NONE
    test = objective.final_test.cases
    return (
        read_known_cases(cases) if cases else _NONE,
        read_known_cases(path.parent / test.replace("\\", "/")) if path and test else _NONE,
    )


def evidence_of(
    report: Path | None, results: Path | None, selection: Selection, *, optional: bool
) -> ReportFile | Imported | None:
    if report and not results:
        return report_at(report)
    if results and not report:
        return read_results(results, selection.parent_arm, selection)
    if report or not optional:
        raise Refusal("usage_error", "Give either --baseline-report or --baseline-results.")
    return None
