"""Reading a comparison's cases and arms, so that every fault in them is found before any call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.checking.cases import fair_without_the_skill, unsealed
from skillratchet.checking.comparisons import Comparison, Side, skipped
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.cases import Case, CaseEntry
from skillratchet.contracts.checks import SkippedSkill
from skillratchet.contracts.evaluation import Evaluation
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.loading import suite_of
from skillratchet.evaluation.own_scripts import with_scripts_found
from skillratchet.evaluation.trials import Arm, GuestAgent
from skillratchet.importers.case_files import read_case_file
from skillratchet.importers.own_cases import find_own_cases
from skillratchet.skill.paths import is_evaluation_data
from skillratchet.skill.tree import File, Package


@dataclass(frozen=True, kw_only=True)
class Preparer:
    evaluation_for: Callable[[Sequence[Case], Path, Path], Evaluation]
    """From some cases, their file, and the folder that paths resolve from."""
    folder: Path
    case_file: Path | None
    comment: Path | None
    sealed: Sequence[CaseEntry]

    def prepare(self, comparison: Comparison) -> PlannedCheck | SkippedSkill:
        skill, name = comparison.folder, comparison.candidate.name
        sides = comparison.parent, comparison.candidate
        if comparison.only_if_changed and sides[0].files == sides[1].files:
            return skipped(skill, "unchanged")
        source = self.case_file or find_own_cases(skill)
        (parent, old_cases), (candidate, new_cases) = (
            self._parts(side, skill, source) for side in sides
        )
        if comparison.only_if_changed and parent == candidate:
            return skipped(skill, "unchanged" if old_cases == new_cases else "only_cases_changed")
        if source is None:
            return skipped(skill, "no_cases")
        cases, notices = unsealed(read_case_file(source).cases, self.sealed, source)
        if not parent:
            cases, left_out = fair_without_the_skill(cases, name)
            notices += left_out
        if not cases:
            return skipped(skill, "no_cases")
        if comparison.only_if_changed and old_cases and old_cases != new_cases:
            message = "The cases changed too. Both sides ran the new ones, so review those."
            notices.append(Notice(code="cases_changed", message=message))
        if parent == candidate and not comparison.parent_agent:
            message = "The two sides have the same files, so this shows only the noise."
            notices.append(Notice(code="same_skill", message=message))
        cases = [with_scripts_found(case, source, self.folder) for case in cases]
        evaluation, place = self.evaluation_for(cases, source, self.folder), self.folder / "check"
        arms = [_arm(sides[0], parent, "parent"), _arm(sides[1], candidate, "candidate")]
        if guest := comparison.parent_agent:
            # This refuses a case that the other agent could not run, such as one that needs tools.
            theirs = evaluation.model_copy(update={"agent": guest.seen_from(self.folder)})
            suite_of(theirs, cases, [source], place, name)
            arms[0] = replace(arms[0], guest=GuestAgent.of(guest.settings, guest.folder))
        return PlannedCheck(
            folder=skill,
            against=comparison.against,
            fingerprint=Package.of(sides[1].files).fingerprint(),
            suite=suite_of(evaluation, cases, [source], place, name),
            arms=arms,
            notices=notices,
        )

    def _parts(
        self, side: Side, skill: Path, source: Path | None
    ) -> tuple[dict[str, File], dict[str, File]]:
        """What the agent gets, and the files that hold cases. Our own comment is in neither."""
        answers, comment = (_inside(skill, path) for path in (source, self.comment))
        files = {path: file for path, file in side.files.items() if path != comment}
        cases = {p: file for p, file in files.items() if p == answers or is_evaluation_data(p)}
        return {path: file for path, file in files.items() if path not in cases}, cases


def _inside(skill: Path, path: Path | None) -> str | None:
    if path is None or not path.resolve().is_relative_to(skill.resolve()):
        return None
    return path.resolve().relative_to(skill.resolve()).as_posix()


def _arm(side: Side, files: dict[str, File], label: str) -> Arm:
    """The label keeps a candidate's trials from serving as a later parent's. They were selected."""
    return Arm(name=side.name, version=Package.of(files).version(), files=files, label=label)
