"""Trials from `evaluation.suite`, a command that runs and grades many cases at once.

Each case's result goes into the journal as one call, so caps, resuming and audits work as they do
with an agent. The two arms take turns, a batch at a time.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from skillratchet.agents.interface import AgentOutput, usage
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import SuiteCommand
from skillratchet.contracts.runs import CaseResult, Selection
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.importers.collect import Imported
from skillratchet.importers.detection import read_results
from skillratchet.trials.arms import TrialPair, TrialSpec, coin
from skillratchet.trials.budget import Budget, OutOfBudgetError
from skillratchet.trials.call import CallResult
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.cautions import Cautions
from skillratchet.trials.crashes import SPARE_CALLS, triaged
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.grading import pair_of
from skillratchet.trials.jobs import Worker, temporary_folder
from skillratchet.trials.retries import RetryPolicy, spare_key, stripped

_BATCH_CASES = 40
_USAGE = ("tokens", "cost", "duration_ms")
_SELECTING = {"scorer", "id_column", "pass_column", "pass_at"}
_CACHED = (
    "The evaluator answered from its own cache, which hides the noise between runs. "
    "Turn that off, as with promptfoo's --no-cache."
)
_Row = Sequence[TrialSpec]
"""One case and trial, on each arm."""


@dataclass(frozen=True)
class Batches:
    settings: SuiteCommand
    policy: RetryPolicy
    cache: CallCache
    budget: Budget
    cautions: Cautions

    def run(
        self, rows: Sequence[_Row], enough: Callable[[list[TrialPair]], bool]
    ) -> list[TrialPair]:
        """The pairs in order, up to the one at which `enough` says to stop."""
        pairs: list[TrialPair] = []
        failures: dict[str, CallResult] = {}
        for position, row in enumerate(rows):
            if any(self._is_missing(spec, failures) for spec in row):
                for specs in self._next_batch(rows[position:], failures):
                    failed = self._fetch(specs)
                    failures |= failed
                    self._settle_crashes(specs, failed, rows)
            results = [self.cache.get(spec.key) or failures[spec.key.digest] for spec in row]
            pairs.append(pair_of(row, [(result, result) for result in results]))
            if enough(pairs):
                break
        return pairs

    def _is_missing(self, spec: TrialSpec, failures: dict[str, CallResult]) -> bool:
        return spec.key.digest not in failures and self.cache.trial(spec.key) is None

    def _next_batch(
        self, rows: Sequence[_Row], failures: dict[str, CallResult]
    ) -> Iterator[list[TrialSpec]]:
        """What to ask each arm for: the same trial of the next cases, as many as the caps allow."""
        first, most = rows[0][0], len(rows)
        if self.settings.takes_cases:
            most = 1 if self.budget.must_go_singly else _BATCH_CASES
        batch, calls = list[_Row](), 0
        # A command runs one trial of one version.
        wanted = [(spec.number, spec.arm.version) for spec in rows[0]]
        for row in rows:
            if [(spec.number, spec.arm.version) for spec in row] != wanted:
                continue
            calls += sum(self._is_missing(spec, failures) for spec in row)
            cap = self.budget.blocking(calls)
            if cap and not (batch and self.settings.takes_cases):
                raise OutOfBudgetError(cap)
            if cap or len(batch) == most:
                break
            batch.append(row)
        step = 1 if coin(first.suite, "order", first.purpose, first.case.id, first.number) else -1
        for specs in list(zip(*batch, strict=True))[::step]:
            if missing := [spec for spec in specs if self._is_missing(spec, failures)]:
                yield missing

    def _fetch(self, specs: list[TrialSpec]) -> dict[str, CallResult]:
        """Stores each trial's result, trying again after an outage. Gives those that failed."""
        attempt, failed = 0, dict[str, CallResult]()
        while True:
            if cap := self.budget.blocking(len(specs)):
                raise OutOfBudgetError(cap)
            attempt, waits = attempt + 1, dict[str, float]()
            for spec, (output, grade) in zip(specs, self._outputs(specs), strict=True):
                if refusal := self.cache.model_change(spec.key, output):
                    raise refusal
                result = self.cache.put(spec.key, output, grade, attempt=attempt)
                failed.pop(spec.key.digest, None)
                self.budget.charge_for(spec.key.metered, output)
                if output.error is not None:
                    failed[spec.key.digest] = result
                if (wait := self.policy.wait_s(output, attempt)) is not None:
                    waits[spec.key.digest] = wait
            if failed and (cap := self.budget.out_of_time()):
                raise OutOfBudgetError(cap)
            if not (specs := [spec for spec in specs if spec.key.digest in waits]):
                return failed
            time.sleep(max(0, min(max(waits.values()), self.budget.seconds_left)))

    def _settle_crashes(
        self, specs: list[TrialSpec], failed: dict[str, CallResult], rows: Sequence[_Row]
    ) -> None:
        """Crashes fail their trials if the evaluator can still run a case that it ran before."""
        results = ((spec.key, failed.get(spec.key.digest)) for spec in specs)
        if not (crashes := {key: r.output for key, r in results if r and r.output.crashed}):
            return
        # A whole batch that crashed is one event, which must not count as many failures.
        others = specs if len(specs) > 1 else [spec for row in rows for spec in row]
        answers = ((spec, self.cache.get(spec.key)) for spec in others)
        witnesses = [spec for spec, kept in answers if kept and not kept.output.crashed]
        is_working = any(map(self._still_runs, islice(cycle(witnesses), SPARE_CALLS)))
        for key, crash in crashes.items():
            if is_working:
                self.cache.put_crash(key, crash)
            else:
                self.cache.excuse_crash(key)

    def _still_runs(self, spec: TrialSpec) -> bool:
        if cap := self.budget.blocking(1):
            raise OutOfBudgetError(cap)
        [(output, _)] = self._outputs([spec])
        self.cache.put(spare_key(spec.key), stripped(output), attempt=1)
        self.budget.charge_for(spec.key.metered, output)
        return output.error is None

    def _outputs(self, specs: list[TrialSpec]) -> list[tuple[AgentOutput, Grade | None]]:
        suite, arm = specs[0].suite, specs[0].arm
        cases = len(specs) if self.settings.takes_cases else len(suite.cases)
        with temporary_folder("batch-") as folder:
            job = replace(
                suite.job(self.settings, {"case_ids": [spec.case.id for spec in specs]}),
                timeout_s=min(suite.evaluation.timeout_s * cases, self.budget.seconds_left),
                target=arm.target.with_credentials(suite.credentials),
                folder=folder,
                is_prepared=True,
            )
            with closing(Worker()) as worker:
                output = worker.perform(job)
            if output.error is not None:
                # No case is known to be at fault, so none fails.
                output = triaged(output, suite.evaluation.on_timeout)
                retry = output.retry and not output.crashed
                facts = {"duration_ms": None, "timed_out": False, "crashed": False, "retry": retry}
                return [(output.model_copy(update=facts), None)] * len(specs)
            choices = Selection(**self.settings.model_dump(include=_SELECTING))
            try:
                imported = read_results(Path(output.text), self.settings.arm, choices)
            except Refusal as refusal:
                cause = refusal.message.replace(output.text, "the evaluator's results").rstrip(".")
                return [(AgentOutput(error=cause, retry=False), None)] * len(specs)
        if imported.cached:
            self.cautions.add(Notice(code="cached_results", message=_CACHED))
        index = CaseIndex([case.entry() for case in suite.cases.values()])
        found: dict[str | None, list[CaseResult]] = {}
        for result in imported.run.cases:
            entry = index.find(result)
            found.setdefault(entry.id if entry else None, []).append(result)
        return [_result(imported, found, spec.case.id) for spec in specs]


