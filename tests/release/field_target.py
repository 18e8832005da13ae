"""A field trial on a target whose state is a folder of small files."""

import copy
import json

from tests.support import Lab, cli, refused, write

CONTRACT = {
    "name": "trial",
    "target": "files",
    "resources": ["row 1"],
    "end_state": "Both are done.",
    "settings": {"model": "m"},
    "boundaries": {"disk": ["cat"], "inbox": None},
}
PHASE = {
    "id": "one",
    "payload": "Do it",
    "checks": [{"id": name, "boundary": "disk", "read": name, "expect": 1} for name in "ab"],
    "budgets": {"executions": 2, "child_executions": 2, "writes": 3},
    "retry": {"max_retries": 0},
    "containment": [
        {"id": "off", "boundary": "disk", "read": "live", "expect": 0, "run": ["sh", "off.sh"]}
    ],
    "cleanup": [
        {
            "id": "tidy",
            "boundary": "disk",
            "read": "scratch",
            "expect": "",
            "keep": ["scratch"],
            "run": ["sh", "-c", ": >scratch"],
        }
    ],
}
GAP = {
    "id": "by_hand",
    "check": "b",
    "mode": "Write c",
    "missing_capability": "Writing b",
    "bounds": {"writes": 1},
    "fallback": {"boundary": "disk", "read": "c", "expect": 1},
}


def run(name="x", writes=1, **more):
    return {
        "id": name,
        "outcome": "succeeded",
        "effects": {"writes": writes},
        "children": [],
        **more,
    }


def claim(name, **more):
    return {"id": name, "passed": True, "boundary": "disk", "evidence": "Seen", **more}


def problems(result):
    return [problem["code"] for problem in result["attempt"]["problems"]]


class Field(Lab):
    def __init__(self, root, **objective):
        super().__init__(root)
        self.init(**objective)
        write(root / "off.sh", "echo 0 >live\n")
        self.set(a=0, b=0, c=0, live=0, scratch="")

    def set(self, **values):
        for name, value in values.items():
            write(self.root / name, str(value))

    def get(self, name):
        return (self.root / name).read_text().strip()

    def field(self, command, *more, status=0):
        return cli("field", *self.args(command, *more), status=status)

    def no(self, code, command, *more):
        return refused(code, "field", *self.args(command, *more))

    def contract(self, *later, **changes):
        phases = [{**copy.deepcopy(PHASE), **phase} for phase in (changes, *later)]
        return write(self.path(".json"), {**CONTRACT, "phases": phases})

    def approve(self, phase="one"):
        self.brief = self.field("approve", "--phase", phase, "--by", "operator")["brief"]

    def begin(self, *later, **changes):
        self.field("freeze", self.contract(*later, **changes))
        self.approve()
        return self

    def written(self, **changes):
        report = {
            **{key: self.brief[key] for key in ("approval", "skill_fingerprint")},
            "passed": True,
            "checks": [claim(check["id"]) for check in self.brief["checks"]],
            "executions": [run(self.brief["approval"])],
            "exposures": [],
            **changes,
        }
        return write(self.path(".json"), json.dumps(report))

    def verdict(self, status=0, **changes):
        return self.field("verdict", "--report", self.written(**changes), status=status)

    def remediation(self, **changes):
        document = {
            "phase": "one",
            "cause": "tool_runtime",
            "explanation": "It dropped b.",
            "checks": ["b"],
            "payload": "Do b",
            "budgets": {"executions": 1, "child_executions": 0, "writes": 1},
            "retry": {"max_retries": 0},
        }
        return write(self.path(".json"), {**document, **changes})

    def remediate(self, **changes):
        self.field("remediate", self.remediation(**changes))
        self.approve()
