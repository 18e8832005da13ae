"""The product as a user runs it: `start`, `run` and `finalize`, with every default.

The agent and the proposer are two models at a local chat endpoint, which counts the calls.
"""

import json
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import skillratchet
from benchmarks.drafts import drafts_over_time
from benchmarks.real import model
from benchmarks.real.night import Night
from benchmarks.real.tasks import Case
from skillratchet import Experiment, Options
from skillratchet.api import night_api
from skillratchet.search.proposers.context import train_results
from skillratchet.search.proposers.edit_operations import VisibleSkill, several_in
from skillratchet.search.proposers.proposer import Done, Proposer
from skillratchet.workspace.handle import Workspace

_HEAD = "---\nname: task\ndescription: Does the task. Use it for every request.\n---\n"
_JOBS, _GATHERING_S, _RULES_AT_ONCE = 16, 0.02, 6


def _body(skill: str) -> str:
    return skill.split("---\n", 2)[-1]


class _Batches:
    """Calls that arrive together go through the model together, which is quicker."""

    def __init__(self, night: Night) -> None:
        self._night, self._waiting, self._lock = night, [], threading.Lock()

    def answer(self, prompt: str) -> str:
        self._waiting.append((prompt, reply := Future()))
        with self._lock:
            if not reply.done():
                time.sleep(_GATHERING_S)
                batch = [self._waiting.pop(0) for _ in range(len(self._waiting))]
                texts = self._night.answer([text for text, _ in batch])
                for (_, future), text in zip(batch, texts, strict=True):
                    future.set_result(text)
        return reply.result()


@contextmanager
def _endpoint(night: Night) -> Iterator[str]:
    batches = _Batches(night)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            *skill, asked = (message["content"] for message in request["messages"])
            if request["model"] == model.NAME:
                text = batches.answer(model.prompt(_body("".join(skill)), asked))
            else:
                text = night.ask(asked)
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            body = json.dumps({"choices": [choice]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *said) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 4 * _JOBS

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@dataclass
class _Scripted(Proposer):
    """The task's script, on the failures that a model would be shown."""

    night: Night

    def propose(self, evaluator):
        night, (shown, _) = self.night, train_results(evaluator)
        names = {case: f"case-{n}" for n, case in enumerate(night.cases)}
        cases = {name: case for case, name in names.items()}
        failed = (each.example for each in shown if not each.trial.passed)
        rules = night.scripted_rules([(cases[e.id], e.output) for e in failed], _RULES_AT_ONCE)
        night.pay_for_a_proposal()
        evaluator.budget.charge(True, None, answered=True)
        edits = [
            {"hypothesis": rule, "repairs": [names[case]], "op": "add", "path": "SKILL.md"}
            | {"text": rule}
            for rule, case in rules.items()
        ]
        skill = VisibleSkill.of_the_best(evaluator.workspace)
        return several_in({"edits": edits}, skill, evaluator, "scripted") or Done("proposer_done")


def _written(number: int, case: Case) -> dict:
    checks = [
        {"kind": "regex", "expected": pattern, "ignore_case": True, "label": name}
        for name, pattern in case.patterns
    ]
    graded = {"checks": checks} if checks else {"expected": case.label}
    return {"id": f"case-{number}", "input": case.text, **graded}


def _start(night: Night, folder: Path, address: str):
    (skill := folder / "task").mkdir()
    (skill / "SKILL.md").write_text(f"{_HEAD}{night.start}\n")
    (folder / "cases.json").write_text(json.dumps([*map(_written, range(10**6), night.cases)]))
    for role, name in (("agent", model.NAME), ("proposer", "proposer")):
        settings = {"kind": "openai", "model": name, "base_url": address}
        (folder / f"{role}.json").write_text(json.dumps(settings))
    return skillratchet.start(
        skill,
        folder / "agent.json",
        cases=folder / "cases.json",
        workspace=folder / "workspace",
        grader="exact" if night.task.labels else None,
        timeout=3600,
        yes=True,
    )


def run(night: Night) -> dict:
    """The proof gets one trial of each sealed case, and the search gets the other calls."""
    with tempfile.TemporaryDirectory() as name, _endpoint(night) as address:
        folder = Path(name)
        started = _start(night, folder, address)
        proof, workspace = 2 * started.splits["test"], Workspace(Path(started.workspace))
        options = Options(jobs=_JOBS, max_calls=night.budget - night.calls - proof)
        if night.proposer:
            result = Experiment(workspace.root, options=options).run(
                proposer=folder / "proposer.json"
            )
        else:
            result = night_api.run(workspace, lambda _: _Scripted(night), options, None, [])
        workspace.refresh()
        for calls, draft in drafts_over_time(workspace):
            night.kept.append((calls, _body(workspace.package(draft).text("SKILL.md"))))
        for edit in result.edits:
            print(edit.id, edit.state, edit.effect, edit.pairs, edit.hypothesis, file=sys.stderr)
        experiment = Experiment(workspace.root, options=Options(jobs=_JOBS, max_calls=proof))
        shipped = bool(result.best_candidate_id) and experiment.finalize(folder / "best").passed
        assert experiment.audit().intact
    said = result.draft and result.draft.model_dump(include={"interval", "likely"})
    return {"shipped": shipped, "proof_calls": proof, **(said or {})}
