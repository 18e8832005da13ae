"""Staging an edit as a candidate, if it keeps to the objective, and withdrawing one undecided."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.contracts.canonical import text_digest
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.events import Staged, Withdrawn
from skillratchet.contracts.model import Notice
from skillratchet.contracts.outputs import StageResult, WithdrawResult
from skillratchet.controller import memory
from skillratchet.controller.edit_rules import checked_edit
from skillratchet.controller.live_skill import live_notices
from skillratchet.controller.next_steps import next_steps
from skillratchet.controller.validation import validation_cases
from skillratchet.rules.matching import names_of
from skillratchet.skill.checks import review
from skillratchet.skill.diff import FileChange, file_changes, summarise
from skillratchet.skill.findings import PackageFinding
from skillratchet.skill.folder import check_length, read_edit
from skillratchet.skill.grants.widening import widenings
from skillratchet.skill.leaks import mentioned_ids
from skillratchet.skill.links import with_links_of
from skillratchet.skill.merge import merge
from skillratchet.skill.signature import signature
from skillratchet.skill.tree import Package
from skillratchet.workspace.folder import BEST, candidate_copy
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.outputs import overlaps
from skillratchet.workspace.state import State

EDIT_FAULTS = (
    "already_rejected",
    "edit_budget_exceeded",
    "forbidden_path_changed",
    "frozen_section_changed",
    "limit_exceeded",
    "merge_conflict",
    "no_candidate_change",
    "package_check_failed",
    "path_not_allowed",
    "symlink_not_allowed",
)
"""Refusals that are about the edit, and not about the experiment."""
_NEEDS_A_PERSON = ("power hooks", "power model")
"""Warnings that nobody would read before an unattended night ran the edit."""


@dataclass(frozen=True, kw_only=True)
class Proposal:
    hypothesis: str
    repairs: list[str] = field(default_factory=list)
    protects: list[str] = field(default_factory=list)
    rollback_if: str | None = None
    new_evidence: str | None = None
    base: str | None = None
    source: str | None = None
    edits: list[str] | None = None
    """The pool's edits that it bundles."""


def require_room(state: State) -> None:
    state.require_open()
    limit = state.objective.max_candidates
    if limit is not None and state.progress.staged >= limit:
        raise Refusal(
            "experiment_not_open",
            f"All {limit} candidates that `max_candidates` allows are staged. {state.next_step()}",
        )


def stage(
    workspace: Workspace, edited: Path | Package, proposal: Proposal, live: Path | None = None
) -> StageResult:
    if not proposal.hypothesis:
        raise Refusal(
            "missing_hypothesis", "Say with --hypothesis what the edit should change, and why."
        )
    if isinstance(edited, Path) and overlaps(workspace.root, edited):
        raise Refusal(
            "overlapping_roots",
            f"{edited} and the workspace {workspace.root} overlap. Edit a copy outside it; "
            "`checkout best` makes one.",
        )
    with workspace.transaction():
        state = workspace.state
        require_room(state)
        if not {*(proposal.edits or [])} <= {*state.pool.draft_edits}:
            raise Refusal("merge_conflict", "The best was replaced while the draft was bundled.")
        notices = _check_named_cases(workspace, proposal)
        parent = workspace.package(state.best)
        base = state.version(proposal.base) if proposal.base else None
        source = workspace.package(base) if base else parent
        candidate = read_edit(edited, source, state.start.credential_files)
        candidate = merge(source, parent, candidate) if base else with_links_of(parent, candidate)
        for path in sorted(candidate.entries.keys() - parent.entries.keys()):
            check_length(path)
        changes, diff = checked_edit(
            workspace.rules, workspace.objective, parent, candidate, state.first_best.bytes
        )
        notices += package_checks(workspace, proposal, parent, candidate, changes)
        version, idea = (
            workspace.objects.add_package(candidate, parent),
            signature(changes, candidate),
        )
        earlier = memory.earlier_refusal(workspace, version, idea)
        if earlier and not proposal.new_evidence:
            raise earlier
        event = Staged(
            rules=workspace.rules.version,
            candidate_id=state.next_id,
            parent=state.best,
            candidate=version,
            hypothesis=proposal.hypothesis,
            diff=diff,
            signature=workspace.objects.add(idea.to_bytes()),
            repairs=proposal.repairs,
            protects=proposal.protects,
            rollback_if=proposal.rollback_if,
            new_evidence=proposal.new_evidence,
            retest_of=earlier.details["candidate_id"] if earlier else None,
            base=base.fingerprint if base else None,
            source=proposal.source,
            same_as=state.staged_before(version),
            edits=proposal.edits,
        )
        notices += [
            *_history_notices(workspace, event, candidate),
            *live_notices(workspace.state, live, version),
        ]
        workspace.commit(event)
        return StageResult(
            event=event.kind,
            warnings=[*notices, *workspace.notices],
            head=workspace.head,
            candidate_id=event.candidate_id,
            parent_fingerprint=event.parent.fingerprint,
            candidate_fingerprint=version.fingerprint,
            diff=diff,
            candidate_root=str(workspace.root / candidate_copy(event.candidate_id)),
            parent_root=str(workspace.root / BEST),
            next_steps=next_steps(workspace, workspace.root),
        )


