"""The stored calls of a check, which resume it if it broke off and show its failures afterwards.

No other check reads them, so a verdict needs no guess about what has changed between two checks.
"""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Model, Notice
from skillratchet.base.version import TOOL_VERSION
from skillratchet.cases.answer_places import Surroundings, companions_of
from skillratchet.checking.planned import PlannedCheck
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import Settings
from skillratchet.experiment.exposure import record_shown_cases
from skillratchet.experiment.freezing import freeze
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.skill.credentials import settings_near
from skillratchet.skill.secret_values import is_named_secret
from skillratchet.skill.secrets import redacted
from skillratchet.skill.target import skills_of
from skillratchet.skill.tree import Package
from skillratchet.trials.arms import TrialSpec
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.call import CallKey
from skillratchet.trials.call_cache import CallCache, held
from skillratchet.trials.case_checks import is_plain
from skillratchet.trials.grading import grading_keys
from skillratchet.trials.jobs import temporary_folder
from skillratchet.trials.runner import Runner
from skillratchet.workspace import disk, ledger
from skillratchet.workspace.disk import cache_root, make_private
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import IndexedCall, Journal, only_caller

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

FOLDER = "checks"
KEPT_S = 24 * 3600
_ABOUT = "about.json"
_SKILLS = "skills"

Phase = Literal["unfinished", "paused", "finished", "shown"]
"""One that is `paused` gave a result at a cap. It can be shown again, or carried on."""


class CacheState(Model):
    began: float
    state: Phase
    plan: str = ""
    """A hash of the flags that chose a finished check's trials."""

    @property
    def age_s(self) -> float:
        return time.time() - self.began

    @property
    def is_expired(self) -> bool:
        return not 0 <= self.age_s < KEPT_S

    def is_to_be_shown(self, plan_to_show: str | None) -> bool:
        return self.state in ("paused", "finished") and self.plan == plan_to_show

    def is_wanted(self, plan_to_show: str | None) -> bool:
        can_go_on = self.state in ("unfinished", "paused")
        return not self.is_expired and (can_go_on or self.is_to_be_shown(plan_to_show))


@dataclass
class CheckCache:
    folder: Path
    about: CacheState
    is_replay: bool = False
    """Whether it holds a check that gave its result, and is only shown again."""
    notices: list[Notice] = field(default_factory=list)

    def journal(self, position: int) -> Journal:
        """Of the skill at this position in the check."""
        folder = self.folder / _SKILLS / str(position)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return Journal(folder, None)
        except Refusal:
            return self.emptied(position, "the cache is damaged")

    def has_calls(self, positions: Iterable[int]) -> bool:
        return any(self.journal(position).entries for position in positions)

    def emptied(self, position: int, why: str) -> Journal:
        disk.remove(self.folder / _SKILLS / str(position))
        message = f"Earlier trials were run again, because {why}."
        self.notices.append(Notice(code="cache_not_reused", message=message))
        return self.journal(position)

    def mark(self, state: Phase, plan: str = "") -> None:
        self.about = CacheState(began=self.about.began, state=state, plan=plan)
        disk.write_file(self.folder / _ABOUT, self.about.to_bytes())


@contextmanager
def open_cache(
    root: Path, identity: str, *, fresh: bool, plan_to_show: str | None
) -> Iterator[CheckCache]:
    """It is empty, unless this very check is unfinished, or finished by `plan_to_show`."""
    make_private(folder := root / FOLDER / identity[:16])
    if_busy = (
        "The same check is already running. Wait for that one, or give this one a --workspace of "
        "its own."
    )
    with held(folder, if_busy):
        _remove_expired(root / FOLDER)
        about = None if fresh else _about(folder)
        if about and about.is_wanted(plan_to_show):
            yield CheckCache(folder, about, is_replay=about.is_to_be_shown(plan_to_show))
            return
        disk.remove(folder / _SKILLS)
        cache = CheckCache(folder, CacheState(began=time.time(), state="unfinished"))
        cache.mark("unfinished")
        yield cache


def _about(folder: Path) -> CacheState | None:
    with suppress(OSError, ValidationError):
        return CacheState.model_validate_json((folder / _ABOUT).read_bytes())
    return None


def _remove_expired(home: Path) -> None:
    """One that is locked is still running."""
    for folder in home.iterdir():
        if (about := _about(folder)) and about.is_expired:
            with suppress(Refusal, OSError), only_caller(folder):
                disk.remove(folder)