def _result(
    imported: Imported, found: dict[str | None, list[CaseResult]], case_id: str
) -> tuple[AgentOutput, Grade | None]:
    """`found` has the results by case id. Those that are about no known case are under None."""
    results = found.get(case_id, [])
    trials = [trial for result in results for trial in result.trials.values()]
    if len(trials) > 1:
        cause = (
            f"the evaluator gave {len(trials)} results for it. Have it give one for each case, and "
            "ask for repeats with `trials`"
        )
        return AgentOutput(error=cause, retry=False), None
    if not trials:
        cause = "the evaluator's results have no case with that id or input"
        for other in found.get(None, [])[:1]:
            cause += f", but have {clip(other.id)} {clip(imported.reasons.get(other.id, ''), 300)}"
        return AgentOutput(error=cause.strip(), retry=False), None
    [trial], reason = trials, imported.reasons.get(results[0].id, "")
    used = usage(**{name: trial.values.get(name) for name in _USAGE})
    if trial.passed is None:
        error = trial.error or "the evaluator gave no verdict"
        return triaged(AgentOutput(error=error, **used)), None
    others = {k: v for k, v in trial.values.items() if k not in (*_USAGE, "score", "tool_calls")}
    output = AgentOutput(
        text=trial.output or "",
        model=imported.run.model,
        tool_calls=trial.values.get("tool_calls"),
        values=others or None,
        **used,
    )
    return output, Grade(passed=trial.passed, score=trial.values.get("score"), feedback=reason)
