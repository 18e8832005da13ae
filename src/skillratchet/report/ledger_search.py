"""Listing and searching the ledger's events, for the `ledger` command."""

import json
from collections import Counter

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count, dollars, join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import LedgerEntry, LedgerResult
from skillratchet.experiment import rejected_ideas
from skillratchet.report.sentences.changes import worth_in_words
from skillratchet.report.sentences.decisions import (
    Verdict,
    final_sentence,
    plain_in_hindsight,
    verdict_of,
)
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.ledger import Record


def history(
    workspace: Workspace,
    search: str | None,
    event: str | None,
    candidate_id: str | None,
    last: int | None,
) -> LedgerResult:
    """An entry matches if it holds every word of `search`, in any letter case."""
    kinds = [kind for kind in events.EVENTS if event in (None, kind, kind.split("_")[-1])]
    if not kinds:
        raise Refusal(
            "usage_error", f"There is no event {event!r}. Choose from {', '.join(events.EVENTS)}."
        )
    entries = [_inherited(workspace, idea) for idea in rejected_ideas.inherited(workspace)]
    entries += [
        _inherited(workspace, edit)
        for edit, _ in rejected_ideas.rejected_edits(workspace)
        if isinstance(edit, events.RejectedEdit)
    ]
    entries += [_entry(workspace, record) for record in workspace.records]
    wanted = (search or "").casefold().split()
    entries = [
        entry
        for entry in entries
        if entry.event in kinds
        and candidate_id in (None, entry.candidate_id)
        and all(word in _searchable(entry) for word in wanted)
    ]
    return LedgerResult(
        event="ledger", head=workspace.head, entries=entries[-last:] if last else entries
    )


def _searchable(entry: LedgerEntry) -> str:
    notes = [entry.data.get(key) for key in ("new_evidence", "rollback_if", "repairs", "protects")]
    notes.append(entry.data.get("decision", {}).get("reasons"))
    edited = [line for line in (entry.patch or "").splitlines() if line.startswith(("+", "-"))]
    parts = [entry.event, entry.candidate_id, entry.hypothesis, entry.summary, *edited]
    parts += [*entry.repaired_families, *entry.regressed_families]
    return " ".join(
        [*filter(None, parts), json.dumps([*filter(None, notes)], ensure_ascii=False)]
    ).casefold()


def _families(decision: Decision | None) -> dict[str, list[str]]:
    families = decision.families if decision else []
    return {
        "repaired_families": [family.family for family in families if family.repairs],
        "regressed_families": [family.family for family in families if family.regressions],
    }


def _inherited(workspace: Workspace, idea: events.Rejection | events.RejectedEdit) -> LedgerEntry:
    if isinstance(idea, events.Rejection):
        kind, name = events.Rejected.kind, idea.candidate_id
        why = plain_in_hindsight(workspace.objective, idea.decision)
    else:
        kind, name, why = events.EditRejected.kind, idea.edit_id, idea.reason
    return LedgerEntry(
        seq=None,
        time=None,
        event=kind,
        candidate_id=name,
        hypothesis=idea.hypothesis,
        summary=f"In an earlier experiment. {why}",
        patch=rejected_ideas.patch_of(workspace, idea),
        data=idea.to_json(),
        **_families(getattr(idea, "decision", None)),
    )


def _entry(workspace: Workspace, record: Record) -> LedgerEntry:
    event = record.event
    candidate_id = getattr(event, "candidate_id", None)
    candidate = workspace.state.candidates.get(candidate_id or "")
    edit = workspace.state.pool.edits.get(getattr(event, "edit_id", ""))
    idea = candidate.staged if candidate else edit.pooled if edit else None
    rejected = isinstance(event, events.Rejected | events.EditClosed)
    verdict = _verdict(workspace.objective, event)
    return LedgerEntry(
        seq=record.seq,
        time=record.time,
        event=event.kind,
        candidate_id=edit.pooled.edit_id if edit else candidate_id,
        hypothesis=idea.hypothesis if idea else getattr(event, "hypothesis", None),
        summary=_summary(workspace.objective, event),
        figures=verdict.figures if verdict else "",
        patch=rejected_ideas.patch_of(workspace, idea) if idea and rejected else None,
        data=event.to_json(),
        **_families(getattr(event, "decision", None)),
    )


