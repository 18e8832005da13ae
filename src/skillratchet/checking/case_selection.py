"""Which of a skill's cases a check runs, and what the change did to them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.text import decode
from skillratchet.cases.answer_files import Files, paths_in
from skillratchet.cases.finding import find_own_cases
from skillratchet.cases.flag_setup import has_an_answer
from skillratchet.cases.gathering import gathered_id
from skillratchet.cases.obstacles import is_ungraded, obstacle
from skillratchet.cases.readers.case_files import CaseFile, read_case_file
from skillratchet.cases.skill_search import plugin_around
from skillratchet.checking.base_commit import BaseCommit
from skillratchet.checking.comparisons import Comparison
from skillratchet.contracts.cases import Case, CaseEntry
from skillratchet.contracts.evaluation import Settings
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.skill.leaks import texts_of
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.target import PLUGIN_MANIFEST
from skillratchet.skill.words import words
from skillratchet.trials.attachments import source_of
from skillratchet.trials.graders.actions import calls_for, is_routing
from skillratchet.trials.jobs import temporary_folder
from skillratchet.workspace.disk import put_file
from skillratchet.workspace.handle import Workspace

Chosen = tuple[list[Case], list[Notice]]
_AGREES = "The response agrees with the reference answer."

Phrase = tuple[str, ...]
_WINDOW = 8
_STRIDE = 2
_CODE = re.compile(r"(?=(?:\D*\d){3}).{5,}")
"""A word such as an order's number, by which a pasted table can look a case up."""
_COMMON = 3
"""What this many inputs share is a template or a label, which an honest skill may well hold."""


def unsealed(
    cases: Sequence[Case], experiments: Sequence[Workspace], source: Path, skill: str
) -> Chosen:
    """Without those that are marked `split: test`, or that an experiment has sealed.

    An experiment on a whole folder or plug-in knows the skill's cases by longer ids.
    """
    kept, holders = [case for case in cases if case.split != "test"], []
    for experiment in experiments:
        index = CaseIndex(experiment.registry.test.cases, sealed=True)
        rest = [
            case
            for case in kept
            if not index.find(case.entry())
            if not index.find(CaseEntry(gathered_id(skill, case.id)))
        ]
        if len(rest) < len(kept):
            holders.append(experiment.root)
        kept = rest
    test = f"the final test of {join_truncated(holders)}" if holders else "a final test"
    if not kept:
        raise Refusal(
            "invalid_cases", f"Every case in {source} is kept for {test}. Name others with --cases."
        )
    if len(kept) == len(cases):
        return kept, []
    message = f"Left out {count(len(cases) - len(kept), 'case')} that {test} needs unseen."
    return kept, [Notice(code="test_cases_left_out", message=message)]


def graded_apart(cases: Sequence[Case], grader: Settings | None) -> list[Case]:
    """In a mixed file, what one case's answer calls for is asked of that case and no other."""
    kind = grader and grader.kind
    has_text = any(has_an_answer(case) and not isinstance(case.wanted, dict) for case in cases)

    def apart(case: Case) -> Case:
        if kind == "judge" and has_an_answer(case):
            return replace(case, rubric=(_AGREES,))
        if kind == "exact" and has_text and has_an_answer(case) and isinstance(case.wanted, dict):
            checks = (*case.checks, {"kind": "exact", "expected": case.wanted})
            return replace(case, expected="", written=(case.written[0], None), checks=checks)
        return case

    return list(map(apart, cases))


def under_either_name(case: Case, names: Collection[str]) -> Case:
    """For a renamed skill: a demand to use it, or not to, is about whichever name a side has."""
    about_it = [c for c in case.checks if c.get("kind") == "skill_used" and c.get("name") in names]
    demands = [not check.get("negate") for check in about_it]
    if case.expected_skill in names:
        demands.append(True)
    demands += [False for name in case.forbidden_skills if name in names]
    return replace(
        case,
        should_trigger=demands[0] if demands else case.should_trigger,
        expected_skill=None if case.expected_skill in names else case.expected_skill,
        forbidden_skills=tuple(name for name in case.forbidden_skills if name not in names),
        checks=tuple(check for check in case.checks if check not in about_it),
    )


