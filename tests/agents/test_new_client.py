"""A new coding client is one folder and one line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import skillratchet
from skillratchet.skill.secrets import REDACTED
from tests.support import write

SPEC = """
from skillratchet.contracts.clients import ClientSpec

SPEC = ClientSpec(
    name="toy",
    title="Toy CLI",
    agent=f"{__name__}.agent:Toy",
    npm_package="toy-cli",
    login_advice="Run `toy login`",
    key_variables=("TOY_KEY",),
    skills_folder=".toy/skills",
)
"""
AGENT = """
import json
from contextlib import nullcontext
from pathlib import Path

from skillratchet.agents.clients.client import CodingClient, Launch
from skillratchet.agents.clients.toy import SPEC


class Toy(CodingClient):
    spec = SPEC
    sessions_folder = "sessions"

    def secret_files(self):
        return {Path.home() / ".toy.json": json.loads}

    def prepared(self, call):
        return nullcontext(Launch(arguments=call.flags, prompt=call.task.prompt, env={}))

    def read(self, call, events, *, in_time):
        return {"skills_used": list(call.skills)}, events[-1]
"""
PROGRAM = """#!/bin/sh
key=$(cut -d'"' -f4 ~/.toy.json)
printf '{"text": "%s"}' "$* $(cat) $(tail -n 1 .toy/skills/*/SKILL.md) $key"
"""
KEY = "an-ordinary-looking-key"


def test_one_more_client_runs_a_check(tmp_path):
    package = shutil.copytree(Path(skillratchet.__file__).parent, tmp_path / "src/skillratchet")
    write(package / "agents/clients/toy/__init__.py", SPEC)
    write(package / "agents/clients/toy/agent.py", AGENT)
    registry = package / "contracts/clients.py"
    registry.write_text(registry.read_text().replace("_FOLDERS = (", '_FOLDERS = ("toy",'))

    write(tmp_path / "home/.toy.json", {"api_key": KEY})
    write(tmp_path / "work/tea/SKILL.md", "---\nname: tea\ndescription: Tea.\n---\nBoil water.\n")
    wanted = {"kind": "contains", "expected": f"--model small Brew Boil water. {REDACTED}"}
    write(tmp_path / "work/cases.json", [{"id": "a", "input": "Brew", "checks": [wanted]}])
    env = {
        **os.environ,
        "HOME": str(tmp_path / "home"),
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": str(package.parent),
    }

    def run(*words):
        command = [sys.executable, "-c", "from skillratchet.cli import main; main()", *words]
        done = subprocess.run(command, cwd=tmp_path / "work", env=env, capture_output=True)
        return (done.stdout or done.stderr).decode()

    check = ["check", "tea", "--cases", "cases.json", "--agent", "toy:small", "--against", "none"]
    assert "npm install -g toy-cli" in run(*check)
    write(tmp_path / "bin/toy", PROGRAM).chmod(0o755)
    printed = run(*check)
    assert json.loads(printed).get("verdict") == "better", printed
    assert "Toy CLI, Claude Code, Codex" in run("schema", "objective")
