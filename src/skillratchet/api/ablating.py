"""`ablate`: what each section, bullet or file of a skill is worth."""

from typing import get_args

from skillratchet.api.measuring import calling, spent_by
from skillratchet.contracts.ablation import Part, PartKind, PartWorth
from skillratchet.contracts.calls import Options
from skillratchet.contracts.errors import Refusal, clip, count, join_truncated
from skillratchet.contracts.events import Version
from skillratchet.contracts.model import Notice
from skillratchet.contracts.nights import AblateResult
from skillratchet.controller import ablation, staging
from skillratchet.evaluation.answers import Answers
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.formats.shell import command
from skillratchet.search.ablating import Ablating
from skillratchet.search.cutting import CutSearch
from skillratchet.search.pool.suitability import obstacle
from skillratchet.skill.markdown import sections
from skillratchet.skill.parts import parts_of, without
from skillratchet.workspace.handle import Workspace

_MOST_PARTS = 200
_SHARE_BEFORE_A_CUT = 0.6
_NOUNS = {"heading": "section with text", "bullet": "bullet", "file": "file besides SKILL.md"}


def ablate(
    workspace: Workspace, options: Options, name: str, by: PartKind, *, stage: bool
) -> AblateResult:
    if by not in get_args(PartKind):
        raise Refusal("usage_error", f"--by takes heading, bullet or file, not {clip(str(by))!r}.")
    with calling(workspace, options) as evaluator:
        evaluator.hold_back_the_final_test()
        version = workspace.state.version(name)
        _require_ready(evaluator, version, stage=stage)
        parts = _parts(evaluator, version, by)
        begun = ablation.begin(workspace, version, by, parts)
        design, pairs, worths = Ablating(
            evaluator, begun, _SHARE_BEFORE_A_CUT if stage else 1
        ).run()
        found = [PartWorth(**dict(p), **dict(w)) for p, w in zip(parts, worths, strict=True)]
        search = CutSearch(evaluator, begun)
        cut = search.safe_cut(found) if stage else []
    staged, notices = ablation.stage_without(workspace, version, cut) if stage else (None, [])
    if unclear := sum(part.verdict == "unclear" for part in found):
        message = (
            f"{count(pairs, 'pair')} left {count(unclear, 'part')} unclear. Run it again with a "
            "larger --max-calls to narrow the intervals; the calls so far are used again."
        )
        notices.append(Notice(code="parts_unclear", message=message))
    where = "--workspace", workspace.root
    return AblateResult(
        event="ablated",
        fingerprint=version.fingerprint,
        by=by,
        primary_metric=workspace.objective.primary_metric,
        cases=min(pairs, len(design.cases)),
        pairs=pairs,
        parts_at_once=design.at_once,
        parts=found,
        cuts=search.cuts,
        candidate_id=staged.candidate_id if staged else None,
        next_step=staged and command("decide", *where, "--candidate-id", staged.candidate_id),
        **spent_by(evaluator, [*search.notices, *notices, *(staged.warnings if staged else [])]),
    )


def _require_ready(evaluator: Evaluator, version: Version, *, stage: bool) -> None:
    state = evaluator.workspace.state
    if not evaluator.workspace.registry.train:
        raise Refusal(
            "invalid_cases",
            "`ablate` runs train cases, and this experiment has none. Add cases with `cases grow`, "
            "and carry on with `start --from`.",
        )
    if cause := obstacle(evaluator):
        raise Refusal("usage_error", f"{cause}. `ablate` uses the pool's fit, so it cannot run.")
    if stage and version != state.best:
        raise Refusal("usage_error", "--stage shortens the best version. Name no other.")
    if stage:
        staging.require_room(state)


def _parts(evaluator: Evaluator, version: Version, by: PartKind) -> list[Part]:
    """The agent is never run without a frozen section, which may be what keeps it safe."""
    workspace = evaluator.workspace
    package, frozen = workspace.package(version), workspace.objective.frozen_sections
    shown, _ = Answers(tuple(evaluator.suite.evaluation.withheld)).split(package.files())
    parts = parts_of(package, by, shown)
    if len(parts) > _MOST_PARTS:
        raise Refusal(
            "limit_exceeded",
            f"--by {by} gives {len(parts):,} parts, and the limit is {_MOST_PARTS}. Choose larger "
            "parts.",
        )

    def is_frozen(part: Part) -> bool:
        sides = (package, without(package, [part])) if frozen else ()
        return (
            len({str([sections(side, [part.path], name) for name in frozen]) for side in sides}) > 1
        )

    if kept := [part for part in parts if is_frozen(part)]:
        names = join_truncated(clip(part.name, 60) for part in kept)
        evaluator.warn(
            "parts_frozen", f"Frozen text stays in every call, so it has no figure: {names}."
        )
    if len(kept) == len(parts):
        message = f"The skill has no {_NOUNS[by]} to take out. Choose other parts with --by."
        raise Refusal("usage_error", message)
    return [part for part in parts if part not in kept]
