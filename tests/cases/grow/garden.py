"""A skill with a few cases, and a scripted writer to grow them."""

import json
import random
import sys

from skillratchet import Options, grow_cases
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.readers.case_files import read_case_file
from skillratchet.cases.suite_builder import build_suite
from tests.support import write

SKILL = """---
name: shop
description: Answers questions about orders, returns and delivery.
---

# Shop

## Returns

Goods may be sent back within 30 days of delivery, provided that they are unused and still in their
box. A typical question is "Where do I post my parcel back to?".
"""
SEEDS = [
    {"id": "lamp", "input": "Can I return a lamp?", "expected": "30 days"},
    {"id": "post", "input": "How much is postage to Norway?", "expected": "9 euros"},
    {"id": "hours", "input": "When does the phone line open on Saturday?", "expected": "at ten"},
]
WRITER = """
import json, pathlib, sys
here = pathlib.Path(__file__).parent
asked = json.load(sys.stdin)["input"]
number = int(asked.split("This is batch ")[1].split(".")[0]) - 1
(here / f"prompt-{number}.txt").write_text(asked)
replies = json.loads((here / "replies.json").read_text())
reply = replies[min(number, len(replies) - 1)]
if reply is None:
    sys.exit("no credit")
print(json.dumps({"output": reply, "cost": 1}))
"""
JUDGE = """import json, re
def judge(request):
    if request["input"].startswith("Vet"):
        drafts = re.findall(r"(?m)^Draft (\\d+): (.*)", request["input"])
        said = [{"number": n, "weak": "WEAK" in text, "problem": "Wrong."} for n, text in drafts]
        return json.dumps({"drafts": said})
    met = "Is brief" in request["input"]
    return json.dumps({"criteria": [{"id": "c1", "met": met, "evidence": "seen"}]})"""


def task(number, **more):
    """Its words are made up, so it resembles no other."""
    rng = random.Random(number)
    said = ["".join(rng.choices("bcdfghklmnprtvz", k=6)) for _ in range(6)]
    return {"input": " ".join(said[1:]), "expected": said[0], **more}


def tasks(first, last):
    return [task(number) for number in range(first, last)]


def meaning(path):
    """All that a trial of each case is given and graded on, as `check` and `start` load it."""
    cases = read_case_file(path).cases
    evaluation = FlagSetup.of("claude").evaluation(cases, path, path.parent)
    suite = build_suite(evaluation, cases, [path], path.parent / "objective.yaml", "shop")
    return {
        case.id: (
            *((case.given, case.input), case.family, case.tags, case.split),
            *(case.should_trigger, case.expected_skill, case.forbidden_skills),
            *(suite.files_of(case), suite.hidden_files_of(case)),
            [
                (c.grader.settings, c.case.expected, c.case.rubric, c.label, c.negate)
                for c in suite.checks[case.id]
            ],
        )
        for case in cases
    }


class Garden:
    def __init__(self, root, seeds=SEEDS, name="evals/cases.json"):
        self.root, self.skill, self.output = root, root / "shop", root / "out/grown.yaml"
        write(self.skill / "SKILL.md", SKILL)
        self.seeds = seeds and write(self.skill / name, seeds)
        write(root / "writer/writer.py", WRITER)
        command = [sys.executable, "-SE", "writer.py"]
        self.writer = write(root / "writer/agent.json", {"kind": "command", "command": command})

    def replies(self, *replies):
        """One for each batch. The last is given again and again."""
        write(self.root / "writer/replies.json", list(replies))

    def judge(self):
        """The agent file of a judge for which any answer meets "Is brief", and nothing else.

        It finds a draft weak if that says WEAK.
        """
        write(self.root / "judge.py", JUDGE)
        return write(self.root / "judge.json", {"kind": "python", "callable": "judge.py:judge"})

    def grow(self, *replies, to=20, options=None, **more):
        self.replies(*replies)
        flags = {"writer": self.writer, "output": self.output, "to": to, **more}
        return grow_cases(self.skill, options=options or Options(), **flags)

    def sift(self, *drafts, **more):
        """One batch of these drafts, and one sound case that is sure to be kept."""
        return self.grow([*drafts, task(0)], to=500, options=Options(max_calls=1), **more)

    def flags(self, *more):
        return "cases", "grow", self.skill, "--writer", self.writer, "--output", self.output, *more

    def cases(self, path=None):
        return {case.id: case for case in read_case_file(path or self.output).cases}

    def prompts(self):
        return [path.read_text() for path in sorted(self.root.glob("writer/prompt-*"))]

    def objective(self, cases, **evaluation):
        agent = {"kind": "command", "command": ["cat"]}
        evaluation = {"cases": str(cases), "agent": agent, **evaluation}
        return write(self.root / "objective.json", json.dumps({"evaluation": evaluation}))