def fair_without_the_skill(cases: Sequence[Case], skills: Collection[str]) -> Chosen:
    """A side with no skill cannot load one, so neither side is asked to.

    A suite's file of trigger tests goes whole, as having no skill is sure to win its other half.
    """
    eased = [_eased(case, skills) for case in cases]
    pairs = zip(cases, eased, strict=True)
    if not (emptied := [now for case, now in pairs if now != case and is_ungraded(now)]):
        return eased, []
    ids, files = {case.id for case in emptied}, {case.sources for case in emptied if case.sources}
    lost = [c.id for c in eased if c.id in ids or (is_ungraded(c) and c.sources in files)]
    message = (
        f"Left out {count(len(lost), 'case')} ({join_truncated(lost)}): whether the skill is "
        "loaded is all that is asked there, and a side with no skill has none to load."
    )
    kept = [case for case in eased if case.id not in lost]
    if all(map(is_ungraded, kept)):
        kept = []  # only near misses are left
    return kept, [Notice(code="trigger_cases_left_out", message=message)]


def as_triggers(cases: Sequence[Case], skill: str, agent: NamedAgent) -> list[Case]:
    """The cases that are meant for the skill, asking only whether the agent picks it.

    If none says so, any case's prompt will do. A program may not tell which skill it used, so it
    gets those whole, and a prompt that was taken shows in the work.
    """
    meant = [case for case in cases if case.should_trigger or case.expected_skill == skill]
    if not meant and (kind := AGENTS.load(agent.settings.kind)).has_tools:
        meant = [case for case in cases if calls_for(case, skill)]
        if not kind.sees_skills:
            return meant
    blank: dict[str, Any] = {"rubric": (), "checks": (), "hidden_files": (), "turns": ()}
    return [
        replace(
            case,
            **blank,
            expected="",
            written=(case.written[0], None),
            user=None,
            should_trigger=True,
        )
        for case in meant
    ]


def asks_only_which_skill(case: Case, skill: str) -> bool:
    """Whether all that it checks is the choice of skill, so that it cannot show a skill's worth."""
    eased = _eased(case, [skill])
    return is_ungraded(eased) and (eased != case or is_routing(case))


def only_triggers(skill: Path, left_out: Mapping[str, str]) -> Refusal:
    return Refusal(
        "invalid_cases",
        f"The cases of {skill} ask only whether it is loaded, and a side with no skill has none to "
        "load. Add some that check the work, or compare with another version.",
        left_out=dict(left_out),
    )


def _eased(case: Case, skills: Collection[str]) -> Case:
    def demands_one(check: dict[str, object]) -> bool:
        is_about_one = check.get("kind") == "skill_used" and check.get("name") in skills
        return (is_about_one and not check.get("negate")) or bool(check.get("with_skill_only"))

    return replace(
        case,
        should_trigger=None if case.should_trigger else case.should_trigger,
        expected_skill=None if case.expected_skill in skills else case.expected_skill,
        checks=tuple(check for check in case.checks if not demands_one(check)),
    )


# What a change did to the cases. One that it brought or quotes says nothing of other cases.


def had_cases(comparison: Comparison) -> bool:
    if comparison.touches_its_suite:
        return True
    with _old_copy(comparison) as copy:
        return find_own_cases(copy) is not None


def changed_outside(comparison: Comparison, read: CaseFile) -> bool:
    """Whether a suite outside the skill has gained, lost or altered a case since `--base`."""
    base, source = comparison.base, read.path
    if not base or any(paths_in(comparison.folder, [source])) or not base.touches_suite(source):
        return False
    earlier = earlier_cases(comparison, source) or []
    gone = {case.id for case in earlier} - {case.id for case in read.all_cases}
    return bool(earlier) and bool(gone or any(case not in earlier for case in read.cases))


def earlier_cases(comparison: Comparison, source: Path) -> list[Case] | None:
    """None if nothing tells what they were, as with a copy of the skill that has no cases."""
    base = comparison.base
    try:
        if not (inside := next(paths_in(comparison.folder, [source]), None)):
            return _as_at(base, source.resolve(), comparison.folder.resolve()) if base else None
        with _old_copy(comparison) as copy:
            if path := copy / inside if (copy / inside).exists() else find_own_cases(copy):
                return read_case_file(path).cases
    except Refusal:
        return []
    return [] if base else None