def _verdict(objective: Objective, event: events.Event) -> Verdict | None:
    if isinstance(event, events.Judged):
        return verdict_of(objective, event.decision)
    if isinstance(event, events.TestJudged | events.TransferRecorded):
        return verdict_of(objective, event.decision, "the baseline")
    return None


def _summary(objective: Objective, event: events.Event) -> str:
    if isinstance(event, events.Initialized):
        after = f", after {event.predecessor.name}" if event.predecessor else ""
        return f"Baseline {event.baseline.fingerprint[:12]}{after}."
    if isinstance(event, events.Staged):
        retest = f" Retests {event.retest_of}: {event.new_evidence}" if event.retest_of else ""
        bundle = f" It bundles {join_truncated(event.edits, 30)}." if event.edits else ""
        return f"{_size(event.diff)}{bundle}{retest}"
    if isinstance(event, events.TestJudged):
        return final_sentence(objective, event)
    if verdict := _verdict(objective, event):
        return verdict.sentence()
    if isinstance(event, events.RaceRun):
        return " ".join(f"{each.edit_id}: {each.reason}" for each in event.placings)
    if isinstance(event, events.Nominated):
        return "It is the best version now, and only the final test can prove it."
    if isinstance(event, events.Measured):
        return "Its validation results were seen before any decision."
    return _pool_summary(event)


def _size(diff: events.DiffSummary) -> str:
    return f"+{diff.added_lines} -{diff.deleted_lines} lines in {', '.join(diff.paths)}."


def _pool_summary(event: events.Event) -> str:
    if isinstance(event, events.EditPooled):
        return _size(event.diff)
    if isinstance(event, events.RoundPlanned):
        what = "mixes of the pool's edits" if event.tests == "pool" else "the draft and the best"
        return f"Round {event.number} runs {what} on up to {count(event.size, 'train case')}."
    if isinstance(event, events.RoundFitted):
        return f"Round {event.number} has its results."
    if isinstance(event, events.AblationBegun) and event.cut_of:
        return f"Ablation {event.number} takes out spare parts of ablation {event.cut_of} together."
    if isinstance(event, events.AblationBegun):
        return (
            f"Ablation {event.number} takes {event.version.fingerprint[:12]} apart by {event.by}."
        )
    if isinstance(event, events.Ablated):
        verdicts = Counter(map(worth_in_words, event.worths))
        tally = ", ".join(f"{n} {word}" for word, n in verdicts.items())
        return f"Ablation {event.number}: {tally}."
    if isinstance(event, events.DraftChosen):
        return (
            f"The draft has {join_truncated(sorted(event.edits), 30) or 'no edit'} from the pool."
        )
    return _other_summary(event)


def _other_summary(event: events.Event) -> str:
    if isinstance(event, events.Assured):
        return event.standing.message
    if isinstance(event, events.QuestionLogged):
        return f"{event.id} is {event.state}: {event.answer or event.question}"
    if isinstance(event, events.CasesShown):
        shown = count(len(event.cases), "validation case")
        return f"`{event.command}` showed {shown}: {join_truncated(event.cases)}."
    if isinstance(event, events.CallsCharged):
        cost = f", costing {dollars(event.cost)}" if event.cost else ""
        return f"{count(event.calls, 'call')}{cost}."
    if isinstance(event, events.Ruled):
        return f"{event.dispute}: {event.winner}. {event.reason or ''}".strip()
    if isinstance(event, events.TestOpened) and not event.gaps:
        return "The final test began, so the best version can no longer change."
    if isinstance(event, events.AttemptRefused | events.TestOpened):
        return f"{count(event.gaps, 'trial')} had no result, which is too many for a decision."
    if isinstance(event, events.NoiseRecorded):
        return f"{event.noise.flip_rate:.1%} of results change when the same skill is run again."
    return getattr(event, "reason", None) or str(getattr(event, "message", ""))
