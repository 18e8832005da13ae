"""The calls of earlier checks, and when it is sound to use them again.

They are used if all that could change a result is the same, and they are under a day old. A side's
trials are read by number and never looked at beforehand, so the test treats them as fresh ones.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from skillratchet.checking.conditions import conditions_of
from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Model, Notice
from skillratchet.evaluation.cache import CallCache
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.evaluation.trials import Arm
from skillratchet.workspace import disk
from skillratchet.workspace.journal import Journal, only_caller

FOLDER = "checks"
KEPT_S = 24 * 3600
"""A hosted model can change under one name, and nothing here would show it."""
_ABOUT = "about.json"


class About(Model):
    began: float
    parts: dict[str, str]
    """A hash of each thing that the results depend on, under its name in messages."""


@dataclass
class CheckCache:
    """One skill's calls under one set-up."""

    folder: Path
    about: About
    calls: CallCache
    why_not: str | None = None
    """Why earlier results are not used, if there were any."""
    has_other_edits: bool = False
    """Whether the parent's trials may have been run beside another candidate's."""
    notices: list[Notice] = field(default_factory=list)

    @property
    def age_s(self) -> float:
        return time.time() - self.about.began

    def clear(self, why: str | None = None) -> None:
        disk.remove(self.folder)
        self.folder.mkdir(exist_ok=True)
        self.about, self.why_not = About(began=time.time(), parts=self.about.parts), why
        self.has_other_edits = False
        disk.write_file(self.folder / _ABOUT, self.about.to_bytes())
        self.calls = CallCache(Journal(self.folder, None))


def default_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skillratchet"


@contextmanager
def open_cache(
    root: Path, skill: str, suite: EvalSuite, arms: list[Arm], *, fresh: bool
) -> Iterator[CheckCache]:
    """`skill` tells it from others. One command at a time checks a skill."""
    home, parts = root / FOLDER / sha256(os.fsencode(skill))[:16], conditions_of(suite, arms)
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(only_caller(home))
        except Refusal as refusal:
            message = (
                f"Another check of {suite.skill_name} is running. Run this one when that ends, and "
                "it can reuse its trials, or give it a --workspace of its own."
            )
            raise Refusal(refusal.code, message) from None
        disk.write_file(home / ".gitignore", b"*\n")
        earlier = dict(_kept_in(home))
        folder = home / sha256(canonical(parts))[:16]
        about = earlier.get(folder) or About(began=time.time(), parts=parts)
        cache = CheckCache(folder, about, CallCache())
        if folder not in earlier:
            cache.clear(_what_changed(parts, list(earlier.values())))
        elif fresh or not 0 <= cache.age_s < KEPT_S:
            cache.clear(None if fresh else "they are over a day old, and a model can drift")
        else:
            _resume(cache, arms)
        for place, about in earlier.items():
            if place != folder and time.time() - about.began > KEPT_S:
                disk.remove(place)
        yield cache


def _resume(cache: CheckCache, arms: list[Arm]) -> None:
    try:
        journal = Journal(cache.folder, None)
    except Refusal:
        return cache.clear("the cache is damaged")
    parent, candidate = (
        [call for call in journal.entries if call.skill_fingerprint == arm.version.fingerprint]
        for arm in arms
    )
    if not candidate and any(call.overran for call in parent):
        return cache.clear("some ran out of time, which depends on the load at that hour")
    versions = {call.skill_fingerprint for call in journal.entries if call.role == "agent"}
    cache.has_other_edits = bool(versions - {None, *(arm.version.fingerprint for arm in arms)})
    cache.calls = CallCache(journal)
    return None


def _kept_in(home: Path) -> Iterator[tuple[Path, About]]:
    for path in home.glob(f"*/{_ABOUT}"):
        with suppress(ValidationError):
            yield path.parent, About.model_validate_json(path.read_bytes())


def _what_changed(parts: dict[str, str], earlier: list[About]) -> str | None:
    if not (last := max(earlier, key=lambda about: about.began, default=None)):
        return None
    changed = [name for name, value in parts.items() if last.parts.get(name) != value]
    listed = " and ".join(filter(None, [", ".join(changed[:-1]), *changed[-1:]]))
    return f"{listed} changed" if changed else None
