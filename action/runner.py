"""What a step is given by GitHub's runner, and what it says back."""

from __future__ import annotations

import os
import secrets
import subprocess
from typing import IO

_NOT_HANDED_ON = (
    *("GITHUB_TOKEN", "GH_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_", "ACTION_FOLDER"),
    *("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"),
)
"""Tokens, and the files through which a program steers later steps."""


class Refusal(Exception):
    """Ends the action with no verdict. The code is one of `optimize-skill`'s own."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def text_input(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "").strip()


def list_input(name: str) -> list[str]:
    return [line.strip() for line in text_input(name).split("\n") if line.strip()]


def is_on(name: str) -> bool:
    return text_input(name).lower() == "true"


def set_output(name: str, value: object) -> None:
    end = secrets.token_hex(16)
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.write(f"{name}<<{end}\n{value}\n{end}\n")


def add_summary(markdown: str) -> None:
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as file:
        file.write(markdown)


def annotate(level: str, message: str) -> None:
    """The message is kept to one line, so nothing in it can start a workflow command."""
    line = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level} title=Skill check::{line}", flush=True)


def run_untrusted(command: list[str], stdout: IO[bytes] | None = None) -> int:
    """Runs a program with no GitHub token, and logs what it says with workflow commands off."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_HANDED_ON)}
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        # The runner reads the two streams in no fixed order, so all must go down this one.
        return subprocess.call(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=1, env=env)
    finally:
        print(f"\n::{resume}::", flush=True)
