"""What `init` freezes of an evaluation, and the check that none of it has changed since.

Trials also get the live skill's credential files. A workspace records only where those are.
"""

import json
import os
from dataclasses import fields, replace
from pathlib import Path

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.cases.answer_files import Answers
from skillratchet.cases.answer_places import AnswerSources
from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Evaluation
from skillratchet.contracts.events import FrozenHarness
from skillratchet.experiment.custody import from_workspace
from skillratchet.experiment.stored_setting import setting_of
from skillratchet.gate.case_identity import changed_identity
from skillratchet.gate.versions import Rules, nearest_rules
from skillratchet.importers.documents import read_objective
from skillratchet.skill.credentials import credentials_in, remember_secrets_in
from skillratchet.skill.folder import read_credentials
from skillratchet.skill.target import skills_of, split_withheld
from skillratchet.trials.attachments import installed_name, read_file
from skillratchet.trials.call import fingerprint_of
from skillratchet.trials.graders.legacy_graders import as_under_rules_2
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.handle import Workspace

_HASHED_IN_ORDER = (
    "id",
    "input",
    "expected",
    "rubric",
    "family",
    "tags",
    "split",
    "expected_skill",
    "forbidden_skills",
)
"""The fields that release 0.1.0 hashed by position. Never add to it."""


def freeze(suite: EvalSuite, workspace: Path) -> FrozenHarness:
    code = {**{name: file.content for name, file in suite.scripts.items()}, **suite.plugins}
    for skill, files in suite.siblings.items():
        code |= {f"{path} in the skill {skill}": file.content for path, file in files.items()}
    called = {fingerprint_of(agent.settings) for agent in suite.agents[1:]}
    called -= set(map(fingerprint_of, suite.grader.agents() if suite.grader else ()))
    return FrozenHarness(
        graders=sorted(called) or None,
        no_test_cases=not suite.split("test") or None,
        drawn_test=suite.drawn_test or None,
        objective_file=from_workspace(workspace, suite.objective_file),
        cases=sha256(canonical([_row(suite, case) for _, case in sorted(suite.cases.items())])),
        # A checkout on another system may change line endings, and nothing else.
        files={name: sha256(content.replace(b"\r\n", b"\n")) for name, content in code.items()},
    )


def _row(suite: EvalSuite, case: Case) -> list[object]:
    """A field that was added later counts only where a case sets it, so old hashes still hold."""
    row = [getattr(case, name) for name in _HASHED_IN_ORDER]
    row += [[name, suite.attachments[name].digest] for name in case.files]
    later = {
        field.name: value
        for field in fields(case)
        if field.compare and field.name not in (*_HASHED_IN_ORDER, "files")
        if (value := getattr(case, field.name)) != field.default
    }
    if case.hidden_files:
        later["hidden_files"] = [[n, suite.attachments[n].digest] for n in case.hidden_files]
    return [*row, later] if later else row


def harness_fingerprint(workspace: Workspace) -> str:
    """The hash in every call's key. It covers the objective as stored, not later defaults."""
    start = workspace.state.start
    evaluation = json.loads(workspace.objects.get(start.objective)).get("evaluation")
    frozen = start.harness and start.harness.model_dump(include={"cases", "files"})
    return sha256(canonical([evaluation, frozen]))


def recorded_objective_file(workspace: Workspace) -> Path | None:
    frozen = workspace.state.start.harness
    root = workspace.root.resolve()
    return Path(os.path.normpath(root / frozen.objective_file)) if frozen else None


def recorded_answer_places(workspace: Workspace) -> list[Path]:
    """The workspace, its case file, and the other places with answers that `init` knew of."""
    frozen, root = workspace.state.start.harness, workspace.root.resolve()
    if not frozen or not (evaluation := workspace.objective.evaluation):
        return [root]
    cases = os.path.join(os.path.dirname(frozen.objective_file), evaluation.cases)
    names = [*(frozen.answers_in or []), cases]
    return [*(Path(os.path.normpath(root / name)) for name in names), root]


