"""`init`: the baseline, the objective and the cases, frozen as an experiment's first event."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.readers.case_files import KnownCases
from skillratchet.contracts.cases import CaseEntry, CaseSet, LeakIndex, Registry
from skillratchet.contracts.events import (
    Carried,
    FrozenHarness,
    Initialized,
    Predecessor,
    RejectedEdit,
    Rejection,
    Submission,
    Version,
)
from skillratchet.contracts.objective import REGRESSION_RATE, Objective
from skillratchet.contracts.outputs import InitResult
from skillratchet.contracts.runs import BaselineReport, CaseResult, Run, Trial
from skillratchet.experiment import rejected_ideas
from skillratchet.experiment.case_registry import (
    Inheritance,
    Registration,
    near_duplicate_notices,
    register,
)
from skillratchet.experiment.caveats import copy_notices, obstacles
from skillratchet.experiment.custody import check_unspent, custody_path, from_workspace
from skillratchet.experiment.exposure import sealed_shown_cases
from skillratchet.experiment.final_test import final_test_power
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.submissions import (
    ReportFile,
    for_storage,
    frozen_identity,
    identity_summary,
)
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import metrics
from skillratchet.gate.checks import in_group, missing_metric
from skillratchet.gate.holdout import unseen_cases
from skillratchet.gate.metrics import PACKAGE_BYTES, Metrics, as_floats
from skillratchet.gate.promotion import require_validity
from skillratchet.gate.thresholds import Thresholds, final_thresholds, validation_thresholds
from skillratchet.gate.versions import Rules, current_rules
from skillratchet.importers.collect import Imported
from skillratchet.importers.documents import parse_report
from skillratchet.skill.frontmatter import FIELDS
from skillratchet.skill.markdown import sections
from skillratchet.skill.package_checks import findings
from skillratchet.skill.target import Setting
from skillratchet.skill.tree import Package, is_allowed
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import WorkspaceFolder
from skillratchet.workspace.objects import Objects
from skillratchet.workspace.outputs import overlaps
from skillratchet.workspace.state import State

_MOST_NOTICES = 20
_WORKED_OUT = PACKAGE_BYTES, REGRESSION_RATE
"""Metrics that no baseline has to state."""


@dataclass(frozen=True, kw_only=True)
class InitRequest:
    """Everything that `init` freezes, already read."""

    skill: Package
    folder: str
    objective: Objective
    evidence: ReportFile | Imported | None
    cases: KnownCases
    test_cases: KnownCases
    custody: Path | None
    reuse_test: str | None
    predecessor: Workspace | None
    harness: FrozenHarness | None
    setting: Setting = field(default_factory=Setting)
    """The files that `harness.setting` stands for."""
    notices: Sequence[Notice] = ()
    """What was noticed while reading the objective's `evaluation`."""


@dataclass(frozen=True)
class Baseline:
    """What the evidence given to `init` shows of the skill."""

    metrics: Metrics
    pairs: int
    gaps: int = 0
    run: Run | None = None


def init(workspace: Workspace, given: InitRequest) -> InitResult:
    root, objective, skill = workspace.root, given.objective, given.skill
    objects, rules = workspace.objects, current_rules()
    version = replaced = objects.add_package(skill)
    if given.setting.files:
        objects.add_package(Package.of(given.setting.files))
    old, kept, inherited = given.predecessor, None, []
    if old:
        kept = carried_best(old.state, version)
        inherited = succession_notices(old.state, kept, version)
        if kept:
            replaced = objects.add_package(old.package(last_proven(old.state)))
    cases, found, submission = _read_baseline(rules, given, version, objects)
    _check_names(objective, skill, cases.registry)
    custody, registry = _custody_place(root, given), cases.registry
    reuse = check_unspent(registry.test, custody, registry.spent, None, given.reuse_test)
    event = Initialized(
        rules=rules.version,
        nonce=os.urandom(16).hex(),
        objective=objects.add(objective.to_bytes()),
        baseline=replaced,
        folder=given.folder,
        evidence=submission,
        metrics=as_floats(found.metrics),
        valid_pairs=found.pairs,
        registry=objects.add(registry.to_bytes()),
        leak_index=objects.add(cases.leaks.to_bytes()),
        custody=None if custody == custody_path(root, None) else from_workspace(root, custody),
        reuse_test=reuse,
        predecessor=predecessor_record(old, objects, kept) if old else None,
        harness=given.harness,
        notes=[*cases.notices, *near_duplicate_notices(cases.texts)],
    )
    flaws = findings(skill, skill.entries, given.folder, cases.leaks)
    problems = list(dict.fromkeys(flaw.notice("This blocks no candidate.") for flaw in flaws))
    notices = [
        *(submission.notes if submission else []),
        *inherited,
        *event.notes,
        *_outlook_notices(rules, objective, skill, found, registry),
        *problems[:_MOST_NOTICES],
    ]
    workspace.create(event)
    return InitResult(
        event=event.kind,
        warnings=[
            *notices,
            *given.notices,
            *provenance_notices(workspace, "validation", "test"),
            *workspace.notices,
        ],
        head=workspace.head,
        workspace=str(root),
        baseline_fingerprint=replaced.fingerprint,
        best_fingerprint=version.fingerprint,
        objective_fingerprint=event.objective,
        baseline_metrics=event.metrics,
        identity=identity_summary(workspace),
        final_test_power=final_test_power(workspace),
        inherited_candidates=workspace.state.candidates_tried,
        inherited_rejections=len(event.predecessor.rejections) if event.predecessor else 0,
    )


