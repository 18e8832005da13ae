"""The calls of earlier checks, and when it is sound to use them again.

They are used if all that could change a result is the same, and they are under a day old. A side's
trials are read by number and never looked at beforehand, so the test treats them as fresh ones.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import ClientAgent, Settings
from skillratchet.contracts.model import Model
from skillratchet.evaluation.cache import CallCache
from skillratchet.evaluation.freezing import freeze
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.evaluation.trials import Arm
from skillratchet.workspace import disk
from skillratchet.workspace.journal import Journal, only_caller

FOLDER = "checks"
KEPT_S = 24 * 3600
"""A hosted model can change under one name, and nothing here would show it."""
_ABOUT = "about.json"
_PROVIDER_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "CODEX_HOME")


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
    home, parts = root / FOLDER / sha256(os.fsencode(skill))[:16], _parts(suite, arms)
    try:
        home.mkdir(parents=True, exist_ok=True)
        disk.write_file(home.parent / ".gitignore", b"*\n")
    except OSError as error:
        raise Refusal(
            "io_error",
            f"The cache cannot be kept in {root} ({error.strerror}). Name a folder that you can "
            "write in with --workspace.",
        ) from None
    with only_caller(home):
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


def _parts(suite: EvalSuite, arms: list[Arm]) -> dict[str, str]:
    frozen, evaluation, guest = freeze(suite, suite.folder), suite.evaluation, arms[0].guest
    own = set(suite.agents[0].scripts(suite.folder))
    agents = [agent.settings for agent in suite.agents] + ([guest.settings] if guest else [])
    parts = {
        "the cases": frozen.cases,
        "the agent": [
            evaluation.agent_or_suite.identity(),
            guest and [guest.settings.identity(), guest.scripts],
            {name: value for name, value in frozen.files.items() if name in own},
        ],
        "the grader": evaluation.grader and evaluation.grader.identity(),
        "a script or a sibling skill": {n: v for n, v in frozen.files.items() if n not in own},
        "the time-out or the sandbox": [evaluation.timeout_s, evaluation.sandbox],
        "the installed client": sorted({*filter(None, map(_installation, agents))}),
        "the provider's settings": [os.environ.get(name) for name in _PROVIDER_VARIABLES],
    }
    return {name: sha256(canonical(value)) for name, value in parts.items()}


def _installation(agent: Settings) -> str | None:
    """It differs after an upgrade."""
    if not isinstance(agent, ClientAgent):
        return None
    program = shutil.which((agent.command or [agent.kind])[0])
    return program and f"{os.stat(program).st_size} {os.stat(program).st_mtime_ns}"
