"""A project with one skill, its cases and a scripted agent, as a newcomer has it."""

import json
import shlex
import shutil
import sys

from tests.support import SKILL, cli_text, tree, write

AGENT = """
import json, os, re, sys
from pathlib import Path

def answer(request):
    with open(os.environ["CALLS"], "a") as calls:
        print(request["case_id"], file=calls)
    own, task = Path(request["skill_dir"]), str(request["input"])
    if os.environ.get("BROKEN"):
        raise RuntimeError("no licence")
    topic = re.search(r"topic\\w+", task)[0]
    used = [
        path.parent.name
        for path in sorted(own.parent.glob("*/SKILL.md"))
        if topic in re.search("description: .*", path.read_text())[0]
    ]
    files = [path.read_text() for path in Path(own.parent.parent).rglob("*.dat")]
    reply = "known" if topic in (own / "SKILL.md").read_text() else "no idea"
    loaded = used if "Route" in task or os.environ.get("UNLOADED") else [own.name]
    return {"output": " ".join([reply, *files]), "cost": 0.02, "skills_used": loaded}

if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin))))
"""


def rows(size, **more):
    """The skill gets a case right once it names the case's topic."""
    return [
        {
            "id": f"case-{n}",
            "input": f"{noise(n)} on topic{'ab'[n % 2]}",
            "expected": "known",
            **more,
        }
        for n in range(size)
    ]


def noise(n):
    return f"{pow(7, n + 40, 10**30):x}"


class Project:
    def __init__(self, root):
        self.root, self.skill = root, root / "skills/helper"
        self.workspace = root / "workspaces/helper"
        write(self.skill / "SKILL.md", SKILL)
        write(self.skill / "references/notes.md", "Notes\n")
        write(root / "agent.py", AGENT)
        write(
            root / "agent.json", {"kind": "command", "command": [sys.executable, "-S", "agent.py"]}
        )
        self._calls = write(root.parent / "calls", "")

    @property
    def calls(self):
        return self._calls.read_text().split()

    def with_cases(self, cases):
        write(self.skill / "evals/cases.json", cases)
        return self

    def start(self, *flags, skill="skills/helper", status=0):
        return self.do("start", skill, "--agent", self.root / "agent.json", *flags, status=status)

    def do(self, *words, status=0):
        found, out, err = cli_text(*words)
        assert found == status, out + err
        return json.loads(out)

    def refused(self, code, *flags, status=2, **keywords):
        """The message, once it is sure that the project is as it was."""
        before = tree(self.root), sorted(self.root.rglob("*"))
        error = self.start(*flags, status=status, **keywords)["error"]
        assert (error["code"], "\n" in error["message"]) == (code, False), error
        assert (tree(self.root), sorted(self.root.rglob("*"))) == before
        return error["message"]

    def paste(self, command):
        program, *words = shlex.split(command)
        assert program == "optimize-skill"
        return self.do(*words)

    def edited(self, old, new, name="edit"):
        copy = shutil.copytree(self.skill, self.root / name, dirs_exist_ok=True)
        return write(copy / "SKILL.md", (copy / "SKILL.md").read_text().replace(old, new)).parent

    def stage(self, old, new, workspace=None, status=0):
        flags = ["--candidate-root", self.edited(old, new), "--hypothesis", "It should help"]
        return self.do("stage", "--workspace", workspace or self.workspace, *flags, status=status)

    def attempt(self, old, new, workspace=None):
        name = self.stage(old, new, workspace)["candidate_id"]
        where = ["--workspace", workspace or self.workspace]
        return self.do("decide", *where, "--candidate-id", name, "--jobs", 2)
