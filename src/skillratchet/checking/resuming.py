"""What makes two commands the same check, and which stored trials a resumed one may keep."""

import os
from collections.abc import Sequence
from pathlib import Path

from skillratchet.checking.environment import agent_environment
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.evaluation import Settings
from skillratchet.contracts.version import TOOL_VERSION
from skillratchet.evaluation.cache import CallCache
from skillratchet.evaluation.calls import CallKey, CallResult
from skillratchet.evaluation.checks import is_plain
from skillratchet.evaluation.companions import companions_of
from skillratchet.evaluation.freezing import freeze
from skillratchet.evaluation.grading import grading_keys
from skillratchet.evaluation.runner import Runner
from skillratchet.evaluation.trials import TrialSpec
from skillratchet.workspace.call_index import IndexedCall

_HALF_A_PAIR = "the check broke off before the other side of its pair had a result"
_GRADED_AGAIN = "a program gave this grade before the check broke off"


def identity_of(checks: Sequence[PlannedCheck], *, with_paths: bool) -> str:
    """A hash of both sides, the cases, their files, and the agents with their environment."""
    rows = []
    for check in map(PlannedCheck.with_siblings, checks):
        frozen, guest = freeze(check.suite, check.suite.folder), check.arms[0].guest
        row = [
            os.fsencode(check.folder.resolve()).hex() if with_paths else None,
            [[arm.name, arm.version.manifest] for arm in check.arms],
            guest and [guest.settings.identity(), guest.scripts],
            check.suite.evaluation.to_bytes().hex(),
            [check.answer_files, frozen.cases, frozen.files],
            _companions(check.suite.evaluation.agent_or_suite, check.suite.folder),
            guest and _companions(guest.settings, guest.base),
            agent_environment([check.folder, check.suite.folder, *([guest.base] if guest else [])]),
        ]
        rows.append(sha256(canonical(row)))
    return sha256(canonical([TOOL_VERSION, rows]))


def _companions(agent: Settings, folder: Path) -> list[str]:
    """Hashes of the modules and settings files that the agent names. One may choose its model."""
    return [sha256((folder / name).read_bytes()) for name in companions_of(agent, folder)]


def keep_whole_pairs(check: PlannedCheck, runner: Runner, calls: Sequence[IndexedCall]) -> None:
    """Forget all but the pairs whose sides ran together. Programs grade those again, at no cost."""
    cache, cases = runner.cache, check.suite.cases
    begun = [(call.case_id, call.trial) for call in calls if call.role == "agent"]
    for case_id, number in dict.fromkeys(begun):
        if case_id not in cases or not number:
            continue
        specs = [check.spec(side, cases[case_id], number) for side in (0, 1)]
        old, new = (_is_usable(spec, cache) for spec in specs)
        if not (old and new):
            runner.take_back(specs, _HALF_A_PAIR)
            continue
        for key in (key for spec in specs for key in _program_grades(spec, cache)):
            cache.take_back(key, _GRADED_AGAIN)


def _is_usable(spec: TrialSpec, cache: CallCache) -> bool:
    """Whether it has a grade, or can get one without the agent."""
    if (answer := cache.trial(spec.key)) is None:
        return False
    if answer.grade or _is_whole(spec, answer) or cache.get(spec.key.overall):
        return True
    return is_plain(spec.checks) and any(map(cache.get, grading_keys(spec)))


def _program_grades(spec: TrialSpec, cache: CallCache) -> list[CallKey]:
    answer = cache.get(spec.key)
    if answer is None or answer.grade or not _is_whole(spec, answer):
        return []
    return [key for key in grading_keys(spec) if not key.metered and cache.get(key)]


def _is_whole(spec: TrialSpec, answer: CallResult) -> bool:
    """Whether all that its graders see was stored as it was."""
    if answer.original is None:
        return False
    changes = answer.original.files if spec.suite.reads_files(spec.case) else None
    return all(change.whole for change in changes or [])