def _check_named_cases(workspace: Workspace, proposal: Proposal) -> list[Notice]:
    """An edit that is aimed at held-out cases would be judged on the cases that it was made for."""
    registry, named = workspace.registry, dict.fromkeys([*proposal.repairs, *proposal.protects])
    train = {entry.id for entry in registry.train}
    if not (others := [name for name in named if name not in train]):
        return []
    validation = {name for entry in validation_cases(workspace) for name in names_of(entry.id)}
    sealed = {entry.id for entry in registry.test.cases}
    if held_out := [name for name in others if name in validation or text_digest(name) in sealed]:
        raise Refusal(
            "invalid_proposal",
            f"--repairs and --protects may name only train cases, and these are held out: "
            f"{join_truncated(held_out)}. To guard validation cases, use `protected`.",
            cases=held_out,
        )
    message = f"No train case is called {join_truncated(others)}, so the screen cannot run that."
    return [Notice(code="unknown_cases", message=message)] if train else []


def package_checks(
    workspace: Workspace,
    proposal: Proposal,
    parent: Package,
    candidate: Package,
    changes: list[FileChange],
) -> list[Notice]:
    found = review(parent, candidate, workspace.state.start.folder, workspace.leak_index)
    if found.new:
        raise _failed_check("The edit breaks the package.", found.new)
    if not workspace.objective.allow_wider_grants and (wider := widenings(parent, candidate)):
        raise _failed_check(
            "The edit widens the skill's tool grants, which needs `allow_wider_grants: true` in "
            "the objective.",
            wider,
        )
    if proposal.source and (risky := [f for f in found.warnings if f.subject in _NEEDS_A_PERSON]):
        raise Refusal(
            "package_check_failed",
            f"A proposer may not do this: {risky[0].message}. Only `stage` takes such an edit.",
            findings=[{"rule": finding.rule, "message": finding.message} for finding in risky],
        )
    notices = [finding.notice("It was so before this edit.") for finding in found.warnings]
    for change in changes:
        added, deleted = (
            mentioned_ids("\n".join(lines), workspace.leak_index)
            for lines in (change.added, change.deleted)
        )
        if ids := sorted(set(added) - set(deleted)):
            message = (
                f"{change.path} now names held-out cases ({join_truncated(ids)}). Is it tuned to "
                "them?"
            )
            notices.append(Notice(code="case_id_in_package", message=message))
    return notices


def _failed_check(lead: str, findings: list[PackageFinding]) -> Refusal:
    messages = list(dict.fromkeys(finding.message for finding in findings))
    return Refusal(
        "package_check_failed",
        " ".join([lead, *(f"{text}." for text in messages[:8])]),
        findings=[{"rule": finding.rule, "message": finding.message} for finding in findings],
    )


def _history_notices(workspace: Workspace, event: Staged, candidate: Package) -> Iterator[Notice]:
    state = workspace.state
    for name, other in state.candidates.items():
        if other.status in ("staged", "withdrawn") and other.staged.candidate == event.candidate:
            message = f"This is the same package as {name}, which is {other.status}."
            yield Notice(code="duplicate_candidate", message=message)
            break
    if event.same_as and workspace.objective.evaluation:
        message = (
            f"These bytes were staged on this parent before, as {event.same_as}. Any results that "
            "were measured then are used again, and not drawn anew."
        )
        yield Notice(code="results_reused", message=message)
    if event.retest_of:
        message = (
            f"This retests {event.retest_of}. Each retest is another chance for noise to pass."
        )
        yield Notice(code="retest", message=message)
    if state.lineage and event.base is None:
        last = state.lineage[-1]
        from_older = summarise(file_changes(workspace.package(last.parent), candidate))
        if from_older.changed_bytes + last.diff.changed_bytes * 0.9 <= event.diff.changed_bytes:
            message = (
                f"This undoes {last.candidate_id}. If the edit was made on an older version, "
                f"withdraw it and stage it with --base {last.parent.fingerprint[:12]}."
            )
            yield Notice(code="undoes_accepted_edit", message=message)


def withdraw(
    workspace: Workspace, candidate_id: str, reason: str | None, live: Path | None = None
) -> WithdrawResult:
    with workspace.transaction(candidate_id):
        workspace.state.undecided(candidate_id)
        if workspace.state.verdict:
            workspace.state.require_open()
        notices = live_notices(workspace.state, live)
        event, state = Withdrawn(candidate_id=candidate_id, reason=reason), workspace.state
        dropped = len(state.dropped)
        workspace.commit(event)
        if len(state.dropped) > dropped:
            message = (
                f"The results of {candidate_id} were seen, so this counts towards the plateau as a "
                f"rejection does ({state.progress.consecutive_rejections} of "
                f"{state.objective.plateau_limit})."
            )
            notices.append(Notice(code="look_counted", message=message))
        return WithdrawResult(
            event=event.kind,
            warnings=[*notices, *workspace.notices],
            head=workspace.head,
            candidate_id=candidate_id,
            experiment_status=workspace.state.status,
        )
