"""`Evaluator`: an experiment's harness, on its frozen suite, under its caps, into its journal."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.cases.answer_places import SharedAnswers, shared_answers
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import Ruled, Version
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.experiment.final_test import proof_trials
from skillratchet.experiment.freezing import harness_fingerprint, verified_suite
from skillratchet.skill.tree import Package
from skillratchet.trials.arms import Arm
from skillratchet.trials.budget import Budget, Cap, Unpriced, caps_of
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.cautions import Cautions
from skillratchet.trials.graders.pairwise import Preference
from skillratchet.trials.measure import Harness
from skillratchet.trials.outages import OutageError, Signal
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal, only_caller


@dataclass(frozen=True, kw_only=True)
class Evaluator(Harness):
    workspace: Workspace
    describe: Callable[[Decision], str]
    """Puts a decision into a sentence, for the log and for a proposer."""

    @property
    def tolerated(self) -> int:
        return self.workspace.objective.max_infrastructure_failures

    def rulings(self) -> dict[str, Preference]:
        return {ruling.dispute: ruling.winner for ruling in self.workspace.state.noted(Ruled)}

    def keep_cases(self, cases: Iterable[Case]) -> None:
        self.runner.cache.keep_cases(cases)

    def signal(self) -> Signal:
        objective = self.workspace.objective
        return replace(
            super().signal(),
            counts_scores=objective.primary_metric != PASS_RATE,
            tunes_description="description" in objective.only_frontmatter,
        )

    @property
    def cautions(self) -> Cautions:
        return self.runner.cautions

    @property
    def budget(self) -> Budget:
        return self.runner.budget

    @cached_property
    def shared_answers(self) -> SharedAnswers:
        return shared_answers(self.suite)

    @cached_property
    def search_cases(self) -> list[Case]:
        """The train cases in a fixed, mixed order, less any that are kept unseen."""
        unseen = set(self.workspace.registry.unseen)
        cases = (case for case in self.suite.split("train") if case.id not in unseen)
        return sorted(cases, key=lambda case: text_digest(case.id))

    def log(self, message: str) -> None:
        self.runner.listener.log(message)

    def arm(self, version: Version, label: str = "") -> Arm:
        return Arm.of(self.suite, self.workspace.package(version), version, label)

    def arm_of(self, package: Package, label: str = "") -> Arm:
        """For a mix of edits, which the workspace does not hold."""
        return Arm.of(self.suite, package, package.version(), label)

    def arms(self, parent: Version, candidate: Version) -> list[Arm]:
        return [self.arm(parent, "parent"), self.arm(candidate, "candidate")]

    def warn(self, code: str, message: str) -> None:
        """Say it now, and again in the command's result."""
        self.log(message)
        self.cautions.add(Notice(code=code, message=message))

    def warn_if_uncapped(self, spender: str) -> None:
        """For something that will make calls and cannot promise to report their cost."""
        if any(cap.rule == "max_cost" for cap in self.budget.caps):
            self.warn(
                "cost_unknown",
                f"{spender} may report no cost, and the cap on cost limits only what is reported. "
                "Cap calls or minutes too.",
            )

    def warnings(self) -> list[Notice]:
        """For the command's result."""
        if not (cost := self.budget.unreported_cost):
            return self.cautions.notices()
        message = (
            f"Calls that were cut short reported no cost. At the other calls' price "
            f"they cost about {cost:.2f}. That counts towards the caps, but is not in `cost`."
        )
        return [*self.cautions.notices(), Notice(code="cost_estimated", message=message)]

    def hold_back_the_final_test(self) -> None:
        """Keep its calls out of reach, under the objective's caps."""
        if not self.workspace.state.verdict:
            sealed = len(self.workspace.registry.test.cases)
            self.budget.held_calls = self.suite.most_calls_for(sealed, self.proof_trials())

    def proof_trials(self, calls: float = math.inf) -> int:
        return proof_trials(self.workspace, calls, self.suite.most_calls_for(1, trials=1))


@contextmanager
def open_evaluator(
    workspace: Workspace,
    options: Options,
    candidate_id: str | None = None,
    describe: Callable[[Decision], str] = lambda decision: " ".join(decision.reasons),
) -> Iterator[Evaluator]:
    """One command at a time makes calls. They are charged to the ledger however the work ends."""
    workspace.refresh()  # so that a folder which is no workspace gets no lock file
    with only_caller(workspace.root):
        with workspace.transaction(candidate_id):
            pass  # which checks the copies, before any call is paid for
        suite = verified_suite(workspace, options.objective_file, to_run=True)
        journal = workspace.journal()
        evaluation, budget = suite.evaluation, _budget(workspace, journal, options)
        cache = CallCache(journal, harness_fingerprint(workspace))
        if evaluation.suite and options.scheduler:
            raise Refusal("usage_error", "A `suite` runs on this machine. Leave out --scheduler.")
        policy = RetryPolicy.of(evaluation)
        if options.scheduler is None:
            suite.check_sandbox()
        try:
            with open_runner(options, policy, cache, budget) as runner:
                evaluator = Evaluator(
                    workspace=workspace, suite=suite, runner=runner, describe=describe
                )
                _warn_beforehand(evaluator)
                yield evaluator
        except OutageError as outage:
            raise outage.refusal() from None
        finally:
            workspace.charge(journal)


def _warn_beforehand(evaluator: Evaluator) -> None:
    suite = evaluator.suite
    for notice in suite.notices:
        evaluator.cautions.add(notice)
    for kind in dict.fromkeys(a.settings.kind for a in suite.agents if not a.reports_cost()):
        evaluator.warn_if_uncapped(f"The {kind} agent")
    if suite.evaluation.suite and not suite.evaluation.suite.takes_cases:
        evaluator.warn(
            "suite_runs_every_case",
            "The suite's command has no {cases}, so it runs every case each time, sealed ones too. "
            "Only the wanted results are read, and only those count towards the caps.",
        )
    if suite.grades_as_released and any(map(suite.judge_calls, suite.cases.values())):
        evaluator.warn(
            "judged_as_released",
            "This experiment began under a release whose judges were not blind and had no control "
            "for length. It goes on so, as one comparison cannot mix two gradings. A successor "
            "(`init --from`) has both.",
        )
    if suite.ignored:
        evaluator.warn(
            "case_keys_ignored",
            f"This experiment began under a release that did not read all that its cases ask "
            f"({', '.join(suite.ignored)}), and goes on without that. A successor (`init --from`) "
            "reads it.",
        )


def _budget(workspace: Workspace, journal: Journal, options: Options) -> Budget:
    objective, progress, owed = workspace.objective, workspace.state.progress, journal.charge()
    caps = caps_of(options)
    for rule, limit, used in (
        ("max_calls", objective.max_calls, progress.calls + (owed.calls if owed else 0)),
        ("max_cost", objective.max_cost, progress.cost + (owed.cost if owed else 0)),
    ):
        if limit is not None:
            caps.append(Cap(rule, round(limit - used, 9), lifetime=True))
    unpriced = Unpriced()
    for call in journal.entries:
        is_cut_short = call.overran or call.failed
        has_run = call.metered and (call.overran or call.crashed)
        unpriced.note(call.cost, call.tokens, is_cut_short=is_cut_short, has_run=has_run)
    return Budget(caps, journal.costs(), unpriced=unpriced)
