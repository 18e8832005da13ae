"""`make demo`. Its agent starts Python for every call, so the nights here use a quicker twin."""

import json
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.support import CHECKOUT, write

pytestmark = pytest.mark.slow

SKILL, OBJECTIVE = "skills/date-normalizer", "objectives/date-normalizer"
QUICK_AGENT = """
import contextlib, io, runpy, sys

def answer(request):
    real, sys.stdin = sys.stdin, io.StringIO(request["input"])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(request["skill_dir"] + "/scripts/normalize.py", run_name="__main__")
    sys.stdin = real
    return printed.getvalue()
"""


def test_the_quick_agent_answers_as_the_demos_does(tmp_path):
    files = CHECKOUT / OBJECTIVE / "agent.py", write(tmp_path / "agent.py", QUICK_AGENT)
    real, quick = (runpy.run_path(str(file))["answer"] for file in files)
    lines = (CHECKOUT / OBJECTIVE / "cases.jsonl").read_text().splitlines()
    requests = [{**json.loads(line), "skill_dir": str(CHECKOUT / SKILL)} for line in lines[::37]]
    answers = list(map(real, requests))
    assert answers == list(map(quick, requests))
    assert {answer == "unknown\n" for answer in answers} == {True, False}


def test_the_demo(tmp_path):
    for part in ("demo", SKILL, OBJECTIVE):
        shutil.copytree(CHECKOUT / part, tmp_path / part)
    (tmp_path / "optimize_skill.py").symlink_to(CHECKOUT / "optimize_skill.py")
    write(tmp_path / OBJECTIVE / "agent.py", QUICK_AGENT)
    out = subprocess.check_output([sys.executable, tmp_path / "demo/run.py"], text=True)
    steps = [
        "is frozen",
        "Nothing was proven",
        "rejected. It makes the train cases about",
        "Accepted 6 edits",
        "passed the final test",
        "The record is intact.",
    ]
    assert sorted(steps, key=out.index) == steps
    assert out.count(": rejected. Fixed ") == 8
    assert "%Y.%m.%d" in (tmp_path / "workspaces/demo/improved/references/formats.md").read_text()
