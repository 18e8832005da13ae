"""All that a proposer is told. Nothing here holds held-out text, ids, families or outcomes."""

from typing import Any

from skillratchet.agents.named import name_of_agent
from skillratchet.base.phrases import clip
from skillratchet.contracts.events import (
    EditPooled,
    ProposalRefused,
    RejectedEdit,
    Rejection,
    Staged,
)
from skillratchet.experiment import rejected_ideas
from skillratchet.experiment.ownership import collisions
from skillratchet.gate.thresholds import changed_bytes_limit
from skillratchet.search.diagnosis import (
    TrainResult,
    commonest_causes,
    diagnose,
    has_run_train_cases,
    mean_score,
    run_train_cases,
)
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool.contents import Pool, races_rewrites, uses_the_pool
from skillratchet.search.pool.prospects import edit_summaries
from skillratchet.search.race.auto_strategy import wants_rewrites
from skillratchet.search.train_results import (
    half_of_the_failures,
    hard_cases,
    latest_results,
    raced_results,
)
from skillratchet.skill.leaks import without_leaks
from skillratchet.skill.target import description_in, joined, named_skills, skills_of
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.trials.outages import TRIES
from skillratchet.workspace.handle import Workspace

_Idea = Staged | Rejection | EditPooled | RejectedEdit

_LATEST, _LATEST_RACED, _CAUSES = 50, 12, 4
_WHY = {
    "constraint": "it broke a hard constraint",
    "primary": "its gain was too small",
    "uncertainty": "its gain could be noise",
    "tie_breaker": "it missed the tie-breaker",
    "protected": "it harmed protected cases",
    "cost": "it cost too much",
    "screen_repairs": "it did not repair the train cases that it named",
    "screen_protects": "it broke a train case that it should protect",
    "futility": "it showed too little gain",
}
_LONGEST_TEXT = 4000
_CASES_OF_A_COLLISION = 10
_NO_TRAIN_CASES = (
    "No case is a train case, so the proposer sees the skill but none of its failures. For better "
    "edits, add cases with `cases grow` and carry on with `start --from`."
)


def proposer_context(evaluator: Evaluator) -> dict[str, Any]:
    """The agent, the diagnosis, how earlier ideas did, and the limits on an edit.

    The baseline is contrasted only where its train results are in hand, and so cost nothing.
    """
    workspace = evaluator.workspace
    state, objective = workspace.state, workspace.objective
    (seen, every), is_pooled = train_results(evaluator), uses_the_pool(workspace)
    has_changed = state.best_id or state.pool.measurements
    is_known = has_changed and has_run_train_cases(evaluator, state.baseline)
    is_warned = any(notice.code == "no_train_cases" for notice in evaluator.cautions.notices())
    if not evaluator.suite.split("train") and not is_warned:
        evaluator.warn("no_train_cases", _NO_TRAIN_CASES)
    before = run_train_cases(evaluator, state.baseline) if is_known else []
    goal = f"{objective.direction} {objective.primary_metric}"
    diagnosis = diagnose(seen, before, judged=not evaluator.suite.is_pairwise, every=every)
    racing: dict[str, Any] = {}
    if races_rewrites(workspace):
        wanted = "rewrites" if wants_rewrites(Pool.of(workspace)) else "edits"
        hard = hard_cases(evaluator, besides={each.spec.case.id for each in every})
        racing = {"wanted": wanted, "raced": _raced_rewrites(evaluator), "hard_cases": hard}
    return {
        "agent": name_of_agent(evaluator.suite.evaluation.agent_or_suite),
        "diagnosis": diagnosis.to_json(),
        **racing,
        **_other_skills(evaluator),
        "rejected": _rejected_ideas(workspace),
        **({"pool": _pooled_edits(workspace), "goal": goal} if is_pooled else {}),
        "edit_budget": {
            **objective.edit_budget.to_json(),
            "max_changed_bytes": changed_bytes_limit(state.rules, objective),
        },
        "allowed_paths": objective.allowed_paths,
        "forbidden_paths": objective.forbidden_paths,
        "frozen_sections": objective.frozen_sections,
        "allow_wider_grants": objective.allow_wider_grants,
        **({"only_frontmatter": objective.only_frontmatter} if objective.only_frontmatter else {}),
    }


def _other_skills(evaluator: Evaluator) -> dict[str, Any]:
    """The skills of a folder or a plug-in and their collisions, or else a skill's neighbours."""
    workspace, around = evaluator.workspace, evaluator.suite.setting.files
    if skills := skills_of(workspace.package(workspace.state.best)):
        found = [
            {"skill": skill, "taken_by": other, "cases": sorted(cases)[:_CASES_OF_A_COLLISION]}
            for (skill, other), cases in sorted(collisions(workspace).items())
        ]
        return {"skills": skills, "collisions": found}
    pages = {n: around[joined(folder, ENTRY_POINT)] for n, folder in named_skills(around).items()}
    neighbours = {name: clip(description_in(page.content), 300) for name, page in pages.items()}
    return {"neighbours": neighbours} if neighbours else {}


