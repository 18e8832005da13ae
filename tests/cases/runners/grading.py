"""Grading made-up work against a case that was read from another runner's suite."""

import tempfile
from pathlib import Path

from skillratchet.agents.interface import AgentOutput
from skillratchet.cases.readers.case_files import read_case_file
from skillratchet.contracts.calls import ChangedFile
from skillratchet.trials.case_checks import checks_of
from skillratchet.trials.graders.actions import misrouting
from skillratchet.trials.graders.grader import Grade, Work
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from tests.support import write

SKILL = "---\nname: {}\ndescription: How to brew tea.\n---\nSteep it for three minutes.\n"
AGENT = """
import json, os, pathlib, subprocess

def answer(request):
    text = request["input"]
    if text.startswith("Decide whether"):
        asked = json.loads(text[text.index("\\n\\n{") + 2 :])
        met = "three" in asked["response"]
        return {"criteria": [{"id": c, "met": met, "evidence": "three"} for c in asked["criteria"]]}
    files = [str(p) for p in sorted(pathlib.Path().rglob("*")) if p.is_file()]
    seen = {p: pathlib.Path(p).read_text() for p in files if not p.startswith((".", "skills/"))}
    with open(os.environ["TEA_LOG"], "a") as log:
        print(json.dumps({"input": text, "files": seen, "all": files}), file=log)
    has = pathlib.Path(request["skill_dir"], "SKILL.md").exists()
    said = "Steep for three minutes." if has else "No idea."
    return {"output": said, "skills_used": ["tea"] * has, "tool_calls": []}
"""


def skill_at(folder):
    return write(folder / "SKILL.md", SKILL.format(folder.name)).parent


def only_case(path, content):
    [case] = read_case_file(write(path, content)).cases
    return case


def passes(case, reply="Done.", *, made=None, calls=(), skills=(), **output):
    """`made` are the files that the agent created, and `calls` each a tool's name and input."""
    assert not case.unsupported, case.unsupported
    with tempfile.TemporaryDirectory() as folder:
        for path, text in (made or {}).items():
            write(Path(folder, path), text)
        output = AgentOutput(
            text=reply,
            tool_calls=[{"name": name, "input": given} for name, given in calls],
            skills_used=list(skills),
            files=[ChangedFile(path=path, change="added") for path in made or {}],
            **output,
        )
        checks = checks_of(case, None, GRADERS.create)
        works = (Work(case=c.case, trial=1, output=output, folder=Path(folder)) for c in checks)
        pairs = zip(checks, works, strict=True)
        criteria = [each for c, work in pairs for each in c.criteria(c.grader.grade(work))]
    return Grade.of(criteria).passed and not misrouting(case, "tea", output)