def check_place(root: Path, others: list[Path]) -> None:
    for other in others:
        if overlaps(root, other):
            raise Refusal(
                "overlapping_roots",
                f"The workspace {root} and {other} overlap. Put the workspace beside it, not in "
                "it.",
            )
    WorkspaceFolder(root).check_unused()


def check_cases(root: Path, given: InitRequest) -> None:
    """Refuses now, with nothing written, cases that `init` would refuse as leaked or spent."""
    registry = _register(given, None).registry
    custody = _custody_place(root, given)
    check_unspent(registry.test, custody, registry.spent, None, given.reuse_test)


def _read_baseline(
    rules: Rules, given: InitRequest, version: Version, objects: Objects
) -> tuple[Registration, Baseline, Submission | None]:
    """The cases, the baseline's figures, and its evidence as it is stored."""
    objective, evidence = given.objective, given.evidence
    if isinstance(evidence, ReportFile):
        name, thresholds = evidence.source.name, validation_thresholds(rules, objective)
        report, _ = parse_report(evidence.text, name, BaselineReport)
        found = of_report(report, thresholds, version.fingerprint, name)
        stored = objects.add(evidence.text.encode())
        submission = Submission(origin="declared", report=stored, sources=[evidence.source])
        return _register(given, report.corpus_fingerprint), found, submission
    cases = _register(given, None)
    if evidence and cases.run:
        found = of_run(cases.run, objective, version.fingerprint, evidence.source.name)
        stored = objects.add(for_storage(cases.run, "validation").to_bytes())
        submission = Submission(
            origin="imported", parent=stored, sources=[evidence.source], notes=evidence.notices
        )
        return cases, found, submission
    # With no results yet, the cases' count and families still show what is out of reach.
    unrun = [
        CaseResult(e.id, {1: Trial(False)}, e.input, family=e.family, files=e.files)
        for e in _gated(objective, cases.registry)
    ]
    trials = objective.evaluation.trials if objective.evaluation else 1
    return cases, Baseline({}, len(unrun) * trials, run=Run("cases", unrun)), None


def _register(given: InitRequest, corpus: str | None) -> Registration:
    nothing = Inheritance(CaseSet(), [], [], LeakIndex())
    is_single = given.objective.holdout == "single"
    if is_single and given.evidence:
        raise Refusal(
            "usage_error",
            "A baseline's results are validation's, and `holdout: single` has no validation cases. "
            "Leave them out: the tool measures the baseline itself.",
        )
    found = register(
        given.cases,
        given.test_cases,
        (corpus, given.objective.final_test.corpus_fingerprint),
        given.evidence if isinstance(given.evidence, Imported) else None,
        inheritance(given.predecessor) if given.predecessor else nothing,
    )
    if not is_single:
        return found
    unseen = unseen_cases(current_rules(), found.registry.train, given.objective.statistics.unit)
    return replace(found, registry=found.registry.model_copy(update={"unseen": unseen}))


def _gated(objective: Objective, registry: Registry) -> list[CaseEntry]:
    """The cases that `decide` runs."""
    return registry.train if objective.holdout == "single" else registry.validation


def _custody_place(root: Path, given: InitRequest) -> Path:
    """A successor shares its predecessor's custody file, because they may share a test set."""
    if given.custody:
        return given.custody.resolve()
    if given.predecessor:
        return custody_path(given.predecessor.root, given.predecessor.state.start.custody)
    return custody_path(root, None)


