"""The event that started the workflow, and how far its code is trusted."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import Refusal

_ALLOWED = ("pull_request", "merge_group", "push", "workflow_dispatch", "schedule")
"""A fork's `pull_request` gets no secrets. It takes write access to start any of the others."""


@dataclass(frozen=True)
class Event:
    name: str
    payload: dict[str, Any]
    repository: str
    actor: str
    ref: str
    sha: str

    @classmethod
    def current(cls) -> Event:
        env = os.environ
        return cls(
            name=env["GITHUB_EVENT_NAME"],
            payload=json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()),
            repository=env["GITHUB_REPOSITORY"],
            actor=env.get("GITHUB_ACTOR", ""),
            ref=env.get("GITHUB_REF", ""),
            sha=env.get("GITHUB_SHA", ""),
        )

    def field(self, path: str) -> str:
        """Such as `pull_request.head.sha`. It is empty if any part is missing or null."""
        value: Any = self.payload
        for key in path.split("."):
            value = (value or {}).get(key)
        return str(value or "")

    @property
    def is_from_fork(self) -> bool:
        """A fork that was deleted has no name, and is still a fork."""
        source = self.field("pull_request.head.repo.full_name")
        return self.name == "pull_request" and source != self.repository

    @property
    def lacks_secrets(self) -> bool:
        return self.is_from_fork or self.actor == "dependabot[bot]"

    @property
    def takes_comments(self) -> bool:
        return self.name == "pull_request" and not self.is_from_fork

    def require_allowed(self) -> None:
        if self.name not in _ALLOWED:
            raise Refusal(
                "usage_error",
                f"This action does not run on {self.name}, where a fork's scripts could run with "
                f"your secrets. Start the workflow on one of: {', '.join(_ALLOWED)}.",
            )