def _as_at(base: BaseCommit, source: Path, skill: Path) -> list[Case] | None:
    """The cases of a suite outside the skill.

    They are read in place, where their links work. Those whose other files have changed since are
    read from a copy of the suite's folder.
    """
    if (content := base.content_of(source) if source.is_file() else None) == b"":
        return []
    if not source.is_relative_to(base.top) or (source.is_file() and content is None):
        return None
    text = content and decode(content, str(source), "invalid_cases")
    cases = read_case_file(source, text or None).cases

    def is_changed(path: str) -> bool:
        place = Path(path).resolve()
        if place == source or not place.is_relative_to(base.top):
            return False
        return (
            bool(base.changes_in(place)) or place.relative_to(base.top).as_posix() in base.changed
        )

    kept = {case.id: case for case in cases if not any(map(is_changed, case.sources))}
    folder, plugin = source if source.is_dir() else source.parent, plugin_around(skill)
    if base.changes_in(folder) - {source.name}:
        declared = [plugin / name for name in (PLUGIN_MANIFEST, ".mcp.json")] if plugin else []
        places = [p for p in (folder, skill, *declared) if p.is_relative_to(base.top)]
        with suppress(Refusal), base.copy_of(places, source) as top:
            old = read_case_file(top / source.relative_to(base.top)).cases
            kept = {case.id: case for case in old} | kept
    return list(kept.values())


def lost_cases(
    comparison: Comparison, cases: Sequence[Case], source: Path, agents: Sequence[NamedAgent]
) -> dict[str, str]:
    """The obstacle of each case that cannot be run, and that could at `--base`."""
    causes = {case.id: cause for case in cases if (cause := obstacle(case, agents, source))}
    if not (causes and (base := comparison.base)):
        return {}

    def existed(path: Path) -> bool:
        if inside := next(paths_in(comparison.folder, [path]), None):
            return any(Path(name).is_relative_to(inside) for name in comparison.parent.files)
        place = path.resolve()
        return os.path.exists(place) or (place.is_relative_to(base.top) and base.had(place))

    earlier = earlier_cases(comparison, source) or []
    ran = [old for old in earlier if not obstacle(old, agents, source, existed)]
    still_run = {(case.input, case.circumstances) for case in cases if case.id not in causes}

    def is_same(old: Case, case: Case) -> bool:
        """An id may be only a position, and two cases may share an input."""
        shared = [old.id == case.id, old.input == case.input]
        return all(shared) or (any(shared) and (old.input, old.circumstances) not in still_run)

    return {
        case.id: causes[case.id]
        for case in cases
        if case.id in causes and any(is_same(old, case) for old in ran)
    }


@contextmanager
def _old_copy(comparison: Comparison) -> Iterator[Path]:
    """On the disk, since a case file may refer to others."""
    with temporary_folder("base-") as copy:
        for path, file in comparison.parent.files.items():
            put_file(copy, path, file)
        yield copy


def quoted_by(cases: Sequence[Case], parent: Files, candidate: Files) -> set[str]:
    """Those whose input, answer or criterion the new side holds more often than the old one."""
    owners: dict[Phrase, list[Case]] = defaultdict(list)
    for case in cases:
        for phrase in {phrase for _, text in texts_of(case) for phrase in _phrases(text)}:
            owners[phrase].append(case)
    added = _counts(owners, candidate, parent) - _counts(owners, parent, candidate)
    telling = (owners[p] for p in added if len({case.input for case in owners[p]}) < _COMMON)
    return {case.id for own in telling for case in own}


def _counts(phrases: Collection[Phrase], files: Files, other: Files) -> Counter[Phrase]:
    """In the files that differ from the other side's."""
    text = " ".join(as_text(f.content) or "" for path, f in files.items() if other.get(path) != f)
    # In a script's strings, accents and line breaks may be escaped.
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    parts = tuple(words(re.sub(r"\\[nrt]", " ", text)))
    sizes = set(map(len, phrases))
    runs = (parts[n : n + size] for size in sizes for n in range(len(parts) - size + 1))
    return Counter(run for run in runs if run in phrases)


def _phrases(text: str) -> Iterator[Phrase]:
    if parts := tuple(words(text)):
        last = max(0, len(parts) - _WINDOW)
        for start in (*range(0, last, _STRIDE), last):
            yield parts[start : start + _WINDOW]
        yield from ((word,) for word in parts if _CODE.fullmatch(word))


def brought_by(comparison: Comparison, cases: Sequence[Case], source: Path) -> set[str]:
    """Those that the old side lacked, or had with another answer or other files."""
    if (earlier := earlier_cases(comparison, source)) is None:
        return set()
    known = set(map(_task, earlier))
    old, new = comparison.parent.files, comparison.candidate.files
    changed = [Path(path) for path in {*old, *new} if old.get(path) != new.get(path)]

    def has_other_files(case: Case) -> bool:
        sources = (source_of(name, source) for name in (*case.files, *case.hidden_files))
        places = list(paths_in(comparison.folder, sources))
        return any(path.is_relative_to(place) for place in places for path in changed)

    return {case.id for case in cases if _task(case) not in known or has_other_files(case)}


def _task(case: Case) -> Case:
    return replace(case, id="", family=None, tags=(), split=None)
