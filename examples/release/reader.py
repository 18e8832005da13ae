"""A verifier and refuter that can only look for the phrase that a criterion quotes."""

import json
import re
import sys
from pathlib import Path


def places(criterion):
    phrase = re.search('"(.+)"', criterion)[1]
    return [
        {"path": str(path), "line": number, "quote": phrase}
        for path in sorted(Path("refunds").rglob("*.*"))
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1)
        if phrase in line
    ]


def opinion(criterion):
    if '"' not in criterion:
        return {"verdict": "UNCLEAR", "question": "What is the limit?"}
    found = [f"{place['path']}:{place['line']}" for place in places(criterion)]
    return {"verdict": "PASS" if found else "FAIL", "evidence": ", ".join(found) or "It is absent."}


request = json.load(sys.stdin)
if request["role"] == "verifier":
    print(json.dumps({"criteria": [{**c, **opinion(c["text"])} for c in request["criteria"]]}))
else:
    text = request["criteria"][0]["text"]
    print(json.dumps({"locations": places(text) if text.startswith("No ") else []}))
