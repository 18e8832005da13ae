"""Reading a comparison's cases and arms, so that every fault in them is found before any call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.checking import cases as choosing
from skillratchet.checking import tuning
from skillratchet.checking.breakage import broken_by_the_change, broken_cases
from skillratchet.checking.comparisons import Comparison, Side, Unchecked
from skillratchet.checking.old_cases import had_cases, lost_cases
from skillratchet.checking.places import Places
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.cases import Case
from skillratchet.contracts.checks import SkipReason
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import Evaluation
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.answer_places import with_answers_hidden
from skillratchet.evaluation.answers import Answers, Files, paths_in
from skillratchet.evaluation.companions import companions_of
from skillratchet.evaluation.graders.routing import stopping_early
from skillratchet.evaluation.loading import suite_of
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.evaluation.own_scripts import with_scripts_found
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.evaluation.trials import Arm, GuestAgent
from skillratchet.importers.case_files import read_case_file
from skillratchet.importers.own_cases import find_own_cases, no_cases
from skillratchet.skill.credentials import with_secrets_blanked
from skillratchet.skill.tree import Package


@dataclass(frozen=True, kw_only=True)
class Preparer:
    evaluation_for: Callable[[Sequence[Case], Path, Path], Evaluation]
    """From some cases, their file, and the folder that paths resolve from."""
    agent: NamedAgent
    case_file: Path | None
    comment: Path | None
    places: Places
    siblings: dict[str, Files] = field(default_factory=dict)
    """One copy of each, for all the skills that are checked."""

    def prepare(self, comparison: Comparison) -> PlannedCheck | Unchecked:
        self.places.require_outside(comparison.folder)
        try:
            return self._prepare(comparison)
        except Refusal as refusal:
            return Unchecked(comparison.folder, "faulty", refusal)

    def _prepare(self, comparison: Comparison) -> PlannedCheck | Unchecked:
        skill, sides = comparison.folder, (comparison.parent, comparison.candidate)
        if comparison.only_if_changed and sides[0].files == sides[1].files:
            return Unchecked(skill, "unchanged")
        source = self.case_file or find_own_cases(skill)
        answers = Answers().and_files(skill, [source])
        unchanged = self._unchanged(comparison, answers)
        # Cases that changed are read even if nothing is run, since the change may have broken them.
        if unchanged and unchanged.reason == "unchanged":
            return unchanged
        if source is None:
            lost_them = comparison.base and had_cases(comparison)
            if unchanged and not lost_them:
                return unchanged
            reason: SkipReason = "faulty" if lost_them else "no_cases"
            return Unchecked(skill, reason, no_cases(skill), self._breakage(comparison, answers))
        read = read_case_file(source)
        old, new = (side.files for side in sides)
        answers = answers.and_cases(skill, source, read, old or new, new)
        lost = broken_cases(skill, lost_cases(comparison, read.cases, source, [self.agent]))
        if unchanged := self._unchanged(comparison, answers):
            self._require_valid(read.cases, source, comparison)
            return replace(unchanged, breakage=lost)

        experiments = self.places.experiments_on(skill, {side.name for side in sides})
        cases, notices = choosing.unsealed(read.cases, experiments, source)
        agents = [self.agent, *filter(None, [comparison.parent_agent])]
        cases, left_out = choosing.runnable(cases, agents, source)
        (parent, old_cases), (candidate, new_cases) = self._parts(comparison, answers)
        tuned = tuning.quoted_by(cases, parent, candidate)
        if old_cases != new_cases or not any(paths_in(skill, [source])):
            tuned |= tuning.brought_by(comparison, cases, source)
        cases, unfair = _for_both_sides(cases, comparison)
        breakage = [*broken_by_the_change(comparison, parent, candidate), *lost]
        if not cases:
            return Unchecked(skill, "no_cases", choosing.only_triggers(skill), breakage)
        notices += [*choosing.left_out_notices(left_out), *unfair]
        if parent == candidate and not comparison.parent_agent:
            message = "The two sides have the same files, so this shows only the noise."
            notices.append(Notice(code="same_skill", message=message))
        if comparison.only_if_changed and old_cases and old_cases != new_cases:
            message = "The cases changed too. Both sides ran the new ones, so review those."
            notices.append(Notice(code="cases_changed", message=message))
        suite = self._guarded(self._suite(cases, source, comparison), comparison, answers)
        notices += suite.notices
        return PlannedCheck(
            folder=skill,
            against=comparison.against,
            fingerprint=Package.of(sides[1].files).fingerprint(),
            suite=suite,
            arms=[
                _arm(sides[0], parent, "parent", comparison.parent_agent),
                _arm(sides[1], candidate, "candidate"),
            ],
            experiments=experiments,
            notices=notices,
            answer_files=Package.of(new_cases).fingerprint(),
            siblings=self.siblings,
            left_out=left_out,
            tuned=tuned,
            breakage=breakage,
        )

    def _guarded(self, suite: EvalSuite, comparison: Comparison, answers: Answers) -> EvalSuite:
        parent, other = comparison.parent, comparison.parent_agent
        baseline, _ = answers.split(parent.files or comparison.candidate.files)
        known = [comparison.folder, *filter(None, [parent.folder]), *self.places.own]
        agents = [(other.settings, other.folder)] if other else []
        return with_answers_hidden(suite, baseline, answers, known, self.places.around, agents)

    def _parts(self, comparison: Comparison, answers: Answers) -> list[tuple[Files, Files]]:
        """For each side: what the agent gets, and the cases' files. Our comment is in neither."""
        ours = set(paths_in(comparison.folder, [self.comment]))
        return [
            answers.split({path: file for path, file in side.files.items() if path not in ours})
            for side in (comparison.parent, comparison.candidate)
        ]

    def _unchanged(self, comparison: Comparison, answers: Answers) -> Unchecked | None:
        (parent, old_cases), (candidate, new_cases) = self._parts(comparison, answers)
        if not comparison.only_if_changed or parent != candidate:
            return None
        is_same = old_cases == new_cases
        return Unchecked(comparison.folder, "unchanged" if is_same else "only_cases_changed")

    def _require_valid(self, cases: list[Case], source: Path, comparison: Comparison) -> None:
        """For cases that changed alone. What only a run would need, such as a judge, can wait."""
        try:
            self._suite(choosing.runnable(cases, [self.agent], source)[0], source, comparison)
        except Refusal as refusal:
            if refusal.code == "invalid_cases":
                raise

    def _breakage(self, comparison: Comparison, answers: Answers) -> list[Notice]:
        (parent, _), (candidate, _) = self._parts(comparison, answers)
        return broken_by_the_change(comparison, parent, candidate)

    def _suite(self, cases: list[Case], source: Path, comparison: Comparison) -> EvalSuite:
        folder = self.agent.folder
        cases = [with_scripts_found(case, source, folder) for case in cases]
        evaluation = self.evaluation_for(cases, source, folder)
        if (apart := choosing.graded_apart(cases, evaluation.grader)) != cases:
            cases, evaluation = apart, self.evaluation_for(apart, source, folder)
        if not comparison.parent_agent:
            evaluation = stopping_early(evaluation, cases)
        suite = suite_of(evaluation, cases, [source], folder / "check", comparison.candidate.name)
        self.siblings.update(suite.siblings)
        if sandbox := suite.sandbox:
            more = companions_of(self.agent.settings, folder)
            sandbox = replace(sandbox, scripts=(*sandbox.scripts, *more))
        return replace(suite, siblings={}, sandbox=sandbox)


def _for_both_sides(cases: list[Case], comparison: Comparison) -> choosing.Chosen:
    parent, candidate = comparison.parent, comparison.candidate
    if parent.name != candidate.name:
        cases = [choosing.under_either_name(c, {parent.name, candidate.name}) for c in cases]
    return (cases, []) if parent.files else choosing.fair_without_the_skill(cases, candidate.name)


def _arm(side: Side, files: Files, label: str, agent: NamedAgent | None = None) -> Arm:
    """The label keeps the sides' calls apart where their files are the same."""
    guest = _guest(agent) if agent else None
    version = with_secrets_blanked(Package.of(files)).version()
    return Arm(name=side.name, version=version, files=files, label=label, guest=guest)


def _guest(agent: NamedAgent) -> GuestAgent:
    guest = GuestAgent.of(agent.settings, agent.folder)
    more = companions_of(agent.settings, agent.folder)
    return replace(guest, script_names=(*guest.script_names, *more))
