"""The README, the tutorial and the pages built on it, typed into a terminal in a fresh clone.

A `text` block quotes the output of the `sh` block before it. A line of `...` marks a cut.
"""

import json
import os
import pty
import re
import runpy
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from scipy.stats import binom

from tests.support import CHECKOUT, cli, needs_git, write
from tests.test_docs import HOW_TO, blocks

pytestmark = [pytest.mark.slow, needs_git]

README = (CHECKOUT / "README.md").read_text()
TUTORIAL = (CHECKOUT / "docs/tutorial.md").read_text()
CLAIMS = (CHECKOUT / "docs/claims.md").read_text()
SKILL, WORKSPACE = "skills/date-normalizer", "workspaces/tutorial/dates"
# Stands in for the client: it names the colour if the skill does, and with no skill gives an edit.
CLAUDE = r"""#!/bin/sh
asked=$(cat)
skill=.claude/skills/my-skill/SKILL.md
if [ -e $skill ]; then
  echo '{"type": "assistant", "message": {"content":' \
    '[{"type": "tool_use", "name": "Skill", "input": {"skill": "my-skill"}}]}}'
  colour=$(echo red blue cyan teal plum rose | cut -d' ' -f$((${asked##* } + 1)))
  reply=$(grep -ow $colour $skill || echo Unknown)
else
  reply='{\"edits\": [{\"hypothesis\": \"More\", \"op\": \"add\", \"path\": \"SKILL.md\",'
  reply=$reply' \"text\": \"cyan teal plum rose\"}]}'
fi
printf '{"type": "result", "subtype": "success", "total_cost_usd": 0.01, "result": "%s"}\n' "$reply"
"""


class Clone:
    """The files that the pages use, in a new repository, with this environment as its `.venv`."""

    def __init__(self, folder):
        self.root = folder / "clone"
        for part in (SKILL, "objectives/date-normalizer", "examples/tutorial"):
            shutil.copytree(CHECKOUT / part, self.root / part)
        shutil.copy(CHECKOUT / ".gitignore", self.root)
        agent = self.root / "examples/tutorial/agent.py"
        write(agent, agent.read_text() + "\nPAUSE_S = 0\n")
        programs = self.root / ".venv/bin"
        programs.mkdir(parents=True)
        (programs / "optimize-skill").symlink_to(
            shutil.which("optimize-skill", path=os.path.dirname(sys.executable))
        )
        write(programs / "claude", CLAUDE).chmod(0o755)
        self.env = {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder / "home"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "COLUMNS": "100",
            "LINES": "40",
        }
        self.type("git init -q")
        self.commit()

    def commit(self):
        self.type("git add -A; git -c user.name=a -c user.email=a@example.com commit -qm Files")

    @contextmanager
    def terminal(self, script):
        """Runs the script on a terminal, at which the answer to a question is yes."""
        ours, theirs = pty.openpty()
        with (
            open(ours, errors="replace") as screen,
            subprocess.Popen(
                ["bash", "-eo", "pipefail", "-c", script],
                cwd=self.root,
                env=self.env,
                start_new_session=True,
                **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            ) as shell,
        ):
            os.close(theirs)
            os.write(ours, b"y\n")
            try:
                yield shell, screen
            finally:
                if shell.poll() is None:
                    os.killpg(shell.pid, signal.SIGINT)

    def type(self, script):
        lines = []
        with self.terminal(script) as (shell, screen):
            with suppress(OSError):  # how Linux says that the terminal has closed
                while line := screen.readline():
                    lines.append(line)
            assert shell.wait() == 0, script + "".join(lines)
        return flat("".join(lines))

    def follow(self, step):
        script, quotes = step
        printed = self.type(script)
        assert_quoted(quotes, printed)
        return printed


def flat(text):
    return " ".join(text.split())


def assert_quoted(quotes, printed):
    place = 0
    for part in (flat(part) for quote in quotes for part in quote.split("\n...\n")):
        assert part in printed[place:]
        place = printed.index(part, place) + len(part)


def steps(page):
    """Each `sh` block, with the `text` blocks between it and the next."""
    return [
        (blocks(part, "sh")[0], blocks(part, "text")) for part in re.split("(?=```sh)", page)[1:]
    ]