def verified_suite(
    workspace: Workspace, objective_file: Path | None, *, to_run: bool = False
) -> EvalSuite:
    """The suite as `init` froze it. `objective_file` says where it is, if it has moved.

    With `to_run`, the disk is searched for its answers, so that trials can be kept from them.
    """
    state, start, objective = workspace.state, workspace.state.start, workspace.objective
    frozen, rules = start.harness, nearest_rules(start.rules)
    path = objective_file or recorded_objective_file(workspace) or Path()
    if frozen and (objective_file or path.exists()):
        written = read_objective(path).with_default_strategy(rules.default_strategy)
        if not _is_as_frozen(written.evaluation, objective.evaluation, rules):
            raise changed_identity(
                str(path), "another `evaluation` than at `init`", "harness_fingerprint"
            )
        written = written.model_copy(update={"evaluation": objective.evaluation})
        objective = objective.model_copy(update={"final_test": written.final_test})
        rule = written.statistics.model_copy(update={"unit": objective.statistics.unit})
        if objective_file and written.model_copy(update={"statistics": rule}) != objective:
            raise Refusal(
                "objective_drift",
                f"{path} is not the objective that `init` froze. Another one needs a successor "
                "(`init --from`).",
            )
    baseline = workspace.package(start.baseline)
    name = installed_name(baseline, start.folder)
    weak = (frozen and frozen.weak_cases) or []
    hide = None
    if to_run and state.hides_answers:
        known = recorded_answer_places(workspace)
        hide = AnswerSources(
            baseline=baseline.files(), answers=Answers(state.withheld), known=known
        )
    released = rules.reads_cases_as_released
    suite = load_suite(
        objective,
        path,
        name,
        released=released,
        under_rules_2=rules.grades_as_released,
        weak=weak,
        skills=skills_of(baseline),
        hide=hide,
    )
    if to_run and not released:
        suite = replace(suite, setting=setting_of(workspace)).for_baseline(baseline.files())
    if rules.grades_as_released:
        suite = replace(suite, grades_as_released=True, checks=as_under_rules_2(suite.checks))
    now = freeze(suite, workspace.root)
    if frozen is None or now.cases != frozen.cases:
        raise changed_identity(
            suite.evaluation.cases, "other cases than at `init`", "corpus_fingerprint"
        )
    for name in sorted(now.files.keys() | frozen.files.keys()):
        if now.files.get(name) != frozen.files.get(name):
            raise changed_identity(name, "changed since `init`", "harness_fingerprint")
    credentials_in(baseline)  # so that their secrets are known
    evaluation = suite.evaluation.model_copy(update={"withheld": list(state.withheld)})
    hiding = suite.hiding if state.hides_answers else None
    return with_credentials(replace(suite, evaluation=evaluation, hiding=hiding), frozen)


def _is_as_frozen(written: Evaluation | None, frozen: Evaluation | None, rules: Rules) -> bool:
    """Where `sandbox: none` was the default, it was not stored."""
    if written and written.sandbox == "none" and not rules.hides_answers_by_default:
        written = written.model_copy(update={"sandbox": "answers"})
    return written == frozen


def locate_credentials(
    frozen: FrozenHarness, suite: EvalSuite, skill: Path | None, predecessor: Workspace | None
) -> FrozenHarness:
    """`frozen`, with the places of the credential files in `skill`, or else the predecessor's."""
    places: dict[str, Path] = {}
    if skill:
        files, _ = split_withheld(read_credentials(skill), suite.evaluation.withheld)
        places = {name: skill / name for name in files}
    elif predecessor and (old := predecessor.state.start.harness):
        folder = (predecessor.root.resolve() / old.objective_file).parent
        places = {name: folder / place for name, place in (old.credentials or {}).items()}
    found = {name: from_workspace(suite.folder, place) for name, place in places.items()}
    return frozen.model_copy(update={"credentials": found or None})


def with_credentials(suite: EvalSuite, frozen: FrozenHarness | None) -> EvalSuite:
    """Credential files are read afresh, so a key may be replaced during an experiment."""
    recorded = (frozen and frozen.credentials) or {}
    places = {name: suite.folder.resolve() / place for name, place in recorded.items()}
    if missing := [os.path.normpath(place) for place in places.values() if not place.is_file()]:
        raise Refusal(
            "file_not_found",
            f"The skill had {join_truncated(missing)} when the experiment began, and its trials "
            "get a copy. Put it back. An empty file will do if the skill finds its keys elsewhere.",
            paths=missing,
        )
    files = {name: read_file(place) for name, place in places.items()}
    remember_secrets_in(file.content for file in files.values())
    return replace(suite, credentials=files)
