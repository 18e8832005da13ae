"""One call to a real client, made as a worker makes it."""

import json
import os
import time
from contextlib import closing, contextmanager

import pytest

from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.contracts.evaluation import AgentFile
from skillratchet.skill.tree import File
from skillratchet.trials.jobs import Job, Worker
from tests.clients.mock_api import Shell, Use, script
from tests.clients.offline import CLIENTS, offline
from tests.support import lone_skill, write

both_clients = pytest.mark.parametrize("kind", ["claude", "codex"])
confined_or_not = pytest.mark.parametrize("confined", [False, True], ids=["open", "bubblewrap"])
all_clients = pytest.mark.parametrize("kind", CLIENTS)
SKILLS_FOLDER = {**dict.fromkeys(CLIENTS, ".agents/skills"), "claude": ".claude/skills"}
SCRIPT = b"""#!/usr/bin/env python3
import sys
open(sys.argv[1], "w").write("tallied")
"""


def skill(name, fields="allowed-tools: Read Grep\n"):
    text = f"---\nname: {name}\ndescription: About {name}.\n{fields}---\nThe rules of {name}.\n"
    return {
        "SKILL.md": File(text.encode()),
        "references/notes.md": File(b"Notes"),
        "scripts/tally.py": File(SCRIPT, True),
        "scripts/tally.sh": File(b'echo tallied >"$1"\n'),
    }


def load(kind, name):
    """The step with which a model loads a skill."""
    return {
        "claude": Use("Skill", {"skill": name}),
        "codex": Shell(f"sed -n 1,200p {SKILLS_FOLDER[kind]}/{name}/SKILL.md"),
        "gemini": Use("activate_skill", {"name": name}),
        "opencode": Use("skill", {"name": name}),
        "copilot": Use("skill", {"skill": name}),
    }[kind]


def view(kind, path):
    """The step with which a model reads a file, without its shell if it can."""
    return {
        "claude": Use("Read", {"file_path": str(path)}),
        "codex": Shell(f"cat {path}"),
        "gemini": Use("read_file", {"file_path": str(path)}),
        "opencode": Use("read", {"filePath": str(path)}),
        "copilot": Use("view", {"path": str(path)}),
    }[kind]


def create(kind, path):
    """The step with which a model writes a file, without its shell."""
    patch = f"*** Begin Patch\n*** Add File: {path}\n+made\n*** End Patch"
    return {
        "claude": Use("Write", {"file_path": str(path), "content": "made\n"}),
        "codex": Use("exec", f"text(await tools.apply_patch({patch!r}))"),
        "gemini": Use("write_file", {"file_path": str(path), "content": "made\n"}),
        "opencode": Use("write", {"filePath": str(path), "content": "made\n"}),
        "copilot": Use("create", {"path": str(path), "file_text": "made\n"}),
    }[kind]


class Trials:
    def __init__(self, root, api, worker):
        self.root, self.api, self._worker = root, api, worker
        self.home, self.folder = root / "home", root / "tmp/trials/task"
        self.folder.parent.mkdir()

    def run(
        self, kind, *steps, prompt="Go.", args=(), confined=False, model=None, command=None, **job
    ):
        """A trial of the skill `helper`, unless `job` says otherwise."""
        self.api.model = script(*steps)
        self.api.requests.clear()
        settings = {"kind": kind, "args": list(args), "model": model, "command": command}
        defaults = {
            "agent": AgentFile.model_validate({"agent": settings}).agent,
            "request": {"case_id": "a", "trial": 1, "input": prompt},
            "timeout_s": 120,
            "base": self.root / "base",
            "target": lone_skill("helper", skill("helper")),
            "folder": self.folder,
            "sandbox": Sandbox() if confined else None,
            "hiding": None if confined else Hiding(),
        }
        return self._worker.perform(Job(**defaults | job))

    def ask(self, kind, *steps, prompt="Judge this.", **job):
        """A call for an opinion, in the folder as it is."""
        self.folder.mkdir(exist_ok=True)
        request = {"input": prompt}
        return self.run(kind, *steps, request=request, target=None, is_prepared=True, **job)

    def configure_codex(self, top="", provider=""):
        config = self.home / ".codex/config.toml"
        config.write_text(f"{top}\n{config.read_text()}{provider}\n")

    def log_in_to_claude(self):
        login = {
            "accessToken": "dummy-login",
            "refreshToken": "dummy-renewal",
            "expiresAt": 1000 * int(time.time() + 86400),
            "scopes": ["user:inference", "user:profile"],
            "subscriptionType": "max",
        }
        return write(self.home / ".claude/.credentials.json", {"claudeAiOauth": login})

    def without_retries(self):
        os.environ["CLAUDE_CODE_MAX_RETRIES"] = "0"
        self.configure_codex(provider="request_max_retries = 0\nstream_max_retries = 0")
        self.add_settings(".gemini/settings.json", general={"maxAttempts": 1})

    def add_settings(self, name, **settings):
        """Adds to a JSON file in the home folder."""
        path = self.home / name
        write(path, {**(json.loads(path.read_text()) if path.exists() else {}), **settings})


@contextmanager
def real_trials(root):
    (root / "base").mkdir()
    with offline(root) as api, closing(Worker()) as worker:
        yield Trials(root, api, worker)
