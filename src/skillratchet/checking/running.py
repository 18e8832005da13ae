"""Making one skill's calls, round by round, through the runner and the cache."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.checking.cache import CheckCache
from skillratchet.checking.design import Design
from skillratchet.checking.sampling import Pair, Sample, take_sample
from skillratchet.contracts.calls import Listener
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.budget import Cap, OutOfBudgetError
from skillratchet.evaluation.runner import Runner
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.evaluation.trials import Arm, TrialPair, TrialSpec
from skillratchet.workspace.handle import Workspace

PURPOSE = "check"


@dataclass(frozen=True, kw_only=True)
class PlannedCheck:
    """All that is read of one skill before any call is made."""

    folder: Path
    against: str
    fingerprint: str
    """The candidate's, with its cases, as an experiment would name it."""
    suite: EvalSuite
    arms: list[Arm]
    experiments: list[Workspace]
    """Those whose cases it may show."""
    notices: list[Notice]

    @property
    def name(self) -> str:
        return self.suite.skill_name

    @property
    def cases(self) -> list[Case]:
        return list(self.suite.cases.values())

    @property
    def calls_per_pair(self) -> int:
        return self.suite.calls_for(1)

    def spec(self, side: int, case: Case, number: int) -> TrialSpec:
        arm = self.arms[side]
        return TrialSpec(suite=self.suite, purpose=PURPOSE, arm=arm, case=case, number=number)


@dataclass
class Trials(Listener):
    """Runs the trials that `take_sample` asks for, and tells their progress as one task."""

    check: PlannedCheck
    design: Design
    runner: Runner
    pairs: list[TrialPair] = field(default_factory=list)
    reused: list[int] = field(default_factory=lambda: [0, 0])
    """The parent's trials that came from the cache, and the candidate's."""
    cap: Cap | None = None

    def run(self, wanted: Mapping[int, range]) -> dict[int, list[Pair]] | None:
        check, cases = self.check, self.check.cases
        # The cases take turns, so that a slow hour falls on all of them.
        order = sorted((n - span.start, case, n) for case, span in wanted.items() for n in span)
        rows = [(cases[case], number) for _, case, number in order]
        kept = [
            sum(self.runner.cache.get(check.spec(side, *row).key) is not None for row in rows)
            for side in (0, 1)
        ]
        try:
            runner = replace(self.runner, listener=self)
            pairs = runner.run_trials(check.suite, PURPOSE, check.arms, rows)
        except OutOfBudgetError as spent:
            self.cap = spent.cap
            return None
        self.pairs += pairs
        self.reused = [before + now for before, now in zip(self.reused, kept, strict=True)]
        blocks = defaultdict(list)
        for (_, case, _), pair in zip(order, pairs, strict=True):
            blocks[case].append((pair.trials[0], pair.trials[1]))
        return blocks

    def progress(self, label: str, done: int, total: int, calls: int, cost: float) -> None:
        done, total = len(self.pairs) + done, self.design.most_pairs
        self.runner.listener.progress(self.check.name, done, total, calls, cost)

    def note_spending(self, calls: int, cost: float) -> None:
        self.runner.listener.note_spending(calls, cost)

    def log(self, message: str) -> None:
        self.runner.listener.log(message)


def run_check(
    check: PlannedCheck, design: Design, runner: Runner, cache: CheckCache
) -> tuple[Sample, Trials]:
    """Earlier results are dropped as soon as a call shows that the model is another one now."""
    has_earlier_calls = cache.calls.size > 0
    trials = Trials(check, design, replace(runner, cache=cache.calls))
    runner.listener.note_step(check.name, design.most_pairs)
    try:
        return take_sample(design, trials.run), trials
    except Refusal as refusal:
        if refusal.code != "evaluation_identity_mismatch":
            raise
        cause = refusal.message.partition(" before.")[0]
        cache.clear(cause[0].lower() + cause[1:])
        if has_earlier_calls:
            return run_check(check, design, runner, cache)
        raise Refusal(
            refusal.code,
            f"{cause} earlier in this check, so the sides cannot be compared. Name one model, as "
            "in `--agent claude:MODEL`.",
        ) from None
