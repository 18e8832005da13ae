"""Reading a comparison's cases and arms, so that every fault is found before any call."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.answer_files import Answers, Files, paths_in
from skillratchet.cases.answer_places import AnswerSources, companions_of, guest_of, without_answers
from skillratchet.cases.finding import find_own_cases, no_cases, own_share, read_cases_for
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.obstacles import first_obstacle, left_out_notices, runnable
from skillratchet.cases.readers.case_files import CaseFile, read_case_file, with_scripts_found
from skillratchet.cases.suite_builder import build_suite
from skillratchet.checking import case_selection
from skillratchet.checking.comparisons import Comparison, Found, Side, Unchecked
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.settings import broken_outside, settings_of, uses_other_files
from skillratchet.checking.storage import CheckStorage
from skillratchet.contracts.cases import Case, LeakIndex
from skillratchet.contracts.checks import SkipReason
from skillratchet.skill.credentials import with_secrets_blanked
from skillratchet.skill.diff import git_patch
from skillratchet.skill.package_checks import findings, is_newer_python, review
from skillratchet.skill.secrets import is_documented_example, secrets_in
from skillratchet.skill.target import Setting, Target, named_skills
from skillratchet.skill.tree import File, Package, PackageFinding
from skillratchet.skill.unseen_changes import differ_only_unseen
from skillratchet.trials.arms import Arm
from skillratchet.trials.graders.actions import stopping_early
from skillratchet.trials.suite import EvalSuite

_CODES = {"frontmatter": "frontmatter_broken", "link": "link_broken"}
FAULT_CODES = frozenset({*_CODES.values(), "package_broken", "cases_broken"})
_CASES_CHANGED = Notice(
    code="cases_changed",
    message="The cases changed too. Both sides ran the new ones, so review those.",
)
_ONLY_A_TRIGGER = "asks only whether the skill is loaded, and one side has none"
_PLACEHOLDER = re.compile(
    r"(?i)[ /](?:path[/_-]to[/_-]|your[/_-]|www\.|example\.com|\.\.\.)"
    r"|[ _-](?:url|link|path|here)$| (?:\./)?(?:image|file(?:name)?|foo)\.\w+$"
)
_TEMPLATE = re.compile(r"(?i)templat|tmpl|snippet|example|sample|fixture")
_BLANK = re.compile(rb"\{\{|\{%|<%|\$\{|<[A-Za-z_-]+>")


@dataclass(frozen=True)
class Preparer:
    setup: FlagSetup
    case_file: Path | None
    comment: Path | None
    storage: CheckStorage
    siblings: dict[str, Files] = field(default_factory=dict)
    """One copy of each, for all the skills that are checked."""

    def prepare(self, comparison: Found) -> PlannedCheck | Unchecked:
        if isinstance(comparison, Unchecked):
            return comparison
        self.storage.require_outside(comparison.folder)
        try:
            return self._prepare(comparison)
        except Refusal as refusal:
            return Unchecked(comparison.folder, "faulty", refusal)

    def for_cases(
        self, comparison: Comparison, source: Path, read: CaseFile, chosen: list[Case]
    ) -> PlannedCheck:
        """For some of a file's cases. All of its answers are hidden, and a fault is raised."""
        skill, files = comparison.folder, comparison.candidate.files
        answers = Answers().and_cases(skill, source, read, files, files)
        planned = self._planned(comparison, chosen, source, answers, [])
        if isinstance(planned, Unchecked):
            raise planned.refusal or no_cases(skill)
        return planned

    def _prepare(self, comparison: Comparison) -> PlannedCheck | Unchecked:
        skill, sides = comparison.folder, (comparison.parent, comparison.candidate)
        if comparison.only_triggers:
            return self._for_triggers(comparison)
        is_alike = sides[0].files == sides[1].files and not uses_other_files(comparison)
        if comparison.only_if_changed and is_alike and not comparison.touches_its_suite:
            return Unchecked(skill, "unchanged")
        source = self.case_file or find_own_cases(skill)
        answers = Answers().and_files(skill, [source])
        unchanged = self._unchanged(comparison, answers)
        # Cases that changed are read even if nothing is run, since the change may have broken them.
        if unchanged and unchanged.reason == "unchanged" and not comparison.touches_its_suite:
            return unchanged
        if source is None:
            lost_them = comparison.base and case_selection.had_cases(comparison)
            if unchanged and not lost_them:
                return unchanged
            reason: SkipReason = "faulty" if lost_them else "no_cases"
            (parent, _), (candidate, _) = self._parts(comparison, answers)
            breakage = broken_by_the_change(
                replace(comparison, only_if_changed=True), parent, candidate
            )
            change = git_patch(Package.of(parent), Package.of(candidate)) if parent else ""
            return Unchecked(skill, reason, no_cases(skill), breakage, not lost_them, change)
        read, strays = (read_case_file(source), []) if self.case_file else own_share(skill, source)
        old, new = (side.files for side in sides)
        answers = answers.and_cases(skill, source, read, old or new, new)
        broken = case_selection.lost_cases(comparison, read.cases, source, [self.setup.agent])
        lost = broken_cases(skill, broken)
        is_new = case_selection.changed_outside(comparison, read)
        if unchanged := self._unchanged(comparison, answers):
            if unchanged.reason == "unchanged" and comparison.touches_its_suite:
                if not is_new:
                    return unchanged
                unchanged = replace(unchanged, reason="only_cases_changed")
            self._require_valid(read.cases, source, comparison)
            if comparison.rivals and not lost:
                planned = self._for_triggers(replace(comparison, only_triggers=True))
                return planned if isinstance(planned, PlannedCheck) else unchanged
            return replace(unchanged, breakage=[*unchanged.breakage, *lost])
        notices = (*comparison.notices, *strays, *([_CASES_CHANGED] if is_new else []))
        comparison = replace(comparison, notices=notices)
        return self._planned(comparison, read.cases, source, answers, lost)

    def _for_triggers(self, comparison: Comparison) -> PlannedCheck | Unchecked:
        """A neighbour of a skill with a new description. Its own faults are not the change's."""
        skill, files, agent = comparison.folder, comparison.candidate.files, self.setup.agent
        with suppress(Refusal):
            source = (read := read_cases_for(skill, None)).path
            answers = Answers().and_cases(skill, source, read, files, files)
            if cases := case_selection.as_triggers(read.cases, comparison.candidate.name, agent):
                return self._planned(comparison, cases, source, answers, [])
        return Unchecked(skill, "unchanged")

    def _planned(
        self,
        comparison: Comparison,
        written: list[Case],
        source: Path,
        answers: Answers,
        lost: list[Notice],
    ) -> PlannedCheck | Unchecked:
        skill, sides = comparison.folder, (comparison.parent, comparison.candidate)
        experiments = self.storage.experiments_on(skill, {side.name for side in sides})
        cases, notices = case_selection.unsealed(written, experiments, source, sides[1].name)
        agents = [self.setup.agent, *filter(None, [comparison.parent_agent])]
        cases, left_out = runnable(
            cases, agents, source, has_a_user=bool(self.setup.plays_the_user)
        )
        (parent, old_cases), (candidate, new_cases) = self._parts(comparison, answers)
        tuned = case_selection.quoted_by(
            cases, {**sides[0].used, **parent}, {**sides[1].used, **candidate}
        )
        if old_cases != new_cases or not any(paths_in(skill, [source])):
            tuned |= case_selection.brought_by(comparison, cases, source)
        names = [case.id for case in cases]
        cases, unfair = _for_both_sides(cases, comparison)
        only_triggers = dict.fromkeys(
            sorted({*names} - {case.id for case in cases}), _ONLY_A_TRIGGER
        )
        breakage = [*broken_by_the_change(comparison, parent, candidate), *lost]
        if not cases:
            return Unchecked(
                skill,
                "no_cases",
                case_selection.only_triggers(skill, left_out | only_triggers),
                breakage,
            )
        notices += [*left_out_notices(left_out), *unfair]
        if parent == candidate and not comparison.parent_agent:
            notices.append(_why_it_is_run(comparison))
        if comparison.only_if_changed and old_cases and old_cases != new_cases:
            notices.append(_CASES_CHANGED)
        suite = self._suite(cases, source, comparison, self._answer_sources(comparison, answers))
        suite, habitat = suite.for_baseline(parent or candidate), sides[1].habitat
        assert habitat
        used = (sides[0].habitat or habitat).used
        old, new = (
            without_answers(setting, (side.habitat or habitat).project, used, suite)
            for setting, side in zip(
                settings_of(comparison, self.setup.siblings), sides, strict=True
            )
        )
        notices += [*suite.notices, *comparison.notices]
        is_routing = all(case_selection.asks_only_which_skill(c, sides[1].name) for c in cases)
        mocked = None if is_routing else suite.mocked_servers
        notices += habitat.notices(mocked, has_siblings=bool(self.setup.siblings))
        return PlannedCheck(
            folder=skill,
            against=comparison.against,
            fingerprint=Package.of(sides[1].files).fingerprint(),
            suite=suite,
            arms=[
                _arm(sides[0], parent, old, "parent", comparison.parent_agent),
                _arm(sides[1], candidate, new, "candidate"),
            ],
            experiments=experiments,
            notices=notices,
            answer_files=Package.of(new_cases).fingerprint(),
            siblings=self.siblings,
            left_out=left_out,
            unfair=only_triggers,
            tuned=tuned,
            breakage=breakage,
            only_triggers=comparison.only_triggers,
        )

    def _answer_sources(self, comparison: Comparison, answers: Answers) -> AnswerSources:
        parent, other = comparison.parent, comparison.parent_agent
        return AnswerSources(
            baseline=parent.files or comparison.candidate.files,
            answers=answers,
            known=[comparison.folder, *filter(None, [parent.folder]), *self.storage.own],
            around=self.storage.around,
            other_agents=[(other.settings, other.folder)] if other else [],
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
        if uses_other_files(comparison):
            return None
        if parent and differ_only_unseen(parent, candidate):
            breakage = broken_by_the_change(comparison, parent, candidate)
            return Unchecked(comparison.folder, "no_visible_change", breakage=breakage)
        if not comparison.only_if_changed or parent != candidate:
            return None
        is_same = old_cases == new_cases
        return Unchecked(comparison.folder, "unchanged" if is_same else "only_cases_changed")

    def _require_valid(self, cases: list[Case], source: Path, comparison: Comparison) -> None:
        """For cases that changed alone. What only a run would need, such as a judge, can wait."""
        try:
            cases, _ = runnable(cases, [self.setup.agent], source)
            self._suite(cases, source, comparison)
        except Refusal as refusal:
            if refusal.code == "invalid_cases":
                raise

    def _suite(
        self,
        cases: list[Case],
        source: Path,
        comparison: Comparison,
        hide: AnswerSources | None = None,
    ) -> EvalSuite:
        folder = self.setup.agent.folder
        cases = [with_scripts_found(case, source, folder) for case in cases]
        evaluation = self.setup.evaluation(cases, source, folder)
        if (apart := case_selection.graded_apart(cases, evaluation.grader)) != cases:
            cases, evaluation = apart, self.setup.evaluation(apart, source, folder)
        if not comparison.parent_agent:
            evaluation = stopping_early(evaluation, cases)
        name = comparison.candidate.name
        suite = build_suite(evaluation, cases, [source], folder / "check", name, hide=hide)
        self.siblings.update(suite.siblings)
        if sandbox := suite.sandbox:
            more = companions_of(self.setup.agent.settings, folder)
            sandbox = replace(sandbox, scripts=(*sandbox.scripts, *more))
        return replace(suite, siblings={}, sandbox=sandbox)


def _for_both_sides(cases: list[Case], comparison: Comparison) -> case_selection.Chosen:
    parent, candidate = comparison.parent, comparison.candidate
    if parent.name != candidate.name:
        cases = [case_selection.under_either_name(c, {parent.name, candidate.name}) for c in cases]
    if parent.files:
        return cases, []
    return case_selection.fair_without_the_skill(
        cases, {candidate.name, *named_skills(candidate.files)}
    )


def _why_it_is_run(comparison: Comparison) -> Notice:
    """For a skill whose own files are the same on both sides."""
    old, new, name = comparison.parent.used, comparison.candidate.used, comparison.candidate.name
    if comparison.only_triggers:
        rivals = join_truncated(PurePosixPath(place).name for place in comparison.rivals)
        message = (
            f"{name} has not changed, but a new description ({rivals}) could take its prompts."
        )
        return Notice(code="rival_changed", message=message)
    if uses_other_files(comparison):
        paths = join_truncated(sorted(p for p in {*old, *new} if old.get(p) != new.get(p)))
        message = f"{name} has not changed, but files that it uses have ({paths})."
        return Notice(code="used_file_changed", message=message)
    message = "The two sides have the same files, so this shows only the noise."
    return Notice(code="same_skill", message=message)


def _arm(
    side: Side, files: Files, setting: Setting, label: str, agent: NamedAgent | None = None
) -> Arm:
    """The label keeps the sides' calls apart where their files are the same."""
    guest = guest_of(agent) if agent else None
    version = with_secrets_blanked(Package.of(files)).version()
    return Arm(target=Target(side.name, files, version, setting), label=label, guest=guest)


def broken_by_the_change(comparison: Comparison, parent: Files, candidate: Files) -> list[Notice]:
    """The package checks that the change newly fails. One that may be harmless only warns.

    `parent` and `candidate` are what the agent gets on each side.
    """
    if parent:
        old, new = _package(comparison.parent, parent), _package(comparison.candidate, candidate)
        found = review(old, new, comparison.folder.resolve().name, LeakIndex()).new
    elif comparison.only_if_changed:
        new = _package(comparison.candidate, candidate)
        found = findings(new, candidate, comparison.candidate.name, LeakIndex())
    else:
        return []

    def fault(finding: PackageFinding) -> Notice:
        code = _CODES.get(finding.rule, "package_broken")
        return _fault(code, comparison.folder, finding.message)

    own = [
        finding.notice(f"{doubt}, so it does not fail the check of {comparison.folder}.")
        if (doubt := _doubt(finding, parent, candidate))
        else fault(finding)
        for finding in found
        if not finding.advice and (finding.rule != "syntax" or finding.subject in candidate)
    ]
    return [*own, *map(fault, broken_outside(comparison))]


def broken_cases(skill: Path, lost: Mapping[str, str]) -> list[Notice]:
    if not lost:
        return []
    cause = (
        f"{count(len(lost), 'case')} that ran before cannot be run now ({join_truncated(lost)}). "
        f"{first_obstacle(lost)}"
    )
    return [_fault("cases_broken", skill, cause)]


def _fault(code: str, skill: Path, cause: str) -> Notice:
    return Notice(code=code, message=f"The change broke {skill}. {cause.rstrip('.')}.")


def _package(side: Side, given: Files) -> Package:
    """The cases' files are there to be linked to, but blank: a fixture may be broken on purpose."""
    return Package.of(dict.fromkeys(side.files, File(b"")) | given)


def _doubt(finding: PackageFinding, parent: Files, candidate: Files) -> str | None:
    """Why a finding may be harmless. None for a fault."""
    subject = finding.subject
    match finding.rule:
        case "frontmatter" if subject.startswith("field "):
            return "The skill loads with it"
        case "link" if _is_placeholder(subject, parent):
            return "It looks like a placeholder"
        case "secret" if subject in _example_keys(candidate):
            return "It is an example from a manual"
        case "syntax":
            if is_newer_python(candidate[subject].content):
                return "It seems to be for a newer Python than the one that runs this tool"
            if subject not in parent and not _is_in_use(subject, candidate):
                return "It is new, and may be a template"
    return None


def _is_placeholder(link: str, parent: Files) -> bool:
    """`link` is a file's path and then the target. One that led to a file was no placeholder."""
    was_real = any(link.endswith((f" {path}", f"/{path}")) for path in parent)
    return bool(_PLACEHOLDER.search(link)) and not was_real


def _example_keys(files: Files) -> set[str]:
    texts = (file.content.decode(errors="replace") for file in files.values())
    return {text_digest(key) for t in texts for key in secrets_in(t) if is_documented_example(key)}


def _is_in_use(path: str, files: Files) -> bool:
    """Whether it is among the scripts, or another file names it and it has no blanks to fill."""
    if _TEMPLATE.search(path):
        return False
    if path.startswith("scripts/"):
        return True
    name = PurePosixPath(path).name.encode()
    is_named = any(name in file.content for other, file in files.items() if other != path)
    return is_named and not _BLANK.search(files[path].content)
