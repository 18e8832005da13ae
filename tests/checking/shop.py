"""A repository with a six-case skill, and an agent that does as well as the skill's lines say."""

import json
import os
import subprocess

from tests.support import cli_text, write

AGENT = """
import json, os, random, re
from pathlib import Path

def answer(request):
    home, skill = Path(os.environ["WORLD"]), Path(request["skill_dir"])
    text = (skill / "SKILL.md").read_text() if (skill / "SKILL.md").exists() else ""
    seen = sorted(str(path.relative_to(skill)) for path in skill.rglob("*") if path.is_file())
    with (home / "calls.log").open("a") as log:
        print(json.dumps({"case": request["case_id"], "skill": text, "files": seen}), file=log)
    settings = json.loads((home / "world.json").read_text())
    if "error" in settings:
        raise RuntimeError(settings["error"])
    topic = request["input"].split()[0]
    chance = re.search(rf"^{topic} (\\S+)", text, re.MULTILINE)
    luck = random.Random(json.dumps([text, topic, request["trial"], settings.get("seed")]))
    knows = luck.random() < float(chance[1] if chance else 0)
    Path("note.md").write_text(f"about {topic}." if knows else "no idea")
    said = f"It is about {topic}." if knows else "no idea"
    return {"output": said, "skills_used": [skill.name] * bool(text), **settings.get("reply", {})}
"""


def skill_text(chances, name="shop", more=""):
    lines = "".join(f"topic{n} {chance}\n" for n, chance in enumerate(chances))
    return f"---\nname: {name}\ndescription: Knows some topics.\n---\n{lines}{more}"


def cases(number=6, **more):
    return [
        {"id": f"case{n}", "input": f"topic{n} please", "expected": f"about topic{n}.", **more}
        for n in range(number)
    ]


class Shop:
    def __init__(self, root):
        self.root, self.repository = root, root / "repository"
        self.skill = self.repository / "skills/shop"
        write(root / "agent/agent.py", AGENT)
        settings = {"kind": "python", "callable": "agent.py:answer"}
        self.agent = write(root / "agent/agent.json", settings)
        self.set()
        self.write_cases(cases())
        self.edit([1, 1, 1, 1, 0, 0])

    def set(self, **settings):
        write(self.root / "world.json", settings)

    def write_cases(self, rows, name="shop"):
        return write(self.repository / f"skills/{name}/evals/cases.json", rows)

    def edit(self, chances, name="shop", more=""):
        write(self.repository / f"skills/{name}/SKILL.md", skill_text(chances, name, more))

    def git(self, *words):
        identity = "-c", "user.name=a", "-c", "user.email=a@example.com"
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(
            ["git", *identity, *words], cwd=self.repository, env=environment, text=True
        )

    def commit(self):
        if not (self.repository / ".git").exists():
            self.git("init", "--quiet", "-b", "main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "-m", "More")

    def calls(self):
        """Those since it was last asked."""
        path = self.root / "calls.log"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

    def text(self, *flags, status=0):
        flags += () if {"--base", "--against", "--against-agent"} & {*flags} else ("--base", "main")
        found, out, err = cli_text("check", "--agent", self.agent, *flags)
        assert found == status, (out + err)[:1500]
        return out

    def check(self, *flags, status=0):
        return json.loads(self.text(*flags, status=status))

    def one(self, *flags, status=0):
        [skill] = self.check(*flags, status=status)["skills"]
        return skill

    def refused(self, code, *flags, status=2):
        error = self.check(*flags, status=status)["error"]
        assert (error["code"], "\n" in error["message"]) == (code, False), error
        return error["message"]
