"""Disputes: pairs of outputs that judges disagreed on, and a person's rulings."""

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count
from skillratchet.contracts.events import Ruled
from skillratchet.contracts.nights import Dispute, DisputesResult
from skillratchet.gate import promotion
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.thresholds import Thresholds
from skillratchet.search.evaluator import Evaluator
from skillratchet.trials.arms import Arm, TrialPair, runs_of
from skillratchet.trials.call import CallKey, fingerprint_of
from skillratchet.trials.graders.pairwise import Preference
from skillratchet.workspace.handle import Workspace


def all_won_by(winner: Preference, pairs: list[TrialPair]) -> list[TrialPair]:
    """The pairs as they would be if every open dispute were ruled one way."""
    return [pair.won_by(winner) if pair.dispute else pair for pair in pairs]


def publish(evaluator: Evaluator, purpose: str, pairs: list[TrialPair]) -> int:
    """Put the open disputes where the `disputes` command finds them, and count them."""
    found = [pair.dispute for pair in pairs if pair.dispute]
    for dispute in found:
        key = CallKey(
            role="dispute",
            purpose=purpose,
            agent_fingerprint=fingerprint_of(evaluator.suite.evaluation.agent_or_suite),
            slot=(dispute.id,),
            case_id=dispute.case_id,
        )
        evaluator.runner.cache.put_dispute(
            key, dispute.model_dump(include={"id", "input", "a", "b"})
        )
    return len(found)


def refuse_if_decisive(thresholds: Thresholds, arms: list[Arm], pairs: list[TrialPair]) -> None:
    def is_accepted(winner: Preference) -> bool:
        pairing = pair_runs(*runs_of(arms, all_won_by(winner, pairs)))
        sizes = arms[0].version.bytes, arms[1].version.bytes
        return promotion.decide(
            thresholds, evidence_of_pairing(pairing, "measured"), sizes
        ).accepted

    if is_accepted("a") != is_accepted("b"):
        number = sum(pair.dispute is not None for pair in pairs)
        raise Refusal(
            "rulings_needed",
            f"The judges disagree on {count(number, 'pair')}, and the verdict depends on them. "
            "List and rule on them with `disputes`, then run the same command again.",
            disputes=number,
        )


def disputes(workspace: Workspace, ruling: Ruled | None) -> DisputesResult:
    """List them, after recording `ruling` if there is one."""
    listed = [entry for entry in workspace.journal().entries if entry.role == "dispute"]
    if ruling:
        with workspace.transaction():
            ruled = {event.dispute for event in workspace.state.noted(Ruled)}
            if ruling.dispute in ruled or all(
                e.reply.shown["id"] != ruling.dispute for e in listed
            ):
                raise Refusal(
                    "usage_error", f"{ruling.dispute!r} is not an open dispute. A ruling is final."
                )
            workspace.commit(ruling)
    rulings = {event.dispute: event.winner for event in workspace.state.noted(Ruled)}
    return DisputesResult(
        event="disputes",
        head=workspace.head,
        disputes=[
            Dispute(
                case_id=e.case_id or "", ruling=rulings.get(e.reply.shown["id"]), **e.reply.shown
            )
            for e in listed
        ],
    )
