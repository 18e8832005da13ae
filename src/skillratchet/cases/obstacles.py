"""Why a case cannot be run whole. Such a case is left out by name, and the others run."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent
from skillratchet.agents.promptfoo import PROGRAM
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated, one_of
from skillratchet.cases.flag_setup import NO_USER
from skillratchet.cases.suite_builder import keys_that_need_tools
from skillratchet.contracts.cases import Case
from skillratchet.contracts.clients import clients
from skillratchet.trials.attachments import origin_of, read_attachments, source_of
from skillratchet.trials.case_checks import wants_a_judge
from skillratchet.trials.graders.actions import is_routing
from skillratchet.trials.graders.kinds_of_grader import GRADERS

NO_INPUT = "has no `input`. Give it one"
_TOOLCHAIN = re.compile(
    r"(?:^|&& |\$\()(dotnet|pwsh|go|cargo|mvn|gradle|java|npm|npx|node|uv|ruby|az|azd|func|docker) "
)
"""Programs that a machine may well lack, where they start a command."""


def runnable(
    cases: Sequence[Case], agents: Sequence[NamedAgent], source: Path, *, has_a_user: bool = True
) -> tuple[list[Case], dict[str, str]]:
    """Those that can be run whole, and the obstacle of each other one, by its id."""
    lost = _obstacles(cases, agents, source)
    lost = {case.id: NO_USER for case in cases if case.user and not has_a_user} | lost
    if len(lost) == len(cases):
        message = f"No case in {source} can be run. {first_obstacle(lost)}"
        raise Refusal("invalid_cases", message, left_out=lost)
    return [case for case in cases if case.id not in lost], lost


def _obstacles(cases: Sequence[Case], agents: Sequence[NamedAgent], source: Path) -> dict[str, str]:
    faults: dict[str, str | None] = {}

    def unreadable(case: Case) -> str | None:
        for name in {*case.files, *case.hidden_files} - faults.keys():
            faults[name] = _fault_of_a_folder(name, source)
        return next(filter(None, map(faults.get, (*case.files, *case.hidden_files))), None)

    causes = {case.id: obstacle(case, agents, source) or unreadable(case) for case in cases}
    return {name: cause for name, cause in causes.items() if cause}


def first_obstacle(lost: Mapping[str, str]) -> str:
    name = next(iter(lost))
    return f"Case {clip(name)} {lost[name]}."


def left_out_notices(lost: Mapping[str, str]) -> Iterator[Notice]:
    if lost:
        message = f"Left out {count(len(lost), 'case')} ({join_truncated(lost)}). "
        yield Notice(code="cases_left_out", message=message + first_obstacle(lost))


def obstacle(
    case: Case,
    agents: Sequence[NamedAgent],
    source: Path,
    exists: Callable[[Path], bool] = os.path.exists,
) -> str | None:
    """Why the case cannot be run, in words that follow its name."""
    names = (*case.files, *case.hidden_files)
    if absent := [origin_of(name) for name in names if not exists(source_of(name, source))]:
        return f"names {clip(absent[0])}, which does not exist. Add that, or correct its path"
    if case.unsupported:
        return unsupported_part(case)
    if not text_of(case.given).strip():
        return NO_INPUT
    if is_ungraded(case) and not is_routing(case):
        keys = "`expectations`, `expected`, `checks` or `should_trigger`"
        return f"has nothing to grade it by. Give it {keys}"
    if program := next((name for name in _programs_of(case) if not shutil.which(name)), None):
        return f"needs `{program}`, which is not on PATH. Install that"
    kinds = [str(check.get("kind")) for check in case.checks]
    asked = [kind for kind in kinds if kind in GRADERS.built_in and GRADERS.load(kind).needs_tools]
    asked += keys_that_need_tools(case)
    without_tools = next((a for a in agents if not AGENTS.load(a.settings.kind).has_tools), None)
    if asked and without_tools:
        return (
            f"has `{asked[0]}`, which needs tools, and {without_tools.name} has none. Use an agent "
            f"such as {one_of(clients())}"
        )
    return None


def unsupported_part(case: Case) -> str | None:
    parts = ", ".join(case.unsupported)
    return f"has {parts}, which we cannot run. Mend or remove that" if parts else None


def is_ungraded(case: Case) -> bool:
    return not (case.checks or case.expected.strip() or wants_a_judge(case))


def _programs_of(case: Case) -> Iterator[str]:
    """Those without which its set-up or a check would fail, whatever the agent did."""
    commands = [c["command"] for c in case.checks if isinstance(c.get("command"), list)]
    yield from (PROGRAM for command in commands if command[:1] == [PROGRAM])
    lines = (str(command[2]) for command in commands if command[1:2] == ["-c"] and command[2:])
    for line in (*case.setup, *lines):
        yield from _TOOLCHAIN.findall(line)


def _fault_of_a_folder(name: str, source: Path) -> str | None:
    """Such as its size, or a link that leads out of it."""
    try:
        if source_of(name, source).is_dir():
            read_attachments([Case("", files=(name,))], [source])
    except Refusal as refusal:
        return refusal.message.removeprefix("Case  ").rstrip(".")
    return None