def _check_names(objective: Objective, skill: Package, registry: Registry) -> None:
    """A misspelt heading or group would protect nothing, silently."""
    for heading in objective.frozen_sections:
        if not sections(skill, list(skill.entries), heading):
            raise Refusal(
                "invalid_objective",
                f"`frozen_sections` names {heading!r}, but no Markdown file of the skill has that "
                "heading.",
            )
    if unknown := [name for name in objective.only_frontmatter if name not in FIELDS]:
        raise Refusal(
            "invalid_objective",
            f"`only_frontmatter` names {join_truncated(unknown)}, which is no field of SKILL.md. "
            "Write one such as `description`.",
        )
    for group in objective.protected.groups if (gated := _gated(objective, registry)) else ():
        if not any(in_group(group, e.id, e.family, e.tags) for e in gated):
            raise Refusal(
                "invalid_objective",
                f"`protected.groups` names {group.label}, but no validation case has it. Check the "
                "spelling, or give the cases with --cases.",
            )


def _outlook_notices(
    rules: Rules, objective: Objective, skill: Package, baseline: Baseline, registry: Registry
) -> Iterator[Notice]:
    """Warnings about what could keep this experiment from ever succeeding."""
    thresholds = validation_thresholds(rules, objective)
    found = obstacles(thresholds, baseline.metrics, baseline.pairs, baseline.run)
    for obstacle in found if objective.holdout == "double" else ():
        message = f"This validation set can never pass the objective. {obstacle}"
        yield Notice(code="objective_unreachable", message=message)
    yield from copy_notices(rules, registry.validation)
    trials = max(1, round(baseline.pairs / len(registry.validation))) if registry.validation else 1
    test_pairs = len(registry.test.cases) * trials
    if 0 < test_pairs < final_thresholds(rules, objective).minimum_valid_pairs:
        message = (
            f"The test set has {count(len(registry.test.cases), 'case')}, too few for "
            "`minimum_valid_pairs`. Set `final_test.minimum_valid_pairs`, or run more trials."
        )
        yield Notice(code="test_set_too_small", message=message)
    lacking = join_truncated(
        m for m in objective.metrics if m not in (*baseline.metrics, *_WORKED_OUT)
    )
    if lacking and baseline.metrics:
        message = f"The baseline's evidence lacks {lacking}, which `decide` will need."
        yield Notice(code="missing_metric", message=message)
    if baseline.gaps:
        message = f"The baseline has {count(baseline.gaps, 'infrastructure failure')}."
        yield Notice(code="infrastructure_failures", message=message)
    if not any(is_allowed(path, objective.allowed_paths) for path in skill.entries):
        message = (
            "`allowed_paths` matches none of the skill's files, so edits can only add new ones."
        )
        yield Notice(code="no_allowed_file", message=message)
    if "transfer" in objective.requires and not objective.evaluation:
        message = "`requires: [transfer]` needs an `evaluation`, so `finalize` will refuse."
        yield Notice(code="required_evidence_unavailable", message=message)


def of_report(
    report: BaselineReport, thresholds: Thresholds, fingerprint: str, source: str
) -> Baseline:
    if report.split != "validation":
        raise Refusal(
            "wrong_report_split", f"{source} is a {report.split} report. `init` takes validation's."
        )
    _check_fingerprint(report.skill_fingerprint, fingerprint, source)
    require_validity(
        thresholds, report.valid_pairs, report.infrastructure_failures, f" in {source}"
    )
    found = {name: metrics.exact(value) for name, value in report.metrics.items()}
    metrics.check_rates(found, f"{source}: `metrics`")
    _require_primary(found, thresholds.objective, source)
    return Baseline(found, report.valid_pairs)


def of_run(run: Run, objective: Objective, fingerprint: str, source: str) -> Baseline:
    _check_fingerprint(run.skill_fingerprint, fingerprint, source)
    scored = [[t for t in case.trials.values() if t.passed is not None] for case in run.cases]
    pairs = sum(len(case.trials) for case in run.cases)
    if not any(scored):
        raise Refusal("infrastructure_failures", f"Every result in {source} is an error. Rerun it.")
    found = metrics.from_trials(scored, objective.metrics)
    _require_primary(found, objective, source)
    return Baseline(found, pairs, pairs - sum(map(len, scored)), run)


def _require_primary(found: Metrics, objective: Objective, source: str) -> None:
    if objective.primary_metric not in (*found, *_WORKED_OUT):
        raise missing_metric(objective.primary_metric, source, found)


def _check_fingerprint(stated: str | None, actual: str, source: str) -> None:
    if stated is not None and stated != actual:
        raise Refusal(
            "skill_fingerprint_mismatch",
            f"{source} is about the skill {stated[:64]}, but this skill's fingerprint is {actual}. "
            "Evaluate the skill as it is now.",
            expected=actual,
            found=stated,
        )


