"""The skills of a portfolio, each with what is to be run for it, before any call is made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.finding import find_own_cases, owners_of, read_own_cases
from skillratchet.cases.readers.case_files import CaseFile, read_case_file
from skillratchet.cases.skill_search import find_skills, is_skill
from skillratchet.checking.case_selection import asks_only_which_skill
from skillratchet.checking.comparisons import Comparison, Unchecked, against_nothing
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.portfolio.advice import TextTokens
from skillratchet.checking.prepare import Preparer
from skillratchet.checking.run_check import CheckRequest
from skillratchet.contracts.cases import Case
from skillratchet.skill.target import split_withheld


@dataclass
class Member:
    folder: Path
    name: str
    text: TextTokens = field(default_factory=lambda: TextTokens.of({}))
    work: list[PlannedCheck] = field(default_factory=list)
    """Against no skill, under `--agent` and then any `--against-agent`. Empty with no such case."""
    triggers: PlannedCheck | None = None
    """The cases that ask only which skill is used. It has the one arm, with the skill."""
    fault: Refusal | None = None
    notices: list[Notice] = field(default_factory=list)

    @property
    def path(self) -> str:
        return well_formed(str(self.folder))

    @property
    def checks(self) -> list[PlannedCheck]:
        return [*self.work, *filter(None, [self.triggers])]


@dataclass(frozen=True)
class _SharedCases:
    """A file for several skills. A case in it belongs to the skill that it names."""

    source: Path
    read: CaseFile

    def of(self, skill: str) -> list[Case]:
        return [case for case in self.read.cases if skill in owners_of(case)]


def members_of(path: Path, request: CheckRequest) -> tuple[list[Member], list[Notice]]:
    """One skill's fault is kept to that skill. With nothing else to run, it is a refusal."""
    if not (folders := find_skills([path])):
        raise Refusal(
            "invalid_skill_root",
            f"There is no SKILL.md in or under {path}. Give a folder of skills, a plug-in or one "
            "skill.",
        )
    shared = _shared_cases(path, folders, request.case_file)
    preparers, members = _preparers(request), []
    for found in against_nothing(folders, as_wholes=False):
        request.storage.require_outside(found.folder)
        if isinstance(found, Unchecked):
            members.append(Member(found.folder, well_formed(found.folder.resolve().name)))
            members[-1].fault = found.refusal
            continue
        text = TextTokens.of(split_withheld(found.candidate.files, ())[0])
        members.append(member := Member(found.folder, found.candidate.name, text))
        try:
            _plan(member, found, preparers, shared)
        except Refusal as refusal:
            member.work, member.triggers, member.fault = [], None, refusal
    faults = [member.fault for member in members if member.fault]
    if faults and not any(member.checks for member in members):
        raise faults[0]
    return members, list(_unowned(shared, members, is_named=bool(request.case_file)))


def _preparers(request: CheckRequest) -> list[Preparer]:
    """One for each agent. The same model plays the user for both."""
    setups = [setup := request.setup]
    if other := request.other_agent:
        setups.append(replace(setup, agent=other, user=setup.plays_the_user))
    return [Preparer(each, request.case_file, request.comment, request.storage) for each in setups]


def _shared_cases(path: Path, folders: Sequence[Path], named: Path | None) -> _SharedCases | None:
    if named:
        source = named if len(folders) > 1 else None
    else:
        source = find_own_cases(path) if path.is_dir() and not is_skill(path) else None
    return _SharedCases(source, read_case_file(source)) if source else None


def _plan(
    member: Member,
    comparison: Comparison,
    preparers: Sequence[Preparer],
    shared: _SharedCases | None,
) -> None:
    """A skill's own cases come before those of its folder, and `--cases` before both."""
    source = preparers[0].case_file or find_own_cases(member.folder)
    if shared and (source is None or source.resolve() == shared.source.resolve()):
        source, read, cases = shared.source, shared.read, shared.of(member.name)
    elif source:
        named = preparers[0].case_file
        read = read_case_file(named) if named else read_own_cases(member.folder, source)
        cases = read.cases
    else:
        return
    if work := [case for case in cases if not asks_only_which_skill(case, member.name)]:
        member.work = [each.for_cases(comparison, source, read, work) for each in preparers]
        member.notices += (notice for check in member.work for notice in check.notices)
    if triggers := [case for case in cases if asks_only_which_skill(case, member.name)]:
        both = replace(comparison, parent=comparison.candidate)
        check = preparers[0].for_cases(both, source, read, triggers)
        member.triggers = replace(check, arms=check.arms[1:], only_triggers=True)
        member.notices += (notice for notice in check.notices if notice.code != "same_skill")


def _unowned(
    shared: _SharedCases | None, members: Sequence[Member], *, is_named: bool
) -> Iterator[Notice]:
    if not shared:
        return
    names = {member.name for member in members}
    ids = [case.id for case in shared.read.cases if names.isdisjoint(owners_of(case))]
    why = "A case for several skills needs an `expected_skill` that names one of them."
    if is_named and len(ids) == len(shared.read.cases):
        raise Refusal("invalid_cases", f"No case in {shared.source} is for these skills. {why}")
    if ids:
        message = f"Left out {count(len(ids), 'case')} of {shared.source} ({join_truncated(ids)})."
        yield Notice(code="cases_left_out", message=f"{message} {why}")