def fetch(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
        return reply.read().decode()


def test_the_tutorial_ships_a_gain_that_the_other_pages_explain_and_audit(tmp_path):
    clone = Clone(tmp_path)
    install, check, start, view, night, report, finalize, ship, restore = steps(TUTORIAL)
    assert install[0].endswith("pip install .\n")  # .ci/check-wheel tries a real install
    checked = clone.follow(check)
    assert_quoted(blocks(README, "text"), checked)
    clone.follow(start)

    other = Clone(tmp_path / "one holdout")
    shutil.copytree(clone.root / "workspaces", other.root / "workspaces")
    shutil.copytree(clone.root / SKILL, other.root / SKILL, dirs_exist_ok=True)
    drafted = other.follow(*steps(CLAIMS))

    with clone.terminal(view[0]) as (_, screen):
        address = next(m[0] for line in screen if (m := re.search(r"http://\S+", line)))
        assert "German forms" not in fetch(address)
        clone.follow(night)
        assert "German forms" in fetch(address)
    status = cli("status", "--workspace", clone.root / WORKSPACE)
    fates = sorted(edit["state"] for edit in status["edits"])
    assert fates == ["promoted", "rejected", *["testing"] * 4]

    validated = clone.follow(report)
    assert "German forms" in (clone.root / "workspaces/tutorial/report.html").read_text()
    before = cli(
        "checkout", "baseline", "--workspace", clone.root / WORKSPACE, "--output", tmp_path / "b"
    )
    tested = clone.follow(finalize)
    clone.follow(ship)
    [clone.env["HASH"]] = set(re.findall(r"(?i)\bhead:? ([0-9a-f]{12,})", tested))
    clone.follow(*steps((HOW_TO / "audit-a-claim.md").read_text()))

    single = other.root / "workspaces/tutorial/single"
    draft = cli("checkout", "draft", "--workspace", single, "--output", tmp_path / "d")
    six = re.findall(
        r'input: "(.+?)", expected: "(.+?)"', (CHECKOUT / SKILL / "evals/cases.yaml").read_text()
    )
    truths = [
        true_gain(CHECKOUT / SKILL, before["output"], six),
        true_gain(before["output"], draft["output"], split("validation")),
        true_gain(before["output"], clone.root / SKILL, split("validation")),
        true_gain(before["output"], clone.root / SKILL, split("test")),
    ]
    rows = re.findall(r"\| (\+[\d.]+) \| (\S+ to \S+) \| (\S+) \|\n", CLAIMS)
    assert [truth for *_, truth in rows] == [f"{truth:+.1f}" for truth in truths]
    assert all(
        row[1] in printed
        for row, printed in zip(rows, (checked, drafted, validated, tested), strict=True)
    )
    assert all(
        f"{row[0][1:]} points" in printed
        for row, printed in zip(rows[1:], (drafted, validated, tested), strict=True)
    )
    assert f"{true_gain(CHECKOUT / SKILL, before['output'], split('test')):.1f} points" in CLAIMS
    fixed, broken = map(int, re.search(r"Fixed (\d+) cases but broke (\d+)", tested).groups())
    tosses = binom(fixed + broken, 0.5)
    assert f"exactly {fixed}, is {tosses.sf(fixed) + tosses.pmf(fixed) / 2:.5f}." in CLAIMS

    clone.follow(restore)
    assert clone.type("git status --porcelain; ls workspaces") == "y"  # the terminal's echo


def split(name):
    lines = (CHECKOUT / "objectives/date-normalizer/cases.jsonl").read_text().splitlines()
    return [(c["input"], c["expected"]) for c in map(json.loads, lines) if c["split"] == name]


def true_gain(before, after, cases):
    """In points: what the script mends, on the calls in which the agent does not slip."""
    slip_rate = runpy.run_path(str(CHECKOUT / "examples/tutorial/agent.py"))["SLIP_RATE"]

    def right(skill):
        answers = subprocess.check_output(
            [sys.executable, f"{skill}/scripts/normalize.py"],
            input="\n".join(text for text, _ in cases),
            text=True,
        )
        return sum(a == case[1] for a, case in zip(answers.split(), cases, strict=True))

    return 100 * (1 - slip_rate) * (right(after) - right(before)) / len(cases)


def test_the_readme_on_a_skill_with_six_evals(tmp_path):
    clone = Clone(tmp_path)
    colours = ["red", "blue", "cyan", "teal", "plum", "rose"]
    evals = [{"id": c, "input": f"Name colour {n}", "expected": c} for n, c in enumerate(colours)]
    write(clone.root / "path/to/my-skill/evals/cases.json", evals)
    head = "---\nname: my-skill\ndescription: Names colours. Use when asked for one.\n---\n"
    skill = write(clone.root / "path/to/my-skill/SKILL.md", f"{head}Be brief.\n")
    clone.commit()
    write(skill, f"{head}Know red and blue.\n")
    first_steps, targets = blocks(README, "sh")
    printed = clone.type(first_steps.removeprefix("pip install .\n"))
    assert "Better on these 6 cases" in printed
    assert "cyan teal plum rose" in (clone.root / "report.html").read_text()
    status = cli("status", "--workspace", clone.root / "workspaces/my-skill")
    assert status["state"]["best_candidate_id"] == "c0001"
    # test_demo.py runs the demo, and the other target runs these tests.
    planned = clone.type(re.sub(r"(?m)^make ", f"make --dry-run -C '{CHECKOUT}' ", targets))
    assert ("demo/run.py" in planned, "-m pytest" in planned) == (True, True)


def test_a_quote_that_was_not_printed_is_caught():
    assert_quoted(["one\ntwo\n...\nfour\n"], "one two three four")
    for wrong in ("one\nthree\n", "four\n...\none\n"):
        with pytest.raises(AssertionError):
            assert_quoted([wrong], "one two three four")
