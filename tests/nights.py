"""A small world for the harness: an agent that knows a topic if the skill names it."""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import OBJECTIVE, SKILL, Lab, cli_text, tree, write

AGENT = """
import json, os, re, sys, time
from pathlib import Path

def answer(request):
    home = Path(os.environ.get("WORLD", "."))
    skill = Path(request["skill_dir"], "SKILL.md").read_text()
    with (home / "calls.log").open("a") as log:
        print(json.dumps([request["case_id"], request["trial"], skill[-60:]]), file=log)
    path = home / "world.json"
    settings = json.loads(path.read_text()) if path.exists() else {}
    made = len((home / "calls.log").read_text().splitlines()) if "dies_after" in settings else 0
    if made > settings.get("dies_after", 0) or "CRASH" in skill:
        raise RuntimeError("Please log in")
    time.sleep(settings.get("sleep", 0))
    topic = request["input"].split()[0]
    knows = re.search(rf"\\b{topic}\\b", skill) or topic in ("topic0", "topic1")
    output = f"about {topic}" if knows and f"forget {topic}" not in skill else "no idea"
    return {"output": output, "tokens": len(skill), **settings.get("reply", {})}

if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin))))
"""
PROPOSER = """
import json, os, sys
from pathlib import Path

home, request = Path(os.environ["WORLD"]), json.load(sys.stdin)
with (home / "briefings.log").open("a") as log:
    print(json.dumps(request), file=log)
step, *rest = json.loads((home / "script.json").read_text()) or [{"done": True}]
(home / "script.json").write_text(json.dumps(rest))
with Path(request["skill_dir"], step.pop("path", "SKILL.md")).open("a") as skill:
    skill.write(step.pop("add", ""))
print("Thinking...", step.pop("raw", None) or json.dumps(step))
sys.exit(step.get("exit", 0))
"""


def cases(prefix="final"):
    return [
        {
            "id": f"{name}-{topic}-{n}",
            "input": f"topic{topic} {name}word{n}",
            "expected": f"about topic{topic}",
            "split": split,
        }
        for split, name, each in (
            ("train", "train", 1),
            ("validation", "held", 5),
            ("test", prefix, 5),
        )
        for topic in range(10)
        for n in range(each)
    ]


def idea(text, **more):
    return {"add": f"{text}\n", "hypothesis": text, **more}


class World(Lab):
    def __init__(self, root, rows=None, objective=None, **evaluation):
        super().__init__(root)
        write(root / "agent.py", AGENT)
        write(root / "proposer.py", PROPOSER)
        self.write_cases(rows or cases())
        defaults = {
            "cases": "cases.jsonl",
            "agent": {"kind": "python", "callable": "agent.py:answer"},
            "grader": {"kind": "exact"},
            "backoff_s": 0,
        }
        document = {**OBJECTIVE, "search": {"strategy": "one_at_a_time"}, **(objective or {})}
        document["evaluation"] = {**defaults, **evaluation}
        self.objective = write(root / "objective.json", document)
        self.start = "--skill-root", self.skill, "--objective", self.objective
        (root / "ideas").mkdir()

    def write_cases(self, rows):
        write(self.root / "cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def do(self, command, *more, status=0):
        found, out, err = cli_text(*self.args(command, *more))
        assert found == status, out + err
        self.log = err
        return json.loads(out)

    def begin(self):
        self.do("init", *self.start)
        return self

    def set(self, **settings):
        write(self.root / "world.json", settings)

    def calls(self):
        path = self.root / "calls.log"
        return path.read_text().splitlines() if path.exists() else []

    def offer(self, name, line, old="# Helper\n"):
        for path, content in tree(self.skill).items():
            write(self.root / "ideas" / name / path, content)
        write(self.root / "ideas" / name / "SKILL.md", SKILL.replace(old, f"{old}{line}\n"))

    def run_flags(self):
        return *self.start, "--candidates", self.root / "ideas"

    def run(self, *more, status=0):
        return self.do("run", *self.run_flags(), *more, status=status)

    def night(self, *steps, flags=(), status=0):
        write(self.root / "script.json", list(steps))
        command = f"'{sys.executable}' proposer.py"
        return self.do("run", *self.start, "--proposer-command", command, *flags, status=status)

    def briefings(self):
        return [json.loads(line) for line in (self.root / "briefings.log").read_text().splitlines()]

    def journal(self):
        return [
            json.loads(line) for line in (self.workspace / "calls.jsonl").read_text().splitlines()
        ]


def results(night):
    return [(c["status"], c["decided_at"]) for c in night["candidates"]]


def completion(text, model="served"):
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    return (
        200,
        {},
        json.dumps({"model": model, "choices": [{"message": {"content": text}}], "usage": usage}),
    )


@contextmanager
def endpoint(respond):
    """A chat server on loopback. `respond` gives a status, headers and body, or None to hang."""
    requests, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({**request, "authorization": self.headers["Authorization"]})
            if (reply := respond(requests[-1])) is None:
                closing.wait(30)
                return
            status, headers, body = reply
            self.send_response(status)
            for name, value in {"Content-Length": len(body.encode()), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            for character in body if "Trickle" in headers else [body]:
                if "Trickle" in headers and closing.wait(0.1):
                    return
                self.wfile.write(character.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            closing.set()
            server.shutdown()