def last_proven(old: State) -> Version:
    """What a successor's best would replace: the version that passed, or else the old baseline."""
    return old.best if old.verdict and old.verdict.decision.accepted else old.baseline


def starting_point(old: State) -> Version:
    """Accepted edits go on to a successor unless their final test failed."""
    return last_proven(old) if old.verdict else old.best


def carried_best(old: State, start: Version) -> Carried | None:
    """The unproven old best that `start` is, if any. The final test then covers its edits too."""
    bests = [old.carried] if old.carried else []
    for step in old.lineage:
        edits = 1 + (bests[-1].edits if bests else 0)
        bests.append(Carried(candidate_id=step.candidate_id, version=step.candidate, edits=edits))
    found = [best for best in bests if best.version.fingerprint == start.fingerprint]
    if not found or start.fingerprint == last_proven(old).fingerprint:
        return None
    return found[-1].model_copy(update={"version": start})


def succession_notices(old: State, kept: Carried | None, start: Version) -> list[Notice]:
    if kept:
        message = (
            f"{kept.candidate_id} has passed no final test. It goes on as the best version, and "
            "the final test will hold it against the earlier baseline, which it would replace."
        )
        return [Notice(code="best_carried_over", message=message)]
    if old.verdict and not old.verdict.decision.accepted and start == old.baseline:
        message = (
            f"The earlier best failed its final test ({old.verdict.outcome}), so this experiment "
            "starts from the earlier baseline. To go on from that best instead, `checkout best` "
            "there and give the copy with --skill-root."
        )
        return [Notice(code="back_to_baseline", message=message)]
    return []


def inheritance(old: Workspace) -> Inheritance:
    registry, state = old.registry, old.state
    used = state.verdict or (state.opened[-1] if state.opened else None)
    tuned_on = CaseSet(
        corpus=frozen_identity(old).get("corpus_fingerprint"),
        cases=[e.sealed() for e in dict.fromkeys((*validation_cases(old), *registry.train))],
    )
    return Inheritance(
        test=CaseSet() if used else registry.test,
        exposed=[*(earlier for earlier in registry.exposed if earlier != tuned_on), tuned_on],
        spent=[*registry.spent, *([old.objects.read(CaseSet, used.test_set)] if used else [])],
        leaks=old.leak_index,
    )


def predecessor_record(old: Workspace, objects: Objects, kept: Carried | None) -> Predecessor:
    """Copies what each rejection needs into `objects`, so that the old workspace can go."""
    rejections = [
        Rejection(
            candidate_id=idea.candidate_id,
            hypothesis=idea.hypothesis,
            parent_fingerprint=(
                idea.parent_fingerprint if isinstance(idea, Rejection) else idea.parent.fingerprint
            ),
            candidate=idea.candidate,
            signature=objects.add(old.objects.get(idea.signature)),
            patch=objects.add(rejected_ideas.patch_of(old, idea).encode()),
            decision=decision,
        )
        for idea, decision in rejected_ideas.rejections(old)
    ]
    rejected_edits = [
        RejectedEdit(
            edit_id=edit.edit_id,
            hypothesis=edit.hypothesis,
            signature=objects.add(old.objects.get(edit.signature)),
            patch=objects.add(rejected_ideas.patch_of(old, edit).encode()),
            reason=reason,
        )
        for edit, reason in rejected_ideas.rejected_edits(old)
    ]
    before, pool = old.state.start.predecessor, old.state.pool
    judged = [c.staged.source for c in old.state.candidates.values() if c.decision]
    judged += [
        edit.pooled.source
        for name, edit in pool.edits.items()
        if pool.state_of(name) in ("promoted", "rejected")
    ]
    shown = sealed_shown_cases(old)
    accepted = sum(each.status == "accepted" for each in old.state.candidates.values())
    return Predecessor(
        experiment=old.experiment_id,
        head=old.head,
        name=old.root.resolve().name,
        candidates=old.state.candidates_tried,
        accepted=accepted + ((before and before.accepted) or 0),
        outcomes=[
            *((before and before.outcomes) or []),
            *([old.state.verdict.outcome] if old.state.verdict else []),
        ],
        carried=kept,
        shown=objects.add(shown.to_bytes()) if shown.cases else None,
        sources=sorted({*(before.sources if before else []), *filter(None, judged)}),
        rejections=[objects.add(rejection.to_bytes()) for rejection in rejections],
        rejected_edits=[objects.add(edit.to_bytes()) for edit in rejected_edits] or None,
    )
