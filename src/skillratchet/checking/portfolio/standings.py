"""What a portfolio found, as facts: where each skill stands, and the warnings about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.checking.findings import failures_in
from skillratchet.checking.portfolio.advice import is_heavy
from skillratchet.checking.portfolio.member_trials import MemberTrials
from skillratchet.checking.portfolio.members import Member
from skillratchet.checking.portfolio.worth import Estimate
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.contracts.nights import ShownCase
from skillratchet.contracts.portfolios import Collision, Finding, PortfolioFailOn
from skillratchet.trials.budget import Budget, Cap


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A skill under one agent."""

    finding: Finding
    estimate: Estimate | None = None
    extra_tokens: int | None = None
    cases: int = 0
    trials: int = 0


@dataclass(frozen=True, kw_only=True)
class Standing:
    member: Member
    main: Measurement
    other: Measurement | None
    """Under `--against-agent`."""
    misrouted: list[str]
    """The ids of the trigger cases that failed."""
    failures: list[ShownCase]
    notices: list[Notice]


@dataclass(kw_only=True)
class PortfolioFindings:
    path: Path
    budget: Budget
    margin: float
    notices: list[Notice]
    standings: list[Standing] = field(default_factory=list)
    collisions: list[Collision] = field(default_factory=list)
    most_calls: int = 0
    cap: Cap | None = None
    """The one that came while more rounds could still have settled a skill."""
    reused_trials: int = 0
    is_replay: bool = False

    def passes(self, fail_on: PortfolioFailOn) -> bool:
        """Each setting fails on all that the one before it does."""
        found = {standing.main.finding for standing in self.standings}
        if fail_on == "never":
            return True
        if found & {"harms", "not_run", "nothing_passed"}:
            return False
        if fail_on == "drop":
            return "no_gain" not in found
        return fail_on == "harm" or found <= {"helps", "heavy"}


def standings_of(
    members: Sequence[Member], runs: Sequence[MemberTrials], *, show_failures: bool
) -> list[Standing]:
    main, other = ([run for run in runs if run.is_main == wanted] for wanted in (True, False))
    standings = []
    for member in members:
        own = [run for run in runs if run.member is member]
        work = [run for run in own if not run.trials.check.only_triggers]
        triggers = [run for run in own if run.trials.check.only_triggers and run.choices]
        failed = (p for run in triggers for p in run.trials.pairs if not p.trials[0].passed)
        shown = (run for run in own if run.is_main and show_failures)
        standings.append(
            Standing(
                member=member,
                main=_measured(work[0], main) if work else _unmeasured(member),
                other=_measured(work[1], other) if work[1:] else None,
                misrouted=list(dict.fromkeys(pair.case.id for pair in failed)),
                failures=[case for run in shown for case in failures_in(run.trials)],
                notices=list(dict.fromkeys(_notices(member, own))),
            )
        )
    return standings


def _unmeasured(member: Member) -> Measurement:
    if member.fault:
        return Measurement(finding="not_run")
    return Measurement(finding="only_triggers" if member.triggers else "no_cases")


def _measured(run: MemberTrials, peers: Sequence[MemberTrials]) -> Measurement:
    """`peers` are all the runs under its agent."""
    sample, tokens = run.sample, run.sample.extra_tokens()
    assert sample.estimate
    finding: Finding = sample.outcome()
    is_taken = any(choice.takers for choice in run.choices)
    if finding == "helps" and is_heavy(sample.estimate.worth, tokens, run.member.text):
        finding = "heavy"
    elif finding == "rarely_loaded" and is_taken:
        finding = "prompts_taken"
    elif finding == "no_gain" and not _is_known_to_read_skills(run, peers):
        finding = "use_unknown"
    return Measurement(
        finding=finding,
        estimate=sample.estimate,
        extra_tokens=tokens,
        cases=len(sample.pairs),
        trials=sample.trials,
    )


def _is_known_to_read_skills(run: MemberTrials, peers: Sequence[MemberTrials]) -> bool:
    """An agent that ignores its skills would make every one of them look useless."""
    if run.choices or isinstance(run.trials.agents[1].settings, EndpointAgent):
        return True
    return any(peer.sample.outcome() in ("helps", "harms") for peer in peers)


def _notices(member: Member, runs: Sequence[MemberTrials]) -> Iterator[Notice]:
    yield from member.notices
    if member.fault:
        yield Notice(code="skill_not_checked", message=member.fault.message)
    for run in runs:
        yield from run.trials.runner.cautions.notices()
        if run.is_main and not run.choices:
            message = (
                "The agent never said which skills it used, so no collision can show. It can list "
                "them in `skills_used`."
            )
            yield Notice(code="skills_not_reported", message=message)
