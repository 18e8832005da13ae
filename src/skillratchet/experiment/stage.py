"""`stage` and `withdraw`: an edit becomes a candidate if it keeps to the objective."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.events import DiffSummary, Staged, Withdrawn
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import StageResult, WithdrawResult
from skillratchet.experiment import rejected_ideas
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.ownership import check_ownership
from skillratchet.experiment.stored_setting import setting_of
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.case_identity import names_of
from skillratchet.gate.thresholds import changed_bytes_limit
from skillratchet.gate.versions import Rules
from skillratchet.skill.diff import FileChange, file_changes, summarise
from skillratchet.skill.folder import check_length, read_edit
from skillratchet.skill.grants import started_by, widenings
from skillratchet.skill.leaks import mentioned_ids
from skillratchet.skill.links import with_links_of
from skillratchet.skill.markdown import sections
from skillratchet.skill.merge import merge
from skillratchet.skill.package_checks import review
from skillratchet.skill.signature import signature
from skillratchet.skill.target import entry_points, inside, kind_of
from skillratchet.skill.tree import (
    ENTRY_POINT,
    Package,
    PackageFinding,
    changed_paths,
    edited_paths,
    forbidden_at_any_depth_by,
    forbidden_by,
    is_allowed,
)
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import BEST, candidate_copy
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
    """What an edit's author says of it."""

    hypothesis: str
    repairs: list[str] = field(default_factory=list)
    protects: list[str] = field(default_factory=list)
    rollback_if: str | None = None
    new_evidence: str | None = None
    base: str | None = None
    source: str | None = None
    edits: list[str] | None = None
    """The pool's edits that the candidate bundles."""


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
        if not {*(proposal.edits or [])} <= {*state.pool.whole_draft}:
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
        version = workspace.objects.add_package(candidate, parent)
        idea = signature(changes, candidate)
        earlier = rejected_ideas.earlier_refusal(workspace, version, idea)
        if earlier and not proposal.new_evidence:
            raise earlier
        event = Staged(
            **asdict(proposal) | {"base": base.fingerprint if base else None},
            rules=workspace.rules.version,
            candidate_id=state.next_id,
            parent=state.best,
            candidate=version,
            diff=diff,
            signature=workspace.objects.add(idea.to_bytes()),
            retest_of=earlier.details["candidate_id"] if earlier else None,
            same_as=state.staged_before(version),
        )
        notices += _history_notices(workspace, event, candidate)
        notices += live_notices(workspace.state, live, version)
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
        )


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


