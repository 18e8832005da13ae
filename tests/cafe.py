"""A repository of skills that share files, and an agent that picks a skill by its description."""

import json
import os
import subprocess

from tests.support import cli_text, write

AGENT = """
import json, os, re
from pathlib import Path

def answer(request):
    folder, asked = Path(request["skill_dir"]), request["input"]
    home = folder if folder.name == "skills" else folder.parent
    pages = {page.parent: page.read_text() for page in sorted(home.glob("*/SKILL.md"))}
    about = {skill: re.search("description: (.*)", text)[1] for skill, text in pages.items()}
    fitting = [skill for skill in about if asked.split()[0] in about[skill]]
    fitting.sort(key=lambda skill: -len(about[skill]))
    said = [path.read_text() for path in Path().glob("AGENTS.md")]
    for skill in fitting[:1]:
        links = re.findall(r"\\]\\((.*?)\\)", pages[skill])
        places = [skill / link for link in links]
        said += [pages[skill], *(place.read_text() for place in places if place.exists())]
    seen = sorted(str(path) for path in Path().rglob("*") if path.is_file())
    with open(os.environ["CALLS"], "a") as log:
        print(json.dumps({"case": request["case_id"], "files": seen}), file=log)
    return {"output": " ".join(said), "skills_used": [skill.name for skill in fitting[:1]]}

again = answer

def deaf(request):
    return {**answer(request), "output": "Pardon?"}
"""
_THINGS = "baker plumber tutor garden chess band vet school"


def cli(*arguments, status=0):
    """The JSON of a command that may tell of its progress."""
    found, out, err = cli_text(*arguments)
    assert found == status, out + err
    return json.loads(out)


def refused(code, *arguments):
    error = json.loads(cli_text(*arguments)[1])["error"]
    assert error["code"] == code, error
    return error


def page(name, description, body="", more=""):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}\n"


def cases(noun, number=6, **keys):
    things = _THINGS.split()
    return [
        {"id": f"c{n}", "input": f"{noun} for the {things[n % 8]} {things[n // 8]} {n}", **keys}
        for n in range(number)
    ]


class Cafe:
    def __init__(self, root, monkeypatch):
        self.root, self.top = root, root / "repository"
        write(root / "agent/agent.py", AGENT)
        self.agent, self.deaf = (
            write(root / f"agent/{name}.json", {"kind": "python", "callable": f"agent.py:{name}"})
            for name in ("answer", "deaf")
        )
        self.top.mkdir()
        monkeypatch.chdir(self.top)
        monkeypatch.setenv("CALLS", str(root / "calls.log"))

    def write(self, path, content):
        return write(self.top / path, content)

    def skill(self, folder, body="", rows=None, description=None):
        name = folder.rpartition("/")[2]
        self.write(f"{folder}/SKILL.md", page(name, description or name, body))
        if rows:
            self.write(f"{folder}/evals/cases.json", rows)

    def commit(self):
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        identity = "-c", "user.name=a", "-c", "user.email=a@example.com"
        for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "More")):
            subprocess.run(["git", *identity, *words], check=True, env=environment)

    def check(self, *words, status=0):
        words += () if "--against" in words else ("--base", "HEAD")
        return cli("check", *words, "--agent", self.agent, "--trials", 2, status=status)

    def calls(self):
        path = self.root / "calls.log"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return list(map(json.loads, lines))

    def files_seen(self):
        return {path for call in self.calls() for path in call["files"]}
