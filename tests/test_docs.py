"""The manual's recipes run as written, and its lists and links are whole."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from skillratchet.cli.app import program
from skillratchet.contracts.cases import LeakIndex
from skillratchet.skill.checks import findings
from skillratchet.skill.folder import read_skill
from tests.nights import cases
from tests.plugins import install
from tests.support import CHECKOUT, cli, write

DOCS = CHECKOUT / "docs/reference"
AGENT = """
import re, runpy

def answer(skill, text):
    patterns = re.findall(r"^- `(.+)`", (skill / "references/formats.md").read_text(), re.M)
    return runpy.run_path(str(skill / "scripts/normalize.py"))["normalize"](text, patterns)
"""


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_pytest_recipe_from_split_to_finalize(tmp_path):
    recipe = (DOCS / "recipes.md").read_text().split("\n## ")[1]
    shutil.copytree(CHECKOUT / "objectives/date-normalizer", tmp_path, dirs_exist_ok=True)
    shutil.copytree(CHECKOUT / "skills/date-normalizer", tmp_path / "my-skill")
    write(tmp_path / "agent.py", AGENT)
    objective = tmp_path / "objective.yaml"
    write(objective, objective.read_text().partition("evaluation:")[0])
    write(tmp_path / "test_skill.py", blocks(recipe, "python")[0])
    start, *rest = blocks(recipe, "sh")
    script = "\n".join([start, "echo '- `%B %d, %Y`' >>edit/references/formats.md", *rest])
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-1500:] + result.stderr
    assert cli("status", "--workspace", tmp_path / "ws")["state"]["status"] == "finalized"
    assert cli("audit", "--workspace", tmp_path / "ws")["intact"]
    assert "%B %d, %Y" in (tmp_path / "improved/references/formats.md").read_text()


@pytest.mark.parametrize(
    "page", [CHECKOUT / "README.md", *sorted(DOCS.parent.rglob("*.md"))], ids=lambda p: p.name
)
def test_links_and_flags(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    for name, flags in re.findall(
        r"^ *optimize-skill (\w+)([^|#\n]*)", text.replace("\\\n", " "), re.MULTILINE
    ):
        command = program.commands[name]
        command = command.commands[flags.split()[0]] if hasattr(command, "commands") else command
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert set(re.findall(r"(?<= )--[\w-]+", flags)) <= known


@pytest.mark.parametrize("skill", sorted(CHECKOUT.glob("skills/*/")), ids=lambda path: path.name)
def test_our_own_skills_pass_the_package_checks(skill):
    package = read_skill(skill)
    assert findings(package, package.entries, skill.name, LeakIndex()) == []


def test_the_coding_agent_recipe(world, monkeypatch):
    """With a stand-in for the client."""
    [recipe] = [b for b in blocks((DOCS / "nightly.md").read_text(), "sh") if "task=" in b]
    write(world.root / "propose.sh", recipe)
    client = """#!/bin/sh
grep -q trainword0 || exit 1
echo "Know topic2 and topic3." >>helper/SKILL.md
echo 'I added {two} topics. {"hypothesis": "Two topics", "repairs": ["train-2-0"]}'
"""
    write(world.root / "bin/claude", client).chmod(0o755)
    monkeypatch.setenv("PATH", f"{world.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    night = world.do("run", *world.start, "--proposer-command", "sh propose.sh", "--max-calls", 114)
    assert night["accepted_candidates"] == 1


def test_the_plugin_recipe(make_world, tmp_path, monkeypatch):
    page = (DOCS / "plugins.md").read_text()
    [code], [project] = blocks(page, "python"), blocks(page, "toml")
    points = tomllib.loads(project)["project"]["entry-points"]
    install(monkeypatch, tmp_path / "site", "my_graders", code, points)
    for words, rate in ((20, 1), (0, 0)):
        grader = {"kind": "short", "max_words": words}
        world = make_world(f"w{words}", rows=cases()[10:12], grader=grader).begin()
        assert world.do("evaluate")["metrics"]["task_success_rate"] == rate