def train_results(evaluator: Evaluator) -> tuple[list[TrainResult], list[TrainResult]]:
    """Those to show, and all that there are. Some failures are held back to test small edits."""
    workspace = evaluator.workspace
    if not uses_the_pool(workspace):
        return (every := run_train_cases(evaluator, workspace.state.best)), every
    every, pool = latest_results(evaluator), Pool.of(workspace)
    # A proposer that has only ever given small edits will go on so, whatever it is asked.
    expects_rewrites = wants_rewrites(pool) and (pool.state.races or not pool.state.edits)
    return every if expects_rewrites else half_of_the_failures(evaluator, every), every


def _raced_rewrites(evaluator: Evaluator) -> list[dict[str, Any]]:
    """How the latest rewrites did, newest first, and what each fixed and broke."""
    workspace, pool, found = evaluator.workspace, evaluator.workspace.state.pool, []
    latest = [(race, placing) for race in pool.races for placing in race.placings][-_LATEST_RACED:]
    for race, placing in reversed(latest):
        edit = pool.edits[placing.edit_id].pooled
        own, old = (raced_results(evaluator, each) for each in (edit.edited, race.challenged))
        [summary] = edit_summaries(workspace, [placing.edit_id])
        shared = [(old[name], own[name]) for name in own if name in old]
        groups = {
            "failing": own.values(),
            "fixed": [was for was, now in shared if now.trial.passed],
            "broke": [now for was, now in shared if was.trial.passed],
        }
        found.append(
            {
                **summary.model_dump(mode="json", include={"id", "effect", "interval"}),
                "race": race.number,
                "won": placing.fate == "won",
                "cases": len(own),
                "passed": sum(bool(each.trial.passed) for each in own.values()),
                "score": mean_score(own.values()),
                **{
                    name: {each.cause: each.cases for each in commonest_causes(group, _CAUSES)}
                    for name, group in groups.items()
                },
                **_described(workspace, edit),
            }
        )
    return found


def _cleared(workspace: Workspace, text: str) -> str:
    return clip(without_leaks(text[: 2 * _LONGEST_TEXT], workspace.leak_index), _LONGEST_TEXT)


def _described(workspace: Workspace, idea: _Idea) -> dict[str, str]:
    return {
        "hypothesis": _cleared(workspace, idea.hypothesis),
        "patch": _cleared(workspace, rejected_ideas.patch_of(workspace, idea)),
    }


def _pooled_edits(workspace: Workspace) -> list[dict[str, Any]]:
    """What the latest edits measured on train cases. The skill that is shown has `applied` ones."""
    pool = Pool.of(workspace)
    small = (name for name, edit in pool.state.edits.items() if not edit.pooled.races)
    gone = (name for name in small if name not in pool.state.live)
    others = [name for name in gone if pool.state.state_of(name) != "rejected"][-_LATEST:]
    settled = pool.settled
    return [
        {
            **edit.model_dump(mode="json", include={"id", "effect", "interval", "pairs"}),
            **({"reason": edit.reason} if edit.reason and not edit.pairs else {}),
            "state": "testing" if edit.state == "in_draft" else edit.state,
            "applied": edit.state == "promoted" or edit.id in (*settled, *pool.state.lead),
            **_described(workspace, pool.state.edits[edit.id].pooled),
        }
        for edit in edit_summaries(workspace, [*others, *pool.state.live])
    ]


def _rejected_ideas(workspace: Workspace) -> list[dict[str, Any]]:
    """The latest ideas that failed, with reasons by kind alone.

    A check's own words can name held-out cases. So can a person's hypothesis, and a predecessor's
    patch that quotes what was a train case then, so those are cleared.
    """
    failures: list[tuple[str, _Idea, list[str]]] = []
    for idea, decision in list(rejected_ideas.rejections(workspace))[-_LATEST:]:
        failed = (check for check in decision.checks if check.decisive and not check.passed)
        reasons = {_WHY.get(check.name) or _WHY[check.kind] for check in failed}
        failures.append((idea.candidate_id, idea, sorted(reasons)))
    for edit, reason in list(rejected_ideas.rejected_edits(workspace))[-_LATEST:]:
        if not (isinstance(edit, EditPooled) and _has_raced(workspace, edit)):
            failures.append((edit.edit_id, edit, [reason]))
    broken = [c.staged for c in workspace.state.candidates.values() if c.breakages >= TRIES]
    for staged in broken[-_LATEST:]:
        failures.append((staged.candidate_id, staged, ["it broke the agent"]))
    tried = [
        {"candidate_id": name, **_described(workspace, idea), "reasons": why}
        for name, idea, why in failures
    ]
    refused = [
        {
            "hypothesis": _cleared(workspace, event.hypothesis),
            "code": event.code,
            "reasons": [_cleared(workspace, _why(event))],
        }
        for event in workspace.state.noted(ProposalRefused)[-_LATEST:]
    ]
    return [*tried, *refused]


def _has_raced(workspace: Workspace, edit: EditPooled) -> bool:
    return workspace.state.pool.edits[edit.edit_id].in_its_race is not None


def _why(refused: ProposalRefused) -> str:
    """Why a proposal was refused, without any decision's reasons or line of a held-out case."""
    if refused.code == "already_rejected":
        return "This change was rejected before. Try another idea."
    if refused.code == "package_check_failed" and refused.failed_rules is None:
        return "The edit failed a package check."  # an older record, which may be of a leak
    if "leak" in (refused.failed_rules or ()):
        return "The edit reads like a case. State a general rule."
    return refused.message
