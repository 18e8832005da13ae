"""What makes two commands the same check, and which stored trials a resumed one may keep."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.version import TOOL_VERSION
from skillratchet.cases.answer_places import companions_of
from skillratchet.checking.planned import PlannedCheck
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import Settings
from skillratchet.experiment.freezing import freeze
from skillratchet.skill.credentials import settings_near
from skillratchet.skill.secret_values import is_named_secret
from skillratchet.skill.secrets import redacted
from skillratchet.trials.arms import TrialSpec
from skillratchet.trials.call import CallKey, CallResult
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.case_checks import is_plain
from skillratchet.trials.grading import grading_keys
from skillratchet.trials.runner import Runner
from skillratchet.workspace.journal import IndexedCall

_TERMINAL = re.compile(
    r"_|_P9K.*|__CF.*|(?:OLD)?PWD|SHLVL|SHELL|(?:MAN|INFO|F)?PATH|PS\d|PROMPT_COMMAND|HIST[A-Z]+"
    r"|COLUMNS|LINES|TERM(?:INAL|INATOR|INFO|CAP)?(?:_.*)?|(?:NO_|FORCE_|CLI)COLOR|COLOR(?:TERM|FGBG)"
    r"|LS_?COLORS|LESS.*|PAGER|EDITOR|VISUAL|BROWSER|(?:WAYLAND_)?DISPLAY|XAUTHORITY|WINDOW(?:ID)?"
    r"|STY|TMUX.*|ZELLIJ.*|ZDOTDIR|TMPDIR|TE?MP|LANG|LC_.*|MOTD_SHOWN|SECURITYSESSIONID|VIRTUAL_ENV.*"
    r"|(?:SSH|GPG|XDG|XPC|DBUS|DESKTOP|GNOME|KONSOLE|VTE|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|WARP"
    r"|WT|WSL|VSCODE|CURSOR|GIT|DIRENV|STARSHIP|ATUIN|_*MISE|FNM|NVM|_?CONDA|UV|PRE_COMMIT)_.*"
    r"|.*_(?:PID|TTY|SOCK|SESSION|SESSION_ID)"
    + "".join(f"|{name}" for spec in clients().values() for name in spec.session_variables)
)
_CI_RUN = re.compile(
    r"CI|HOSTNAME|INVOCATION_ID|JOURNAL_STREAM|TRACEPARENT|Image(?:OS|Version)|PYTEST_CURRENT_TEST"
    r"|(?:CI|GITHUB|RUNNER|ACTIONS|GITLAB|CIRCLE|BUILDKITE|BITBUCKET|TRAVIS|JENKINS|BUILD)_.*"
    r"|SYSTEM_(?:JOB|PLAN|TASK|TIMELINE|PHASE|STAGE).*|ACTION_FOLDER|INPUT_.*"
    r"|JOB_(?:ID|URL)|EXECUTOR_NUMBER|NODE_NAME|AGENT_(?:ID|NAME|MACHINENAME)|RUN_\w*DISPLAY_URL"
)
_ACCESS = re.compile(
    r"(?i)(?:.*_)?(?:API_?KEY|TOKEN|SECRET|PASSWORD|PROXY)|.*CREDENTIAL_EXPIRATION"
)
"""What is mended after an outage. A key is told by its name too, as the bad one may be empty."""
_HALF_A_PAIR = "the check broke off before the other side of its pair had a result"
_GRADED_AGAIN = "a program gave this grade before the check broke off"


def _agent_environment(folders: list[Path]) -> list[str]:
    """This process's variables, and those in the `.env` files near the folders.

    Any may change what an agent does, as the one that names its model would. An unknown variable
    counts, since starting a check again costs less than a wrong verdict.
    """
    settings = [*sorted(os.environ.items()), *(s for f in folders for s in settings_near(f))]
    return [
        os.fsencode(f"{name}={redacted(value, known=())}").hex()
        for name, value in settings
        if _matters(name, value)
    ]


def _matters(name: str, value: str) -> bool:
    if _ACCESS.fullmatch(name) or is_named_secret(name, value):
        return False
    return "MODEL" in name.upper() or not (_TERMINAL.fullmatch(name) or _CI_RUN.fullmatch(name))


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
            _agent_environment(
                [check.folder, check.suite.folder, *([guest.base] if guest else [])]
            ),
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
