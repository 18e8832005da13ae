"""An ablation in the ledger: its parts, its fit, and the shorter skill that it suggests."""

from collections.abc import Sequence

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.contracts.events import Ablated, AblationBegun, Version
from skillratchet.contracts.outputs import StageResult
from skillratchet.contracts.pool import Part, PartKind, Parts, PartWorth, RoundResults, Worth
from skillratchet.experiment import stage
from skillratchet.experiment.stage import checked_edit
from skillratchet.gate.ablation_fit import AblationDesign, PartEffect, worth_of
from skillratchet.gate.pool_design import signed_values
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.search.pool.contents import Pool
from skillratchet.skill.markdown import without
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace


def begin(
    workspace: Workspace,
    version: Version,
    by: PartKind,
    parts: Sequence[Part],
    cut_of: int | None = None,
) -> AblationBegun:
    """The same parts of the same version are the same ablation, so its calls are used again."""
    with workspace.transaction():
        name = workspace.objects.add(Parts(parts=list(parts)).to_bytes())
        earlier = workspace.state.noted(AblationBegun)
        for event in earlier:
            if (event.version, event.parts, event.cut_of) == (version, name, cut_of):
                return event
        event = AblationBegun(
            number=len(earlier) + 1, version=version, by=by, parts=name, cut_of=cut_of
        )
        workspace.commit(event)
        return event


def factors_of(workspace: Workspace, begun: AblationBegun) -> list[list[Part]]:
    """The groups of parts that come and go: each part alone or, for a cut, all as one."""
    parts = workspace.read(Parts, begun.parts).parts
    return [parts] if begun.cut_of else [[part] for part in parts]


def mixes_of(workspace: Workspace, begun: AblationBegun, row: PartEffect) -> list[Package]:
    """The skill on each side of a pair."""
    package, factors = workspace.package(begun.version), factors_of(workspace, begun)
    return [
        without(package, (part for n in row.lacking(side) for part in factors[n]))
        for side in (0, 1)
    ]


def design_of(workspace: Workspace, begun: AblationBegun, at_once: int) -> AblationDesign:
    evaluation = workspace.objective.evaluation
    return AblationDesign(
        seed=evaluation.seed if evaluation else 0,
        cases=[case.id for case in workspace.registry.train],
        parts=len(factors_of(workspace, begun)),
        at_once=at_once,
    )


def fitted(
    workspace: Workspace, design: AblationDesign, results: RoundResults, looks: int
) -> list[Worth]:
    objective, (cases, _, trials) = workspace.objective, Pool.of(workspace).validation_size
    values, is_rate = signed_values(objective, results, cases * trials)
    thresholds, rows = validation_thresholds(workspace.rules, objective), design.rows(len(values))
    return worth_of(thresholds, rows, values, is_rate=is_rate, looks=looks)


def record(
    workspace: Workspace,
    begun: AblationBegun,
    design: AblationDesign,
    results: RoundResults,
    looks: int,
) -> list[Worth]:
    with workspace.transaction():
        event = Ablated(
            rules=workspace.rules.version,
            number=begun.number,
            at_once=design.at_once,
            looks=looks,
            results=workspace.objects.add(results.to_bytes()),
            worths=fitted(workspace, design, results, looks),
        )
        if event not in workspace.state.noted(Ablated):
            workspace.commit(event)
        return event.worths


def spare_parts(
    workspace: Workspace, parts: Sequence[PartWorth]
) -> tuple[list[PartWorth], list[Notice]]:
    """The best's harmful and idle parts, as far as the objective lets an edit take them out."""
    spare = [part for part in parts if part.verdict in ("harms", "no_effect")]
    cut: list[PartWorth] = []
    notices = []
    for part in sorted(spare, key=lambda part: (part.verdict != "harms", -part.bytes)):
        if refusal := _obstacle(workspace, [*cut, part]):
            message = f"{clip(part.name)!r} stays in. {refusal.message}"
            notices.append(Notice(code="part_kept", message=message))
        else:
            cut.append(part)
    return cut, notices


def stage_without(
    workspace: Workspace, version: Version, cut: Sequence[PartWorth]
) -> tuple[StageResult | None, list[Notice]]:
    """`cut` has been run whole on `version`. It is empty if no part was shown to be safe to cut."""
    if not cut:
        message = "No part was shown to be safe to take out, so nothing was staged."
        return None, [Notice(code="nothing_staged", message=message)]
    if version != workspace.state.best:
        message = "Another version became the best while this ran, so nothing was staged."
        return None, [Notice(code="nothing_staged", message=message)]
    notices = []
    if not workspace.objective.tie_breaker and all(part.verdict != "harms" for part in cut):
        message = (
            "The gate asks for a gain, and this skill is only shorter. To let that pass, start a "
            "successor whose objective has `tie_breaker: {metric: package_bytes, margin: 0.03}`."
        )
        notices.append(Notice(code="no_tie_breaker", message=message))
    names = join_truncated((clip(part.name, 60) for part in cut), 12)
    proposal = stage.Proposal(
        hypothesis=f"It loses little or nothing without {count(len(cut), 'part')}: {names}"
    )
    return stage.stage(workspace, without(workspace.package(version), cut), proposal), notices


def _obstacle(workspace: Workspace, cut: Sequence[Part]) -> Refusal | None:
    state = workspace.state
    best = workspace.package(state.best)
    try:
        shorter = without(best, cut)
        changes, _ = checked_edit(
            state.rules, state.objective, best, shorter, state.first_best.bytes
        )
        stage.package_checks(workspace, stage.Proposal(hypothesis=""), best, shorter, changes)
    except Refusal as refusal:
        if refusal.code not in stage.EDIT_FAULTS:
            raise
        return refusal
    return None
