"""Reading everything that `init` is given, from the files that are named or from a predecessor."""

from functools import partial
from pathlib import Path

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.cases.answer_files import Answers
from skillratchet.cases.answer_places import AnswerSources, with_answers_hidden, without_answers
from skillratchet.cases.decoys import Screening, Weak, left_out_notice
from skillratchet.cases.readers.case_files import KnownCases, read_case_file, read_known_cases
from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.events import FrozenHarness
from skillratchet.contracts.objective import Objective, Unit
from skillratchet.contracts.runs import Selection
from skillratchet.experiment.custody import from_workspace
from skillratchet.experiment.freezing import (
    freeze,
    locate_credentials,
    recorded_answer_places,
    recorded_objective_file,
)
from skillratchet.experiment.init import InitRequest, check_place, starting_point
from skillratchet.experiment.stored_setting import setting_notice, setting_of, with_setting
from skillratchet.experiment.submissions import ReportFile, report_at
from skillratchet.importers.collect import Imported
from skillratchet.importers.detection import read_results
from skillratchet.importers.documents import read_objective
from skillratchet.search.night import STRATEGIES
from skillratchet.skill.folder import is_target, read_skill
from skillratchet.skill.habitat import Habitat
from skillratchet.skill.project import Projects
from skillratchet.skill.redaction import require_no_secret
from skillratchet.skill.target import Setting, skills_of
from skillratchet.skill.tree import Package
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.handle import Workspace

_NO_CASES = KnownCases([], [])


def read_request(
    workspace: Path,
    *,
    skill_root: Path | None,
    objective_file: Path | None,
    predecessor: Path | None,
    selection: Selection,
    baseline_report: Path | None = None,
    baseline_results: Path | None = None,
    cases: Path | None = None,
    custody: Path | None = None,
    reuse_test: str | None = None,
    unit: Unit | None = None,
) -> InitRequest:
    check_place(workspace, [path for path in (skill_root, predecessor) if path])
    old = Workspace(predecessor) if predecessor else None
    if old:
        old.refresh()  # so that a wrong path is the first thing to be refused
    skill, folder = _skill_of(skill_root, old)
    objective = _objective_of(objective_file, old)
    rule = objective.statistics.model_copy(update={"unit": unit or objective.statistics.unit})
    objective = objective.model_copy(update={"statistics": rule})
    STRATEGIES.load(objective.search.strategy)
    suite, weak = _suite_of(objective, objective_file, skill, folder, old)
    harness, setting, notices = None, Setting(), [left_out_notice(weak)] if weak else []
    if suite:
        harness = _harness(suite, weak, workspace, skill, skill_root, old)
        setting, more = _setting_of(suite, harness, skill, skill_root, old)
        harness, notices = with_setting(harness, setting), [*notices, *more]
    known, test_cases = _cases_of(objective, objective_file, cases, suite)
    can_measure = bool(objective.evaluation and known.entries)
    return InitRequest(
        skill=skill,
        folder=folder,
        objective=objective,
        evidence=_evidence_of(baseline_report, baseline_results, selection, optional=can_measure),
        cases=known,
        test_cases=test_cases,
        custody=custody,
        reuse_test=reuse_test,
        predecessor=old,
        harness=harness,
        setting=setting,
        notices=notices,
    )


def _setting_of(
    suite: EvalSuite,
    harness: FrozenHarness,
    skill: Package,
    root: Path | None,
    old: Workspace | None,
) -> tuple[Setting, list[Notice]]:
    """What lies around the live skill now. A copy that has nothing keeps its predecessor's."""
    setting, notices, named = Setting(), list[Notice](), suite.evaluation.skills
    if suite.evaluation.suite:
        return setting, notices
    if root:
        habitat = Habitat.of(Projects().around(root), root, skill.files())
        siblings = suite.folder / named[0] if named else None
        setting = habitat.setting(habitat.neighbours(instead=siblings))
        notices += habitat.notices(suite.mocked_servers, has_siblings=bool(named))
        if setting.files:
            answers = Answers().and_patterns(harness.withheld or ())
            sources = AnswerSources(baseline=skill.files(), answers=answers, known=[root])
            hidden = with_answers_hidden(suite, sources)
            setting = without_answers(setting, habitat.project, habitat.used, hidden)
    if old and not setting.files:
        setting = without_answers(setting_of(old), None, (), suite)
    return setting, [*notices, *([setting_notice(setting)] if setting.files else [])]


