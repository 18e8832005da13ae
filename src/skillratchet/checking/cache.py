"""The stored calls of a check, which resume it if it broke off and show its failures afterwards.

No other check reads them. A verdict then needs no guess about what has changed between two checks.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Model, Notice
from skillratchet.workspace import disk
from skillratchet.workspace.journal import Journal, only_caller
from skillratchet.workspace.user_cache import make_private

FOLDER = "checks"
KEPT_S = 24 * 3600
_ABOUT = "about.json"
_SKILLS = "skills"

State = Literal["unfinished", "finished", "shown"]


class About(Model):
    began: float
    state: State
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
    about: About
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

    def mark(self, state: State, plan: str = "") -> None:
        self.about = About(began=self.about.began, state=state, plan=plan)
        disk.write_file(self.folder / _ABOUT, self.about.to_bytes())


@contextmanager
def open_cache(
    root: Path, identity: str, *, fresh: bool, plan_to_show: str | None
) -> Iterator[CheckCache]:
    """It is empty, unless this very check is unfinished, or finished by `plan_to_show`."""
    make_private(folder := root / FOLDER / identity[:16])
    with ExitStack() as stack:
        try:
            stack.enter_context(only_caller(folder))
        except Refusal as refusal:
            message = (
                "The same check is already running. Wait for that one, or give this one a "
                "--workspace of its own."
            )
            raise Refusal(refusal.code, message) from None
        disk.write_file(folder / ".gitignore", b"*\n")
        _remove_expired(root / FOLDER)
        about = None if fresh else _about(folder)
        if about and not about.is_expired and _is_wanted(about, plan_to_show):
            yield CheckCache(folder, about)
            return
        disk.remove(folder / _SKILLS)
        cache = CheckCache(folder, About(began=time.time(), state="unfinished"))
        cache.mark("unfinished")
        yield cache


def _is_wanted(about: About, plan_to_show: str | None) -> bool:
    return about.state == "unfinished" or (about.state, about.plan) == ("finished", plan_to_show)


def _about(folder: Path) -> About | None:
    with suppress(OSError, ValidationError):
        return About.model_validate_json((folder / _ABOUT).read_bytes())
    return None


def _remove_expired(home: Path) -> None:
    """One that is locked is still running."""
    for folder in home.iterdir():
        if (about := _about(folder)) and about.is_expired:
            with suppress(Refusal, OSError), only_caller(folder):
                disk.remove(folder)
