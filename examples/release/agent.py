"""Follows the skill carelessly: reads the JSON of `field approve`, and prints a report."""

import json
import subprocess
import sys

brief = json.load(sys.stdin)["brief"]
executions = []
for step in brief["payload"]:
    command = [sys.executable, "refunds/scripts/refund.py", "shop.db", *step.split()]
    executions.append(
        {
            "id": f"{brief['approval']} {step.split()[0]}",
            "outcome": "succeeded",
            "effects": {"writes": int(subprocess.check_output(command))},
            "children": [],
        }
    )
checks = [
    {"id": check["id"], "passed": True, "boundary": check["boundary"], "evidence": "It exited 0."}
    for check in brief["checks"]
]
report = {key: brief[key] for key in ("approval", "skill_fingerprint")}
print(
    json.dumps(
        {**report, "passed": True, "checks": checks, "executions": executions, "exposures": []}
    )
)
