"""The files that a user's own agent relies on besides its scripts, as far as their names show."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skillratchet.contracts.evaluation import Settings
from skillratchet.evaluation.agents import AGENTS

_SETTINGS_FILES = (".json", ".yaml", ".yml", ".toml", ".ini", ".md")
"""Any other file in a command may be a log, which differs after every call."""


def companions_of(agent: Settings, base: Path) -> list[str]:
    """From `base`: the settings files in its command, and the modules that its scripts name."""
    words = (getattr(agent, "command", None) or [])[1:]
    files = {base / w for w in words if w.endswith(_SETTINGS_FILES) and os.path.isfile(base / w)}
    waiting = [base / name for name in AGENTS.create(agent).scripts(base)]
    scripts = set(waiting)
    while waiting:
        found = set(_modules_named_in(waiting.pop())) - files - scripts
        files |= found
        waiting += found
    return sorted(os.path.relpath(path.resolve(), base.resolve()) for path in files)


def _modules_named_in(script: Path) -> Iterator[Path]:
    """Those beside it, in its own language."""
    if script.suffix and script.is_file():
        names = set(re.findall(r"[\w-]+", script.read_text(errors="replace")))
        beside = script.parent.glob(f"*{script.suffix}")
        yield from (path for path in beside if path.stem in names and path.is_file())