@dataclass(frozen=True)
class CheckStorage:
    """Where a check keeps its cache, and which experiments' held-out cases it must respect."""

    cache: Path
    is_shared: bool
    """Whether other repositories' skills use the same cache."""
    named: Workspace | None = None
    around: Surroundings = field(default_factory=Surroundings)

    @staticmethod
    def of(workspace: Path | None) -> "CheckStorage":
        """`--workspace` is an experiment, or else a folder for the cache."""
        if workspace is None:
            return CheckStorage(cache_root(), is_shared=True)
        if (workspace / ledger.FILE).is_file():
            return CheckStorage(cache_root(), is_shared=True, named=Workspace(workspace))
        return CheckStorage(workspace, is_shared=False)

    def require_outside(self, skill: Path) -> None:
        if self.cache.resolve().is_relative_to(skill.resolve()):
            raise Refusal(
                "overlapping_roots",
                f"The cache {self.cache} is inside the skill {skill}, so it would become part of "
                "it. Give --workspace a folder outside.",
            )

    def experiments_on(self, skill: Path, names: Collection[str]) -> list[Workspace]:
        """The one that was named, and those in the project whose test is yet to come."""
        named = [self.named] if self.named else []
        roots = {*self.around.survey([skill]).workspaces} - {e.root.resolve() for e in named}
        found = (_if_open_on(Path(os.path.relpath(root)), names) for root in sorted(roots))
        return [*named, *filter(None, found)]

    @property
    def own(self) -> list[Path]:
        """Those that it was told of. No trial may read them."""
        return [self.cache / FOLDER, *([self.named.root] if self.named else [])]

    @contextmanager
    def cache_for(
        self,
        checks: Sequence[PlannedCheck],
        *,
        fresh: bool,
        plan_to_show: str | None,
        command: str = "check",
    ) -> Iterator[CheckCache]:
        """Where the usual place cannot be written, the check goes ahead and keeps nothing."""
        identity = identity_of(checks, with_paths=self.is_shared)
        if command != "check":  # a check must never resume from another command's trials
            identity = sha256(canonical([command, identity]))
        open_in = partial(open_cache, identity=identity, fresh=fresh, plan_to_show=plan_to_show)
        with ExitStack() as stack:
            try:
                cache = stack.enter_context(open_in(self.cache))
            except OSError as error:
                message = (
                    f"The cache cannot be kept in {self.cache} ({error.strerror}). Name a folder "
                    "that you can write in with --workspace."
                )
                if not self.is_shared:
                    raise Refusal("io_error", message) from None
                scratch = stack.enter_context(temporary_folder("check-"))
                cache = stack.enter_context(open_in(scratch))
                cache.notices.append(Notice(code="cache_not_kept", message=message))
            yield cache


def _if_open_on(root: Path, names: Collection[str]) -> Workspace | None:
    """One that cannot be read is in the way only if it is named after this skill."""
    try:
        experiment = Workspace(root)
        start = experiment.state.start
        baseline = experiment.package(start.baseline)
        own = {installed_name(baseline, start.folder), *skills_of(baseline)}
    except (Refusal, OSError):
        if root.name in names:
            raise
        return None
    return experiment if own.intersection(names) and not experiment.state.verdict else None


def record_look(check: PlannedCheck) -> Iterator[Notice]:
    """A check shows how each case went, and an experiment's audit must be able to say so."""
    for experiment in check.experiments:
        index = CaseIndex(experiment.registry.validation)
        if seen := [entry.id for case in check.cases if (entry := index.find(case.entry()))]:
            notices = record_shown_cases(experiment, "check", seen, fingerprint=check.fingerprint)
            for each in notices:
                yield Notice(code=each.code, message=f"{experiment.root}: {each.message}")


# What makes two commands the same check, and which stored trials a resumed one may keep.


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
        folders = [check.folder, check.suite.folder, *([guest.base] if guest else [])]
        row = [
            os.fsencode(check.folder.resolve()).hex() if with_paths else None,
            [[arm.name, arm.version.manifest] for arm in check.arms],
            [sha256(Package.of(arm.target.setting.files).manifest()) for arm in check.arms],
            guest and [guest.settings.identity(), guest.scripts],
            check.suite.evaluation.to_bytes().hex(),
            [check.answer_files, frozen.cases, frozen.files],
            _companions(check.suite.evaluation.agent_or_suite, check.suite.folder),
            guest and _companions(guest.settings, guest.base),
            _agent_environment(folders),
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
        specs = [check.spec(side, cases[case_id], number) for side in range(len(check.arms))]
        usable = [_is_usable(spec, cache) for spec in specs]
        if not all(usable):
            runner.take_back(specs, _HALF_A_PAIR)
            continue
        for key in (key for spec in specs for key in _program_grades(spec, cache)):
            cache.take_back(key, _GRADED_AGAIN)


def _is_usable(spec: TrialSpec, cache: CallCache) -> bool:
    """Whether it has a grade, or can get one without the agent."""
    if (answer := cache.trial(spec.key)) is None:
        return False
    if answer.grade or spec.can_grade_later(answer) or cache.get(spec.key.overall):
        return True
    return is_plain(spec.checks) and any(map(cache.get, grading_keys(spec)))


def _program_grades(spec: TrialSpec, cache: CallCache) -> list[CallKey]:
    answer = cache.get(spec.key)
    if answer is None or answer.grade or not spec.can_grade_later(answer):
        return []
    return [key for key in grading_keys(spec) if not key.metered and cache.get(key)]
