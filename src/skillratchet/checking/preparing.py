"""Reading a comparison's cases and arms, so that every fault in them is found before any call."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.checking import cases as choosing
from skillratchet.checking.comparisons import Comparison, Side, Unchecked
from skillratchet.checking.places import Places
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import Evaluation
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.answers import Answers, Files, paths_in
from skillratchet.evaluation.companions import companions_of
from skillratchet.evaluation.loading import suite_of
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.evaluation.own_scripts import with_scripts_found
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.evaluation.trials import Arm, GuestAgent
from skillratchet.importers.case_files import read_case_file
from skillratchet.importers.own_cases import find_own_cases, no_cases
from skillratchet.skill.frontmatter import frontmatter_findings
from skillratchet.skill.tree import ENTRY_POINT, Package


@dataclass(frozen=True, kw_only=True)
class Preparer:
    evaluation_for: Callable[[Sequence[Case], Path, Path], Evaluation]
    """From some cases, their file, and the folder that paths resolve from."""
    agent: NamedAgent
    case_file: Path | None
    comment: Path | None
    places: Places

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
        answers = Answers().and_file(skill, source)
        if unchanged := self._unchanged(comparison, answers):
            return unchanged
        if source is None:
            return Unchecked(skill, "no_cases", no_cases(skill))
        read = read_case_file(source)
        text = b"".join(side.files[ENTRY_POINT].content for side in sides if side.files)
        answers = answers.and_linked(skill, source, read, text)
        if unchanged := self._unchanged(comparison, answers):
            return unchanged

        experiments = self.places.experiments_on(skill, {side.name for side in sides})
        cases, notices = choosing.unsealed(read.cases, experiments, source)
        cases, left_out = self._for_both_sides(cases, comparison, source)
        if not cases:
            return Unchecked(skill, "no_cases", choosing.only_triggers(skill))
        (parent, old_cases), (candidate, new_cases) = self._parts(comparison, answers)
        notices += [*left_out, *_about_the_sides(comparison, parent, candidate)]
        if comparison.only_if_changed and old_cases and old_cases != new_cases:
            message = "The cases changed too. Both sides ran the new ones, so review those."
            notices.append(Notice(code="cases_changed", message=message))
        return PlannedCheck(
            folder=skill,
            against=comparison.against,
            fingerprint=Package.of(sides[1].files).fingerprint(),
            suite=self.places.hidden_from(self._suite(cases, source, comparison), experiments),
            arms=[
                _arm(sides[0], parent, "parent", comparison.parent_agent),
                _arm(sides[1], candidate, "candidate"),
            ],
            experiments=experiments,
            notices=notices,
        )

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

    def _for_both_sides(
        self, cases: list[Case], comparison: Comparison, source: Path
    ) -> tuple[list[Case], list[Notice]]:
        parent, candidate = comparison.parent, comparison.candidate
        agents = [self.agent, *filter(None, [comparison.parent_agent])]
        cases, notices = choosing.runnable(cases, agents, source)
        if parent.name != candidate.name:
            cases = [choosing.under_either_name(c, {parent.name, candidate.name}) for c in cases]
        if not parent.files:
            cases, left_out = choosing.fair_without_the_skill(cases, candidate.name)
            notices += left_out
        return cases, notices

    def _suite(self, cases: list[Case], source: Path, comparison: Comparison) -> EvalSuite:
        folder = self.agent.folder
        cases = [with_scripts_found(case, source, folder) for case in cases]
        evaluation = self.evaluation_for(cases, source, folder)
        if (apart := choosing.graded_apart(cases, evaluation.grader)) != cases:
            cases, evaluation = apart, self.evaluation_for(apart, source, folder)
        suite = suite_of(evaluation, cases, [source], folder / "check", comparison.candidate.name)
        # A copy of the old side, under its old name, is no sibling.
        siblings = {n: f for n, f in suite.siblings.items() if n != comparison.parent.name}
        if sandbox := suite.sandbox:
            more = companions_of(self.agent.settings, folder)
            sandbox = replace(sandbox, scripts=(*sandbox.scripts, *more))
        return replace(suite, siblings=siblings, sandbox=sandbox)


def _about_the_sides(comparison: Comparison, parent: Files, candidate: Files) -> Iterator[Notice]:
    if parent == candidate and not comparison.parent_agent:
        message = "The two sides have the same files, so this shows only the noise."
        yield Notice(code="same_skill", message=message)
    if parent:
        before, now = (
            {f.subject: f for f in frontmatter_findings(files[ENTRY_POINT].content, side.name)}
            for side, files in ((comparison.parent, parent), (comparison.candidate, candidate))
        )
        if faults := [finding.message for subject, finding in now.items() if subject not in before]:
            message = f"The new side has a fault that the old one lacks. {faults[0]}."
            yield Notice(code="frontmatter_broken", message=message)


def _arm(side: Side, files: Files, label: str, agent: NamedAgent | None = None) -> Arm:
    """The label keeps a candidate's trials from serving as a later parent's. They were selected."""
    guest = _guest(agent) if agent else None
    version = Package.of(files).version()
    return Arm(name=side.name, version=version, files=files, label=label, guest=guest)


def _guest(agent: NamedAgent) -> GuestAgent:
    guest = GuestAgent.of(agent.settings, agent.folder)
    more = companions_of(agent.settings, agent.folder)
    return replace(guest, script_names=(*guest.script_names, *more))
