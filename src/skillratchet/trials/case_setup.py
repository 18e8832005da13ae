"""A case's `setup`: shell commands that prepare a trial's folder before any skill is put there."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from skillratchet.agents.interface import AgentOutput, AgentTask
from skillratchet.base.phrases import clip
from skillratchet.skill.git import OF_A_HOOK

_AUTHOR = {"NAME": "User", "EMAIL": "user@example.com"}


def git_variables(folder: Path) -> dict[str, str]:
    """With these, git commits in the trial's folder the same way on every machine."""
    return {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent),
        **{f"GIT_{who}_{key}": v for who in ("AUTHOR", "COMMITTER") for key, v in _AUTHOR.items()},
    }


def failure_of_setup(task: AgentTask, commands: Sequence[str]) -> AgentOutput | None:
    """Runs each in a shell of its own, within the task's confinement and time-out."""
    shell, deadline = shutil.which("bash") or "/bin/sh", time.monotonic() + task.timeout_s
    for command in commands:
        # In a git hook, those variables would point the command at the user's own repository.
        script = f"unset {' '.join(OF_A_HOOK)}\n{command}"
        done = replace(task, timeout_s=deadline - time.monotonic()).run([shell, "-ec", script])
        if done.status != 0:
            cause = "ran out of time" if done.status is None else f"failed ({done.failure})"
            error = f"the set-up command `{clip(command, 200)}` {cause}"
            return AgentOutput(error=error, crashed=False, broken_setup=True, log=done.stderr)
    return None


def hide_from_git(folder: Path, installed: Iterable[str]) -> None:
    """Keeps what we install out of the status of a repository that the set-up made."""
    place = folder / ".git/info/exclude"
    if (folder / ".git").is_dir() and place.resolve().is_relative_to(folder.resolve()):
        place.parent.mkdir(exist_ok=True)
        patterns = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in installed)
        with place.open("a", encoding="utf-8") as stream:
            stream.writelines(f"\n/{pattern}" for pattern in patterns)
