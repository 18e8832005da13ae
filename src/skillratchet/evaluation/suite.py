"""The cases and scripts behind an objective's `evaluation`: loading, freezing and checking them."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.evaluation import Evaluation, JudgeGrader, PairwiseGrader, PythonAgent
from skillratchet.contracts.events import FrozenHarness
from skillratchet.contracts.model import Model
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import Split
from skillratchet.controller.custody import from_workspace
from skillratchet.evaluation.graders.computed import check_for, is_routing
from skillratchet.evaluation.process import resolved
from skillratchet.formats.text import read_bytes
from skillratchet.importers.case_files import read_case_file
from skillratchet.importers.documents import read_objective
from skillratchet.rules.labels import changed_identity
from skillratchet.skill.tree import File
from skillratchet.workspace.handle import Workspace

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".bash", ".rb", ".pl", ".php", ".jar")


@dataclass(frozen=True)
class EvalSuite:
    evaluation: Evaluation
    objective_file: Path
    cases: dict[str, Case]
    attachments: dict[str, File]
    scripts: dict[str, File]

    @property
    def folder(self) -> Path:
        return self.objective_file.parent

    def split(self, name: Split) -> list[Case]:
        return [case for case in self.cases.values() if case.split == name]

    def files_of(self, case: Case) -> dict[str, File]:
        """A case's files under the paths that it gives them, kept inside the call's folder."""
        places = {name: PurePosixPath(name.replace("\\", "/")) for name in case.files}
        return {
            (
                place.name if place.is_absolute() or ".." in place.parts else str(place)
            ): self.attachments[name]
            for name, place in places.items()
        }

    def frozen(self, workspace: Path) -> FrozenHarness:
        rows = [
            [
                c.id,
                c.input,
                c.expected,
                c.rubric,
                c.family,
                c.tags,
                c.split,
                c.expected_skill,
                c.forbidden_skills,
            ]
            + [[name, sha256(self.attachments[name].content)] for name in c.files]
            for _, c in sorted(self.cases.items())
        ]
        return FrozenHarness(
            objective_file=from_workspace(workspace, self.objective_file),
            cases=sha256(canonical(rows)),
            # A checkout on another system may change line endings, and nothing else.
            files={n: sha256(f.content.replace(b"\r\n", b"\n")) for n, f in self.scripts.items()},
        )


def _file(path: Path) -> File:
    return File(read_bytes(path, "invalid_objective"), bool(path.stat().st_mode & stat.S_IXUSR))


def load_suite(objective: Objective, objective_file: Path) -> EvalSuite:
    evaluation, objective_file = objective.evaluation, objective_file.absolute()
    if evaluation is None:
        raise Refusal(
            "invalid_objective",
            "The objective has no `evaluation`, so there is no agent to run. Give evidence from "
            "your own evaluator, or start a successor whose objective has one.",
        )
    folder = objective_file.parent
    path = folder / evaluation.cases.replace("\\", "/")
    cases = {case.id: case for case in read_case_file(path).cases}
    if unplaced := [case.id for case in cases.values() if case.split is None]:
        if len(unplaced) < len(cases):
            raise Refusal(
                "invalid_cases",
                f"{path}: {join_truncated(unplaced)} have no `split`, and others do.",
            )
        cases = {name: case.in_split("validation") for name, case in cases.items()}
    if objective.final_test.cases:
        sealed = read_case_file(folder / objective.final_test.cases.replace("\\", "/")).cases
        tests = {case.id: case.in_split("test") for case in sealed if case.split in (None, "test")}
        if shared := [name for name in tests if name in cases and cases[name].split != "test"]:
            raise Refusal(
                "test_validation_leakage",
                f"{join_truncated(shared)} are in `final_test.cases`, but are not test cases in "
                f"{path}.",
            )
        cases = {**tests, **cases}
    _check_cases(evaluation, list(cases.values()), path)
    names = {name for case in cases.values() for name in case.files}
    return EvalSuite(
        evaluation,
        objective_file,
        cases,
        attachments={name: _file(path.parent / name.replace("\\", "/")) for name in sorted(names)},
        scripts={name: _file(folder / name) for name in sorted({*_scripts(evaluation, folder)})},
    )


def _check_cases(evaluation: Evaluation, cases: list[Case], path: Path) -> None:
    if not any(case.split == "validation" for case in cases):
        raise Refusal("invalid_cases", f"{path} has no case whose `split` is validation.")
    grader = evaluation.grader
    for case in cases:
        try:
            if not case.input.strip():
                raise ValueError("it has no `input`")
            if isinstance(grader, JudgeGrader) and not (
                grader.rubric or case.rubric or is_routing(case)
            ):
                raise ValueError("neither it nor the grader has a `rubric`")
            if test := check_for(grader, case):
                test("{}")
        except ValueError as problem:
            raise Refusal("invalid_cases", f"{path}, case {case.id}: {problem}.") from None


def _scripts(evaluation: Evaluation, folder: Path) -> Iterator[str]:
    """Programs that the commands name. A data file or log is frozen only if `watch` lists it."""
    grader = evaluation.grader
    parts: list[Model] = [evaluation.agent, grader]
    parts += [grader.judge] if isinstance(grader, JudgeGrader) else []
    parts += grader.judges if isinstance(grader, PairwiseGrader) else []
    yield from evaluation.watch
    for part in parts:
        yield from scripts_of(part, folder)


def scripts_of(part: Model, folder: Path) -> Iterator[str]:
    words = list(getattr(part, "command", None) or [])
    modules = words[words.index("-m") + 1 :][:1] if "-m" in words[:3] else []
    if isinstance(part, PythonAgent):
        target = part.callable.rpartition(":")[0]
        words, modules = ([target], []) if target.endswith(".py") else ([], [target])
    for position, word in enumerate(words):
        exists = os.path.isabs(place := resolved([word], folder)[0]) and os.path.isfile(place)
        if exists and (
            word.endswith(_SCRIPTS) or (position == 0 and "/" in word and _is_script(place))
        ):
            yield word
        elif word.endswith(_SCRIPTS) and position < 2 and " " not in word:
            yield word  # it is missing, and reading it says so
    yield from (n for m in modules if (folder / (n := m.replace(".", "/") + ".py")).is_file())


def _is_script(path: str) -> bool:
    with open(path, "rb") as stream:
        return stream.read(2) == b"#!"


def recorded_objective_file(workspace: Workspace) -> Path | None:
    frozen = workspace.state.start.harness
    root = workspace.root.resolve()
    return Path(os.path.normpath(root / frozen.objective_file)) if frozen else None


def verified_suite(workspace: Workspace, objective_file: Path | None) -> EvalSuite:
    """The setup as `init` froze it. `objective_file` says where it is, if it has moved."""
    frozen, objective = workspace.state.start.harness, workspace.objective
    path = objective_file or recorded_objective_file(workspace) or Path()
    if frozen and (objective_file or path.exists()):
        written = read_objective(path)
        if written.evaluation != objective.evaluation:
            raise changed_identity(
                str(path), "another `evaluation` than at `init`", "harness_fingerprint"
            )
        objective = objective.model_copy(update={"final_test": written.final_test})
        rule = written.statistics.model_copy(update={"unit": objective.statistics.unit})
        if objective_file and written.model_copy(update={"statistics": rule}) != objective:
            raise Refusal(
                "objective_drift",
                f"{path} is not the objective that `init` froze. Another one needs a successor "
                "(`init --from`).",
            )
    suite = load_suite(objective, path)
    now = suite.frozen(workspace.root)
    if frozen is None or now.cases != frozen.cases:
        raise changed_identity(
            suite.evaluation.cases, "other cases than at `init`", "corpus_fingerprint"
        )
    for name in sorted(now.files.keys() | frozen.files.keys()):
        if now.files.get(name) != frozen.files.get(name):
            raise changed_identity(name, "changed since `init`", "harness_fingerprint")
    return suite
