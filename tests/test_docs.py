"""The manual's recipes run as written, and its links are whole."""

import functools
import itertools
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from skillratchet.cli.app import program
from skillratchet.contracts.cases import LeakIndex
from skillratchet.skill.folder import read_skill
from skillratchet.skill.package_checks import findings
from tests.nights import cases
from tests.plugins import install
from tests.support import CHECKOUT, cli, write

DOCS, HOW_TO = CHECKOUT / "docs/reference", CHECKOUT / "docs/how-to"
NOT_OURS = ("fixtures", "build", "dist", "venv", "node_modules")
MARKDOWN = MarkdownIt().enable("table")
AGENT = """
import re, runpy

def answer(skill, text):
    patterns = re.findall(r"^- `(.+)`", (skill / "references/formats.md").read_text(), re.M)
    return runpy.run_path(str(skill / "scripts/normalize.py"))["normalize"](text, patterns)
"""


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.slow
def test_the_pytest_recipe_from_split_to_finalize(tmp_path):
    recipe = (HOW_TO / "use-my-own-evaluator.md").read_text()
    shutil.copytree(CHECKOUT / "objectives/date-normalizer", tmp_path, dirs_exist_ok=True)
    shutil.copytree(CHECKOUT / "skills/date-normalizer", tmp_path / "my-skill")
    write(tmp_path / "agent.py", AGENT)
    objective = tmp_path / "objective.yaml"
    write(objective, objective.read_text().partition("evaluation:")[0])
    write(tmp_path / "test_skill.py", blocks(recipe, "python")[0])
    compare, start, *rest = blocks(recipe, "sh")
    edit = "echo '- `%B %d, %Y`' >>edit/references/formats.md"
    runs = "cp best.xml before.xml; cp c0001.xml after.xml"
    script = "\n".join([start, edit, *rest, runs, compare])
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-1500:] + result.stderr
    assert '"verdict": "better"' in result.stdout
    assert cli("status", "--workspace", tmp_path / "ws")["state"]["status"] == "finalized"
    assert cli("audit", "--workspace", tmp_path / "ws")["intact"]
    assert "%B %d, %Y" in (tmp_path / "improved/references/formats.md").read_text()


def pages():
    """All the project's Markdown, but for fixtures and what is made by running it."""
    for folder, folders, files in os.walk(CHECKOUT):
        unread = folders if folder == str(CHECKOUT / "workspaces") else NOT_OURS
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in unread)
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".md"))


def links(text):
    """The path and anchor of each link or image that stays in the repository."""
    inline = (child for token in MARKDOWN.parse(text) for child in token.children or ())
    addresses = (urlsplit(a) for t in inline if (a := t.attrGet("href") or t.attrGet("src")))
    return [(unquote(a.path), unquote(a.fragment)) for a in addresses if not a.scheme]


@functools.cache
def anchors(text):
    """GitHub's: a heading's text in lower case, without punctuation, and numbered if repeated."""
    found = []
    for opening, heading in itertools.pairwise(MARKDOWN.parse(text)):
        if opening.type == "heading_open":
            words = "".join(
                t.content for t in heading.children if t.type in ("text", "code_inline")
            )
            slug = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            numbered = (f"{slug}-{number}" if number else slug for number in itertools.count())
            found.append(next(anchor for anchor in numbered if anchor not in found))
    return found


def broken_links(page):
    for target, anchor in links(page.read_text()):
        linked = page.parent / target if target else page
        if not linked.exists() or (anchor and anchor not in anchors(linked.read_text())):
            yield f"{target}#{anchor}"


def reached_from(start):
    reached, waiting = set(), [start]
    while waiting:
        page = waiting.pop().resolve()
        page = page / "README.md" if page.is_dir() else page
        if page.suffix == ".md" and page.exists() and page not in reached:
            reached.add(page)
            waiting += [page.parent / target for target, _ in links(page.read_text()) if target]
    return reached


def test_anchors_follow_githubs_rules():
    text = "# 1. `run`: what's [new](a.md)?\n## A & b_c\n## Café\n## Café\n```sh\n# comment\n```"
    assert anchors(text) == ["1-run-whats-new", "a--b_c", "café", "café-1"]


def test_a_broken_link_and_a_lost_page_are_found(tmp_path):
    text = "# Top\n[a](a.md#one) [b](a.md#two) ![c](c.png) [d](#top) `[e](e.md)` [f](https://f)"
    start, linked = write(tmp_path / "start.md", text), write(tmp_path / "a.md", "# One")
    write(tmp_path / "lost.md", "[Only this links here](lost.md)")
    assert list(broken_links(start)) == ["a.md#two", "c.png#"]
    assert reached_from(start) == {start.resolve(), linked.resolve()}


each_page = pytest.mark.parametrize(
    "page", list(pages()), ids=lambda p: str(p.relative_to(CHECKOUT))
)


@each_page
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_every_page_can_be_reached_from_the_readme():
    assert set(pages()) - reached_from(CHECKOUT / "README.md") == set()


@each_page
def test_commands_have_the_flags_that_pages_give_them(page):
    text = page.read_text().replace("\\\n", " ")
    for name, flags in re.findall(r"^ *\S*optimize-skill ([a-z]+)([^|#\n]*)", text, re.MULTILINE):
        command = program.commands[name]
        if hasattr(command, "commands"):
            command = command.commands.get(flags.split()[0], command)
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert set(re.findall(r"(?<= )--[\w-]+", flags)) <= {*known, "--help"}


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


def test_each_module_and_function_that_the_development_page_names_exists():
    source = CHECKOUT / "src/skillratchet"
    names = re.findall(r"`([\w./]+)`", (CHECKOUT / "docs/development.md").read_text())
    files = [name for name in names if name.endswith(".py")]
    dotted = [
        n for n in names if re.match(r"[a-z]+\.\w", n) and (source / n.split(".")[0]).is_dir()
    ]
    assert len(files) > 5 < len(dotted)
    for name in files:
        assert any((root / name).is_file() for root in (CHECKOUT, CHECKOUT / "tests", source)), name
    for name in dotted:
        assert pkgutil.resolve_name(f"skillratchet.{name}")