def _harness(
    suite: EvalSuite,
    weak: Weak,
    workspace: Path,
    skill: Package,
    root: Path | None,
    old: Workspace | None,
) -> FrozenHarness:
    """The frozen suite, and where its answers are. What a predecessor hid stays hidden."""
    places = [*(recorded_answer_places(old) if old else []), *filter(None, [root])]
    answers, files = Answers().and_patterns(old.state.withheld if old else ()), skill.files()
    for folder in (place for place in places if place.is_dir() and is_target(place)):
        for path in suite.case_files:
            read, graders = read_case_file(path), suite.grading_scripts
            answers = answers.and_cases(folder, path, read, files, files, graders)
    names = dict.fromkeys(from_workspace(workspace, place) for place in places)
    found = {
        "weak_cases": sorted(weak) or None,
        "withheld": answers.in_use(files) or None,
        "answers_in": list(names) or None,
    }
    return locate_credentials(freeze(suite, workspace), suite, root, old).model_copy(update=found)


def _skill_of(root: Path | None, old: Workspace | None) -> tuple[Package, str]:
    """The version to start from, and its folder's name."""
    if root is not None:
        return read_skill(root), well_formed(root.name if root.is_file() else root.resolve().name)
    if old is None:
        raise Refusal("usage_error", "Give the skill's folder with --skill-root.")
    return old.package(starting_point(old.state)), old.state.start.folder


def _objective_of(path: Path | None, old: Workspace | None) -> Objective:
    if path is not None:
        objective = read_objective(path)
        require_no_secret(objective.model_dump(mode="json"), str(path))
        return objective
    if old is None:
        raise Refusal("usage_error", "Give an objective with --objective; `plan` can write one.")
    # The test set is inherited, if it is unspent, from the workspace and not from a file.
    test = old.objective.final_test.model_copy(update={"cases": None, "corpus_fingerprint": None})
    return old.objective.model_copy(update={"final_test": test})


def _suite_of(
    objective: Objective, path: Path | None, skill: Package, folder: str, old: Workspace | None
) -> tuple[EvalSuite | None, Weak]:
    """The suite, without the cases that a decoy passes under graders that make no call."""
    if objective.evaluation is None:
        return None, {}
    if path is None and old and (path := recorded_objective_file(old)) and path.exists():
        objective = objective.model_copy(update={"final_test": read_objective(path).final_test})
    name, skills = installed_name(skill, folder), skills_of(skill)
    load = partial(load_suite, objective, path or Path("objective"), name, skills=skills)
    screening = Screening.of(load())
    screening.require_a_sound_case()
    return load(weak=screening.weak) if screening.weak else screening.suite, screening.weak


def _cases_of(
    objective: Objective, path: Path | None, cases: Path | None, suite: EvalSuite | None
) -> tuple[KnownCases, KnownCases]:
    """All known cases, and those of `final_test.cases`, found from the objective's folder."""
    if suite and cases:
        raise Refusal(
            "usage_error", "The objective's `evaluation` names the cases. Leave out --cases."
        )
    if suite:
        texts = list(suite.cases.values())
        return KnownCases([case.entry() for case in texts], texts), _NO_CASES
    test = objective.final_test.cases
    return (
        read_known_cases(cases) if cases else _NO_CASES,
        read_known_cases(path.parent / test.replace("\\", "/")) if path and test else _NO_CASES,
    )


def _evidence_of(
    report: Path | None, results: Path | None, selection: Selection, *, optional: bool
) -> ReportFile | Imported | None:
    if report and not results:
        return report_at(report)
    if results and not report:
        return read_results(results, selection.parent_arm, selection)
    if report or not optional:
        raise Refusal("usage_error", "Give either --baseline-report or --baseline-results.")
    return None
