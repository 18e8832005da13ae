"""An experiment's state: a fold over its events, with no I/O."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, TypeVar

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count, dollars, join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.evaluation import JudgeGrader
from skillratchet.contracts.events import Event, Initialized, Noise, Staged, Submission, Version
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import CandidateStatus, Status
from skillratchet.gate.stops import Overrun, Progress, Stop, first_overrun, noise_overrun
from skillratchet.gate.versions import Rules, nearest_rules
from skillratchet.workspace.pool_state import POOL_EVENTS, PoolState

_E = TypeVar("_E", bound=Event)
Move = Literal[
    "search",
    "decide",
    "test",
    "add_a_test",
    "start_again",
    "finish_the_test",
    "ship",
    "keep_the_baseline",
]
_AFTER_A_VERDICT = (
    events.CallsCharged,
    events.Assured,
    events.QuestionLogged,
    events.CasesShown,
    events.AblationBegun,
    events.Ablated,
)

WITHOUT_A_TEST = (
    "No case is sealed for a final test, so `finalize` has nothing to measure. `diff` gives the "
    "best version, which has passed validation alone. To test it, add cases with `cases grow`, and "
    "carry it over with `start --from` or `init --from`."
)


@dataclass
class Candidate:
    staged: Staged
    status: CandidateStatus = "staged"
    decision: Decision | None = None
    decided_at: events.Stage | None = None
    refused_attempts: int = 0
    breakages: int = 0
    """Refused attempts in which the agent failed for this candidate alone."""
    gapped: list[Submission] = field(default_factory=list)
    """The evidence of refused attempts, where it was stored."""
    shown_before: int = 0
    """How many validation cases had been shown when it was staged."""
    withdrawn_for: str | None = None

    @property
    def undecided(self) -> bool:
        return self.status in ("staged", "stale")


@dataclass
class State:
    start: Initialized
    objective: Objective
    rules: Rules
    """What the next event is held to: the current rules or, in a replay, that event's own."""
    newest_rules: int = 1
    """The highest version that an event has named."""
    candidates: dict[str, Candidate] = field(default_factory=dict)
    by_manifest: dict[str, list[Candidate]] = field(default_factory=lambda: defaultdict(list))
    """The candidates that have the same bytes, oldest first."""
    lineage: list[Staged] = field(default_factory=list)
    """The accepted candidates, oldest first."""
    validations: list[events.Judged] = field(default_factory=list)
    """The decisions that the harness measured on validation cases."""
    promoted_at: int = 0
    """How many of those there were when the best became the best."""
    progress: Progress = field(default_factory=Progress)
    run_owners: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each stored run, the fingerprints of the versions that it was offered for."""
    first_report: str | None = None
    first_run: str | None = None
    """The first evidence of each kind freezes the identity that later evidence must have."""
    opened: list[events.TestOpened] = field(default_factory=list)
    verdict: events.TestJudged | None = None
    looked_at: set[str] = field(default_factory=set)
    """The `measured_as` of each candidate whose results were seen before any decision."""
    dropped: set[str] = field(default_factory=set)
    """Those of them that were then withdrawn, which counts as their rejection."""
    shown: dict[str, None] = field(default_factory=dict)
    """The ids of the validation cases that were shown, in the order of their first showing."""
    pool: PoolState = field(default_factory=PoolState)
    notes: list[Event] = field(default_factory=list)
    """Events that are kept for the record, and looked up by their type."""

    def __post_init__(self) -> None:
        self.newest_rules = self.start.rules
        if self.start.evidence:
            self._record_evidence(self.start.evidence, self.first_best, self.first_best)

    @property
    def baseline(self) -> Version:
        return self.start.baseline

    @property
    def withheld(self) -> tuple[str, ...]:
        """Patterns for the skill's files that hold answers, besides `evals/`."""
        evaluation, frozen = self.objective.evaluation, self.start.harness
        named = evaluation.withheld if evaluation else []
        return (*named, *((frozen and frozen.withheld) or []))

    @property
    def hides_answers(self) -> bool:
        """Whether trials hide the answers. An experiment keeps the default that it began with."""
        sandbox = self.objective.evaluation.sandbox if self.objective.evaluation else "none"
        by_default = nearest_rules(self.start.rules).hides_answers_by_default
        return sandbox == "bubblewrap" or (sandbox == "answers" and by_default)

    @property
    def may_be_judged(self) -> bool:
        """Whether the grader is a judge, or a case's checks call a judge or a program."""
        evaluation, frozen = self.objective.evaluation, self.start.harness
        is_judged = evaluation and isinstance(evaluation.grader, JudgeGrader)
        return bool(is_judged or (frozen and frozen.graders))

    @property
    def carried(self) -> events.Carried | None:
        return self.start.predecessor.carried if self.start.predecessor else None

    @property
    def first_best(self) -> Version:
        """Where the search began: the baseline, or the best that a predecessor left unproven."""
        return self.carried.version if self.carried else self.baseline

    @property
    def best(self) -> Version:
        return self.lineage[-1].candidate if self.lineage else self.first_best

    @property
    def draft(self) -> Version:
        """The best with the edits that did well on train cases. It is not proven."""
        return self.pool.draft.version if self.pool.draft else self.best

    @property
    def leader(self) -> Version:
        """What the pool's edits are added to: the latest race's winner, or else the best."""
        return self.pool.leader or self.best

    @property
    def has_one_holdout(self) -> bool:
        return self.objective.holdout == "single"

    @property
    def nominee(self) -> Staged | None:
        """The best version, if a night nominated it and so no gate has passed it."""
        last = self.lineage[-1] if self.lineage else None
        return last if last and self.candidates[last.candidate_id].status == "nominated" else None

    @property
    def draft_tries(self) -> list[Candidate]:
        """The bundles of the pool's edits that were staged on the present best."""
        bundles = (candidate for candidate in self.candidates.values() if candidate.staged.edits)
        return [candidate for candidate in bundles if candidate.staged.parent == self.best]

    @property
    def draft_retries(self) -> list[str]:
        """The bundles that had an edit which had been to the gate before."""
        seen, again = set[str](), []
        for name, candidate in self.candidates.items():
            if not seen.isdisjoint(candidate.staged.edits or []):
                again.append(name)
            seen.update((candidate.decision and candidate.staged.edits) or [])
        return again

    @property
    def best_id(self) -> str | None:
        last = self.lineage[-1] if self.lineage else self.carried
        return last.candidate_id if last else None

    @property
    def best_metrics(self) -> dict[str, float]:
        """As measured when the best was promoted, or else at `init`."""
        promoted = self.candidates[self.lineage[-1].candidate_id].decision if self.lineage else None
        return promoted.candidate_metrics if promoted else self.start.metrics

    @property
    def edits_in_best(self) -> int:
        return len(self.lineage) + (self.carried.edits if self.carried else 0)

    @property
    def tries_at_the_baseline(self) -> int:
        """With a single holdout: the final tests that have failed since one last passed."""
        outcomes = (self.start.predecessor and self.start.predecessor.outcomes) or []
        failed = takewhile(lambda outcome: outcome != "passed", reversed(outcomes))
        return len(list(failed)) if self.has_one_holdout else 0

    @property
    def candidates_tried(self) -> int:
        earlier = self.start.predecessor.candidates if self.start.predecessor else 0
        return earlier + len(self.candidates)

    @property
    def next_id(self) -> str:
        return f"c{self.candidates_tried + 1:04d}"

    @property
    def search_stop(self) -> Stop | None:
        if self.progress.declared:
            return self.progress.declared
        found = first_overrun(self.rules, self.objective, self.progress)
        return Stop(found.rule, _stop_message(found, self.progress)) if found else None

    @property
    def stop(self) -> Stop | None:
        if self.opened and not self.verdict:
            return Stop("final_test_opened", "The final test has begun, and has gaps to fill.")
        return self.search_stop

    @property
    def status(self) -> Status:
        if self.verdict:
            return "finalized" if self.verdict.decision.accepted else "test_failed"
        if self.stop is None:
            return "optimizing"
        return "plateau" if self.stop.rule == "plateau" else "stopped"

    @property
    def waiting(self) -> list[str]:
        """The candidates that await a decision, oldest first."""
        return [name for name, c in self.candidates.items() if c.status == "staged"]

    @property
    def has_an_edit(self) -> bool:
        return self.best_id is not None and self.best != self.baseline

    @property
    def lacks_a_test(self) -> bool:
        return bool(self.start.harness and self.start.harness.no_test_cases)

    @property
    def move(self) -> Move:
        """The one decision about what comes next."""
        if self.verdict:
            return "ship" if self.verdict.decision.accepted else "keep_the_baseline"
        if self.opened:
            return "finish_the_test"
        if not self.stop and self.waiting:
            return "decide"
        if not self.has_an_edit:
            return "start_again" if self.stop else "search"
        if not (self.stop or self.candidates or self.pool.edits):
            return "search"  # a successor that has tried nothing yet
        return "add_a_test" if self.lacks_a_test else "test"

    def next_step(self) -> str:
        """`move` in a sentence or two, for a message that cannot give whole commands."""
        if self.pool.draft is None or self.opened or self.verdict:
            return self._next_for_the_best()
        if self.status == "optimizing":
            return f"{self._next_for_the_best()} `diff best draft` shows the unproven edits."
        return (
            f"{self._next_for_the_best()} To try the draft there, `checkout draft` here and "
            "`stage` the copy there."
        )

    def _next_for_the_best(self) -> str:
        is_measured, waiting = self.objective.evaluation, join_truncated(self.waiting)
        search = "`run`, or `stage` with an edit" if is_measured else "`stage` with an edit"
        more = "start a successor with `init --from`" if self.stop else f"run {search}"
        requires = self.objective.requires
        once = " once the evidence that the objective requires is in" if requires else ""
        sentences: dict[Move, str] = {
            "ship": "Ship the best version. To go on, start a successor with `init --from` and a "
            "new test set.",
            "keep_the_baseline": "Keep using the baseline. To go on, start a successor with `init "
            "--from` and a new test set; it starts from the baseline.",
            "finish_the_test": "Run `finalize` again to fill the gaps.",
            "decide": f"Run `decide` or `run` to measure {waiting}."
            if is_measured
            else f"Evaluate {waiting} against the best, then run `decide`.",
            "test": f"Run `finalize`{once}. To try more edits first, {more}.",
            "add_a_test": WITHOUT_A_TEST,
            "start_again": "Nothing was proven. Start a successor with `init --from`.",
            "search": f"Run {search}.",
        }
        return sentences[self.move]

    def require_open(self) -> None:
        if self.status != "optimizing":
            why = "The final test is spent." if self.verdict or not self.stop else self.stop.message
            raise Refusal(
                "experiment_not_open",
                f"The experiment's status is {self.status}. {why} {self.next_step()}",
                status=self.status,
            )

    def candidate(self, candidate_id: str) -> Candidate:
        if candidate_id not in self.candidates:
            known = join_truncated(reversed(self.candidates)) or "none"
            raise Refusal(
                "invalid_candidate_id",
                f"There is no candidate {candidate_id!r} in this experiment. It has: {known}.",
            )
        return self.candidates[candidate_id]

    def undecided(self, candidate_id: str) -> Candidate:
        candidate = self.candidate(candidate_id)
        if not candidate.undecided:
            raise Refusal(
                "candidate_already_decided",
                f"{candidate_id} is already {candidate.status}, and that is final.",
                status=candidate.status,
            )
        return candidate

    def staged_before(self, version: Version) -> str | None:
        """The first candidate that put these bytes against the present best."""
        twins = self.by_manifest.get(version.manifest, [])
        first = next((c.staged for c in twins if c.staged.parent == self.best), None)
        return first.candidate_id if first and self.rules.same_bytes_share_results else None

    def apply(self, event: Event) -> None:
        """Fold in one event. It is refused if it cannot follow this state."""
        too_late = self.verdict and not isinstance(event, _AFTER_A_VERDICT)
        if too_late or isinstance(event, Initialized):
            raise Refusal("experiment_not_open", f"{event.kind} cannot come at this point.")
        if isinstance(event, events.Versioned):
            self.newest_rules = max(self.newest_rules, event.rules)
        if isinstance(event, Staged):
            self.candidates[event.candidate_id] = candidate = Candidate(event)
            candidate.shown_before = len(self.shown)
            self.by_manifest[event.candidate.manifest].append(candidate)
            self.progress.staged += 1
            self.progress.undecided += 1
        elif isinstance(event, events.Judged):
            self._apply_judgment(event)
        elif isinstance(event, events.Nominated):
            self._promote(self._close(event.candidate_id, "nominated").staged)
            self.progress.gain += event.expected_gain
            self.notes.append(event)
        elif isinstance(event, events.Withdrawn):
            self._apply_withdrawal(self.undecided(event.candidate_id), event.reason)
        elif isinstance(event, events.Measured):
            self.looked_at.add(self.undecided(event.candidate_id).staged.measured_as)
        elif isinstance(event, events.AttemptRefused):
            # Its calls are not counted here: the same results come back with the gaps filled.
            candidate = self.undecided(event.candidate_id)
            candidate.refused_attempts += 1
            candidate.breakages += event.candidate_alone
            if event.evidence.objects:
                candidate.gapped.append(event.evidence)
        elif isinstance(event, events.TestOpened):
            self.opened.append(event)
        elif isinstance(event, events.TestJudged):
            self.verdict = event
        else:
            self._apply_other(event)

    def _apply_other(self, event: Event) -> None:
        if isinstance(event, POOL_EVENTS):
            self.pool.apply(event)
            return
        self.notes.append(event)
        if isinstance(event, events.NoiseRecorded):
            self.progress.noise = event.noise
        elif isinstance(event, events.SearchStopped):
            self.progress.declared = Stop(event.rule, event.message)
        elif isinstance(event, events.CasesShown):
            self.shown |= dict.fromkeys(event.cases)
        elif isinstance(event, events.CallsCharged):
            self.progress.calls += event.calls
            self.progress.cost += event.cost

    def noted(self, kind: type[_E]) -> list[_E]:
        """The events of this kind among `notes`, oldest first."""
        return [event for event in self.notes if isinstance(event, kind)]

    @property
    def sources(self) -> list[str]:
        """Where the proposals of this line of experiments came from."""
        earlier = self.start.predecessor.sources if self.start.predecessor else []
        staged = filter(None, (c.staged.source for c in self.candidates.values()))
        pooled = filter(None, (edit.pooled.source for edit in self.pool.edits.values()))
        refused = (event.source for event in self.noted(events.ProposalRefused))
        return [*earlier, *staged, *pooled, *refused]

    def _close(self, candidate_id: str, status: CandidateStatus) -> Candidate:
        candidate = self.undecided(candidate_id)
        self.progress.undecided -= candidate.status == "staged"
        candidate.status = status
        return candidate

    def _apply_withdrawal(self, candidate: Candidate, reason: str | None) -> None:
        name, candidate.withdrawn_for = candidate.staged.measured_as, reason
        if candidate.status == "staged" and name in self.looked_at and name not in self.dropped:
            self.dropped.add(name)
            self.progress.consecutive_rejections += 1
        self._close(candidate.staged.candidate_id, "withdrawn")

    def _apply_judgment(self, event: events.Judged) -> None:
        accepted, progress = isinstance(event, events.Accepted), self.progress
        candidate = self._close(event.candidate_id, "accepted" if accepted else "rejected")
        candidate.decision = decision = event.decision
        candidate.decided_at = event.stage
        self._record_evidence(event.evidence, candidate.staged.parent, candidate.staged.candidate)
        progress.calls += event.spend.calls
        progress.cost += event.spend.cost
        if event.evidence.origin == "measured" and event.stage != "screen":
            self.validations.append(event)
        if not accepted:
            counted = candidate.staged.measured_as in self.dropped
            progress.consecutive_rejections += event.stage != "screen" and not counted
            return
        self._promote(candidate.staged)
        progress.gain += decision.gain
        progress.case_gain += decision.gain * decision.statistics.cases
        for family in decision.families:
            so_far = progress.family_gains.get(family.family, 0)
            progress.family_gains[family.family] = so_far + family.gain

    def _promote(self, staged: Staged) -> None:
        self.lineage.append(staged)
        self.pool.promote(staged)
        self.promoted_at = len(self.validations)
        for other in self.candidates.values():
            if other.status == "staged":
                other.status = "stale"
        self.progress.consecutive_rejections = self.progress.undecided = 0
        self.progress.growth = self.best.bytes - self.first_best.bytes

    def _record_evidence(self, evidence: Submission, parent: Version, candidate: Version) -> None:
        if evidence.origin == "measured":
            return
        self.first_report = self.first_report or evidence.report
        self.first_run = self.first_run or evidence.parent
        for run, version in ((evidence.parent, parent), (evidence.candidate, candidate)):
            if run:
                self.run_owners[run].add(version.fingerprint)

    def version(self, name: str) -> Version:
        """The version that `baseline`, `best`, `draft`, an id or a fingerprint's start names."""
        if name in ("baseline", "best", "draft"):
            return {"baseline": self.baseline, "best": self.best, "draft": self.draft}[name]
        if name in self.candidates:
            return self.candidates[name].staged.candidate
        if name in self.pool.edits and (edit := self.pool.edits[name].pooled).races:
            return edit.edited
        if self.carried and name == self.carried.candidate_id:
            return self.carried.version
        known = self.versions() if len(name) >= 7 else []
        found = {v.manifest: v for v in known if v.fingerprint.startswith(name)}
        if len(found) != 1:
            raise Refusal(
                "invalid_candidate_id",
                f"{name!r} names {'several versions' if found else 'no version'} here. Give "
                "`baseline`, `best`, `draft`, a candidate's id, or 7 or more characters of a "
                "fingerprint.",
            )
        return next(iter(found.values()))

    def name_of(self, version: Version) -> str:
        names = (name for name, c in self.candidates.items() if c.staged.candidate == version)
        if name := next(names, None):
            return name
        if self.carried and self.carried.version == version:
            return self.carried.candidate_id
        if version != self.baseline and version in self.pool.drafts | self.pool.raced:
            return "draft" if version == self.draft else version.fingerprint[:12]
        return "baseline"

    def versions(self) -> list[Version]:
        staged = (candidate.staged.candidate for candidate in self.candidates.values())
        first = dict.fromkeys([self.baseline, self.first_best])
        return [*first, *staged, *self.pool.drafts, *self.pool.raced]