def require_room(state: State) -> None:
    state.require_open()
    limit = state.objective.max_candidates
    if limit is not None and state.progress.staged >= limit:
        raise Refusal(
            "experiment_not_open",
            f"All {limit} candidates that `max_candidates` allows are staged. {state.next_step()}",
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
    if not workspace.objective.allow_wider_grants and (
        wider := widenings(parent, candidate, _hooks_around(workspace))
    ):
        raise _failed_check(
            "The edit widens the skill's tool grants, which needs `allow_wider_grants: true` in "
            "the objective.",
            wider,
        )
    if proposal.source and (risky := [f for f in found.warnings if f.subject in _NEEDS_A_PERSON]):
        message = (
            f"A proposer may not do this: {risky[0].message}. Only `stage` takes such an edit."
        )
        raise _package_refusal(message, risky)
    check_ownership(workspace, parent, candidate, is_unattended=bool(proposal.source))
    notices = [finding.notice("It was so before this edit.") for finding in found.warnings]
    for change in changes:
        added, deleted = (
            mentioned_ids("\n".join(lines), workspace.leak_index)
            for lines in (change.added, change.deleted)
        )
        if ids := join_truncated(sorted(set(added) - set(deleted))):
            message = f"{change.path} now names held-out cases ({ids}). Is it tuned to them?"
            notices.append(Notice(code="case_id_in_package", message=message))
    return notices


def _hooks_around(workspace: Workspace) -> str:
    """The hooks and servers of the plug-in that the skill is in. They may run its scripts."""
    harness = workspace.state.start.harness
    if not (harness and harness.setting and (plugin := harness.setting.plugin)):
        return ""
    return started_by(inside(setting_of(workspace).files, plugin))


def _failed_check(lead: str, findings: list[PackageFinding]) -> Refusal:
    messages = list(dict.fromkeys(finding.message for finding in findings))
    return _package_refusal(" ".join([lead, *(f"{text}." for text in messages[:8])]), findings)


def _package_refusal(message: str, findings: list[PackageFinding]) -> Refusal:
    listed = [{"rule": finding.rule, "message": finding.message} for finding in findings]
    return Refusal("package_check_failed", message, findings=listed)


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


def checked_edit(
    rules: Rules, objective: Objective, parent: Package, candidate: Package, baseline_bytes: int
) -> tuple[list[FileChange], DiffSummary]:
    """The edit's changes and their size. Refuses an edit that the objective does not allow."""
    paths = sorted({*changed_paths(parent, candidate), *edited_paths(parent, candidate)})
    if not paths:
        raise Refusal(
            "no_candidate_change",
            "The candidate is the same as the best version. Save the edit, and check the path.",
        )
    _check_forbidden(rules, objective, paths)
    _check_allowed(objective, parent, candidate)
    if objective.only_frontmatter:
        _check_fields(objective.only_frontmatter, parent, candidate)
    changes = file_changes(parent, candidate)
    diff = summarise(changes)
    _check_budget(rules, objective, diff, candidate.size - baseline_bytes)
    for heading in objective.frozen_sections:
        was, now = (sections(side, paths, heading) for side in (parent, candidate))
        if was != now:
            where = sorted({path for path, _ in {*was} ^ {*now}} or {path for path, _ in now})
            raise Refusal(
                "frozen_section_changed",
                f"{join_truncated(where)}: the section {heading!r} is frozen, and this edit "
                "changes it. Put it back as it was.",
                section=heading,
                paths=where,
            )
    return changes, diff


def _check_forbidden(rules: Rules, objective: Objective, paths: list[str]) -> None:
    rule_for = forbidden_at_any_depth_by if rules.forbidden_at_any_depth else forbidden_by
    forbidden = {
        path: rule for path in paths if (rule := rule_for(path, objective.forbidden_paths))
    }
    if forbidden:
        listing = join_truncated(
            f"{path} (forbidden by {rule})" for path, rule in forbidden.items()
        )
        raise Refusal(
            "forbidden_path_changed",
            f"The edit changes {listing}. Put that back as it is in the best version.",
            paths=list(forbidden),
        )


def _check_allowed(objective: Objective, parent: Package, candidate: Package) -> None:
    """A file may be edited under any of its names, so a new link needs both its ends allowed."""
    patterns, edited = objective.allowed_paths, edited_paths(parent, candidate)
    mirrors = set(changed_paths(parent, candidate)).difference(edited)
    by_another_name = {parent.origin(path) for path in mirrors if is_allowed(path, patterns)}
    touched = sorted({*edited, *map(candidate.origin, edited)} - by_another_name)
    if (
        kind_of(parent.entries) == "instructions"
        and parent.entries.keys() != candidate.entries.keys()
    ):
        raise Refusal(
            "path_not_allowed",
            f"An edit to {join_truncated(parent.entries)} may change that file alone, since any "
            "other would lie among the task's own.",
            paths=touched,
        )
    if outside := [path for path in touched if not is_allowed(path, patterns)]:
        raise Refusal(
            "path_not_allowed",
            f"The edit changes {join_truncated(outside)}, but `allowed_paths` is "
            f"{join_truncated(objective.allowed_paths, 12)}. Put that back as it is in the best "
            "version; line endings and run bits count.",
            paths=outside,
        )


def _check_fields(fields: list[str], parent: Package, candidate: Package) -> None:
    from skillratchet.skill.frontmatter import changed_besides  # kept out of `stage`'s start-up

    names = " and ".join(f"`{field}`" for field in fields)
    rule = f"The objective lets an edit change only {names} in the frontmatter of {ENTRY_POINT}"
    entries = entry_points(parent.entries)
    own = {*entries, *map(parent.origin, entries)}
    if others := sorted(set(edited_paths(parent, candidate)) - own):
        raise Refusal(
            "path_not_allowed",
            f"{rule}, and this one changes {join_truncated(others)}. Put that back as it was.",
            paths=others,
        )
    for entry in entries:
        before, after = (side.text(entry) or "" for side in (parent, candidate))
        if part := changed_besides(fields, before, after):
            raise Refusal(
                "frozen_section_changed",
                f"{rule}, and this one changes {part}. Put that back as it was.",
                paths=[entry],
            )


def _check_budget(rules: Rules, objective: Objective, diff: DiffSummary, growth: int) -> None:
    budget = objective.edit_budget
    over = {
        key: {"used": used, "limit": limit}
        for key, used, limit in (
            ("max_changed_files", diff.changed_files, budget.max_changed_files),
            ("max_added_lines", diff.added_lines, budget.max_added_lines),
            ("max_deleted_lines", diff.deleted_lines, budget.max_deleted_lines),
            ("max_total_line_changes", diff.total_line_changes, budget.max_total_line_changes),
            ("max_changed_bytes", diff.changed_bytes, changed_bytes_limit(rules, objective)),
            ("max_binary_bytes", diff.binary_bytes, budget.max_binary_bytes),
            ("max_package_growth", growth, budget.max_package_growth),
        )
        if limit is not None and used > limit
    }
    if over:
        listing = "; ".join(
            f"{key} is {v['limit']:,} and it uses {v['used']:,}" for key, v in over.items()
        )
        raise Refusal(
            "edit_budget_exceeded",
            f"The edit to {join_truncated(diff.paths)} is over budget: {listing}. Make it "
            "smaller. An edit that cannot be smaller is a redesign: start a successor with it as "
            "the baseline.",
            exceeded=over,
            diff=diff.to_json(),
        )
