"""The stored calls of a check, which resume it if it broke off and show its failures afterwards.

No other check reads them, so a verdict needs no guess about what has changed between two checks.
"""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Model, Notice
from skillratchet.cases.surroundings import Surroundings
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.resuming import identity_of
from skillratchet.experiment.exposure import record_shown_cases
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.checkpoint import held
from skillratchet.trials.jobs import temporary_folder
from skillratchet.workspace import disk, ledger
from skillratchet.workspace.disk import cache_root, make_private
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal, only_caller

FOLDER = "checks"
KEPT_S = 24 * 3600
_ABOUT = "about.json"
_SKILLS = "skills"

Phase = Literal["unfinished", "finished", "shown"]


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


@dataclass
class CheckCache:
    folder: Path
    about: CacheState
    notices: list[Notice] = field(default_factory=list)

    @property
    def is_replay(self) -> bool:
        """Whether it holds a finished check, which is only shown again."""
        return self.about.state == "finished"

    def journal(self, position: int) -> Journal:
        """Of the skill at this position in the check."""
        folder = self.folder / _SKILLS / str(position)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return Journal(folder, None)
        except Refusal:
            return self.emptied(position, "the cache is damaged")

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
        if about and not about.is_expired and _is_wanted(about, plan_to_show):
            yield CheckCache(folder, about)
            return
        disk.remove(folder / _SKILLS)
        cache = CheckCache(folder, CacheState(began=time.time(), state="unfinished"))
        cache.mark("unfinished")
        yield cache


def _is_wanted(about: CacheState, plan_to_show: str | None) -> bool:
    return about.state == "unfinished" or (about.state, about.plan) == ("finished", plan_to_show)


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
        self, checks: Sequence[PlannedCheck], *, fresh: bool, plan_to_show: str | None
    ) -> Iterator[CheckCache]:
        """Where the usual place cannot be written, the check goes ahead and keeps nothing."""
        identity = identity_of(checks, with_paths=self.is_shared)
        with ExitStack() as stack:

            def opened(root: Path) -> CheckCache:
                return stack.enter_context(
                    open_cache(root, identity, fresh=fresh, plan_to_show=plan_to_show)
                )

            try:
                cache = opened(self.cache)
            except OSError as error:
                message = (
                    f"The cache cannot be kept in {self.cache} ({error.strerror}). Name a folder "
                    "that you can write in with --workspace."
                )
                if not self.is_shared:
                    raise Refusal("io_error", message) from None
                cache = opened(stack.enter_context(temporary_folder("check-")))
                cache.notices.append(Notice(code="cache_not_kept", message=message))
            yield cache


def _if_open_on(root: Path, names: Collection[str]) -> Workspace | None:
    """One that cannot be read is in the way only if it is named after this skill."""
    try:
        experiment = Workspace(root)
        start = experiment.state.start
        name = installed_name(experiment.package(start.baseline), start.folder)
    except (Refusal, OSError):
        if root.name in names:
            raise
        return None
    return experiment if name in names and not experiment.state.verdict else None


def record_look(check: PlannedCheck) -> Iterator[Notice]:
    """A check shows how each case went, and an experiment's audit must be able to say so."""
    for experiment in check.experiments:
        index = CaseIndex(experiment.registry.validation)
        if seen := [entry.id for case in check.cases if (entry := index.find(case.entry()))]:
            for each in record_shown_cases(
                experiment, "check", seen, fingerprint=check.fingerprint
            ):
                yield Notice(code=each.code, message=f"{experiment.root}: {each.message}")
