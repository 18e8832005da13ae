"""Random command sequences, against a model that keeps its own account."""

import json
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.support import GAIN, HARM, NOISE, Lab, cli_text, tree

PLATEAU = 3
outcomes = st.sampled_from([GAIN, NOISE, HARM])


class Commands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.lab = Lab(Path(tempfile.mkdtemp()))
        self.best = self.baseline = self.lab.init(plateau_limit=PLATEAU)["baseline_fingerprint"]
        self.best_files = self.baseline_files = tree(self.lab.skill)
        self.staged, self.files, self.closed = {}, {}, set()
        self.accepted = self.rejected = self.streak = 0
        self.verdict, self.history = None, b""

    def teardown(self):
        shutil.rmtree(self.lab.root)

    @property
    def status(self):
        return self.verdict or ("plateau" if self.streak >= PLATEAU else "optimizing")

    def send(self, refusal, command, *flags):
        status, out, _ = cli_text(*self.lab.args(command, *flags))
        result = json.loads(out)
        assert (status, result.get("error", {}).get("code")) == (2 if refusal else 0, refusal)
        return result

    def pick(self, n):
        return sorted(self.staged, reverse=True)[n % len(self.staged)]

    @rule(outside=st.sampled_from([False, False, False, True]))
    def stage(self, outside):
        flags = self.lab.stage_flags(files={"scripts/new.py": "pass\n"} if outside else None)
        refusal = (
            "experiment_not_open"
            if self.status != "optimizing"
            else "path_not_allowed"
            if outside
            else None
        )
        result = self.send(refusal, "stage", *flags)
        if not refusal:
            assert result["candidate_id"] == f"c{len(self.staged) + 1:04d}"
            self.staged[result["candidate_id"]], self.files[result["candidate_id"]] = (
                result,
                tree(flags[1]),
            )

    @precondition(lambda self: self.staged)
    @rule(n=st.sampled_from([0, 0, 1, 2]), counts=outcomes, outage=st.sampled_from([0, 0, 0, 1]))
    def decide(self, n, counts, outage):
        name = self.pick(n)
        staged = self.staged[name]
        reasons = {
            "candidate_already_decided": name in self.closed,
            "experiment_not_open": self.status != "optimizing",
            "stale_candidate": staged["parent_fingerprint"] != self.best,
            "infrastructure_failures": outage,
        }
        refusal = next((code for code, applies in reasons.items() if applies), None)
        report = self.lab.report(staged, counts, infrastructure_failures=outage)
        result = self.send(refusal, "decide", "--candidate-id", name, *report)
        if refusal:
            return
        assert result["accepted"] == (counts == GAIN)
        self.closed.add(name)
        if counts == GAIN:
            self.best, self.best_files = staged["candidate_fingerprint"], self.files[name]
            self.accepted, self.streak = self.accepted + 1, 0
        else:
            self.rejected, self.streak = self.rejected + 1, self.streak + 1

    @rule(counts=outcomes)
    def stage_and_decide(self, counts):
        self.stage(outside=False)
        if self.staged:
            self.decide(0, counts, 0)

    @precondition(lambda self: self.staged)
    @rule(n=st.integers(0, 3))
    def withdraw(self, n):
        name = self.pick(n)
        refusal = (
            "candidate_already_decided"
            if name in self.closed
            else self.verdict and "experiment_not_open"
        )
        if self.send(refusal, "withdraw", "--candidate-id", name)["ok"]:
            self.closed.add(name)

    @precondition(lambda self: len(self.staged) > 2)
    @rule(counts=outcomes)
    def finalize(self, counts):
        refusal = (
            "test_already_used"
            if self.verdict
            else None
            if self.accepted
            else "no_candidate_change"
        )
        output = self.lab.path()
        self.send(refusal, "finalize", "--output", output, *self.lab.final_report(counts))
        if not refusal:
            self.verdict = "finalized" if counts == GAIN else "test_failed"
            assert tree(output) == (self.best_files if counts == GAIN else {})

    @rule()
    def lose_the_copies(self):
        shutil.rmtree(self.lab.workspace / "snapshots")
        assert len(self.lab.do("audit", "--repair")["repaired"]) == 2

    @invariant()
    def the_baseline_is_fixed_and_best_moves_only_by_acceptance(self):
        assert (
            tree(self.lab.workspace / "snapshots/baseline")
            == self.baseline_files
            == tree(self.lab.skill)
        )
        assert tree(self.lab.workspace / "snapshots/best") == self.best_files

    @invariant()
    def replay_equals_the_models_state(self):
        expected = {
            "status": self.status,
            "baseline_fingerprint": self.baseline,
            "best_fingerprint": self.best,
            "accepted_candidates": self.accepted,
            "rejected_candidates": self.rejected,
            "consecutive_rejections": self.streak,
            "candidates_tried": len(self.staged),
        }
        assert expected.items() <= self.lab.state().items()

    @invariant()
    def the_ledger_only_grows_and_the_audit_is_clean(self):
        assert self.lab.ledger.read_bytes().startswith(self.history)
        self.history = self.lab.ledger.read_bytes()
        audit = self.lab.do("audit")
        assert (audit["findings"], audit["leftovers"]) == ([], [])


TestCommands = Commands.TestCase
TestCommands.settings = settings(max_examples=12, stateful_step_count=20)
