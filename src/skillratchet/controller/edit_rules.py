"""What the objective lets one edit touch. The audit applies these again."""

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.events import DiffSummary
from skillratchet.contracts.objective import Objective
from skillratchet.rules.thresholds import changed_bytes_limit
from skillratchet.rules.versions import Rules
from skillratchet.skill.diff import FileChange, file_changes, summarise
from skillratchet.skill.markdown import sections
from skillratchet.skill.paths import forbidden_at_any_depth_by, forbidden_by, is_allowed
from skillratchet.skill.tree import ENTRY_POINT, Package, changed_paths, edited_paths


def checked_edit(
    rules: Rules, objective: Objective, parent: Package, candidate: Package, baseline_bytes: int
) -> tuple[list[FileChange], DiffSummary]:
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


def _check_fields(fields: list[str], parent: Package, candidate: Package) -> None:
    from skillratchet.skill.field_edits import changed_besides  # kept out of `stage`'s start-up

    names = " and ".join(f"`{field}`" for field in fields)
    rule = f"The objective lets an edit change only {names} in the frontmatter of {ENTRY_POINT}"
    own = {ENTRY_POINT, parent.origin(ENTRY_POINT)}
    if others := sorted(set(edited_paths(parent, candidate)) - own):
        raise Refusal(
            "path_not_allowed",
            f"{rule}, and this one changes {join_truncated(others)}. Put that back as it was.",
            paths=others,
        )
    before, after = (side.text(ENTRY_POINT) or "" for side in (parent, candidate))
    if part := changed_besides(fields, before, after):
        raise Refusal(
            "frozen_section_changed",
            f"{rule}, and this one changes {part}. Put that back as it was.",
            paths=[ENTRY_POINT],
        )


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
    if outside := [path for path in touched if not is_allowed(path, patterns)]:
        raise Refusal(
            "path_not_allowed",
            f"The edit changes {join_truncated(outside)}, but `allowed_paths` is "
            f"{join_truncated(objective.allowed_paths, 12)}. Put that back as it is in the best "
            "version; line endings and run bits count.",
            paths=outside,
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