def noise_stop(rules: Rules, min_delta: float, noise: Noise) -> Stop | None:
    found = noise_overrun(rules, min_delta, noise)
    return Stop(found.rule, _stop_message(found, Progress())) if found else None


def _stop_message(overrun: Overrun, progress: Progress) -> str:
    rule, used, limit, family = overrun
    match rule:
        case "noise":
            return (
                f"Two runs of one skill differ by about {100 * used:.1f} points, which is more "
                f"than the {100 * limit:g}-point effect to be detected."
            )
        case "plateau":
            what = "A candidate was" if limit == 1 else f"{limit:,} candidates in a row were"
            return f"{what} rejected, which is all that `plateau_limit` allows."
        case "max_family_share":
            return (
                f"Family {family} gives {used:.0%} of the accepted gain; the limit is {limit:.0%}."
            )
        case "max_growth_per_point":
            return (
                f"The skill grew by {used:,} bytes for {progress.points_gained:.1f} points of "
                f"gain; the limit is {limit:,g} bytes a point."
            )
        case "max_cost":
            what, allowed = f"spent {dollars(used)}", dollars(limit)
        case "max_calls":
            what, allowed = f"made {count(int(used), 'call')}", f"{limit:,}"
        case _:
            what, allowed = f"tried {count(int(used), 'candidate')}", f"{limit:,}"
    return f"The experiment has {what}, and its `{rule}` is {allowed}."
