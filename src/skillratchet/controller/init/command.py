"""Starting an experiment: the baseline, the objective and the cases go into its first event."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.contracts.cases import CaseSet, LeakIndex
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import FrozenHarness, Initialized, Submission
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import InitResult
from skillratchet.contracts.reports import BaselineReport
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.controller.custody import check_unspent, custody_path, from_workspace
from skillratchet.controller.evidence.storing import ReportFile, for_storage
from skillratchet.controller.final_test import final_test_power
from skillratchet.controller.init import baseline, succession
from skillratchet.controller.init.cases import (
    Inheritance,
    Registration,
    near_duplicate_notices,
    register,
)
from skillratchet.controller.next_steps import next_steps
from skillratchet.controller.provenance import provenance_notices
from skillratchet.controller.queries import identity_summary
from skillratchet.importers.collect import Imported
from skillratchet.importers.documents import KnownCases, parse_report
from skillratchet.rules.metrics import as_floats
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.rules.versions import current_rules
from skillratchet.skill.checks import findings
from skillratchet.skill.tree import Package
from skillratchet.workspace.custody import Custody
from skillratchet.workspace.folder import WorkspaceFolder
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.outputs import overlaps

_MOST_NOTICES = 20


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
    notices: Sequence[Notice] = ()
    """What reading its `evaluation` showed."""


def check_place(root: Path, others: list[Path]) -> None:
    for other in others:
        if overlaps(root, other):
            raise Refusal(
                "overlapping_roots",
                f"The workspace {root} and {other} overlap. Put the workspace beside it, not in "
                "it.",
            )
    WorkspaceFolder(root).check_unused()


def init(workspace: Workspace, given: InitRequest) -> InitResult:
    root, objective, skill = workspace.root, given.objective, given.skill
    objects, evidence = workspace.objects, given.evidence
    rules = current_rules()
    version = replaced = objects.add_package(skill)
    old, kept, inherited = given.predecessor, None, []
    if old:
        kept = succession.carried(old.state, version)
        inherited = succession.notices(old.state, kept, version)
        if kept:
            replaced = objects.add_package(old.package(succession.last_proven(old.state)))
    submission, corpus, found = None, None, None
    if isinstance(evidence, ReportFile):
        name = evidence.source.name
        report, _ = parse_report(evidence.text, name, BaselineReport)
        found, corpus = (
            baseline.of_report(
                report, validation_thresholds(rules, objective), version.fingerprint, name
            ),
            report.corpus_fingerprint,
        )
        stored = objects.add(evidence.text.encode())
        submission = Submission(origin="declared", report=stored, sources=[evidence.source])
    cases = _register(given, corpus)
    if isinstance(evidence, Imported) and cases.run:
        found = baseline.of_run(cases.run, objective, version.fingerprint, evidence.source.name)
        stored, notes = (
            objects.add(for_storage(cases.run, "validation").to_bytes()),
            evidence.notices,
        )
        submission = Submission(
            origin="imported", parent=stored, sources=[evidence.source], notes=notes
        )
    trials = objective.evaluation.trials if objective.evaluation else 1
    found = found or baseline.Baseline({}, len(cases.registry.validation) * trials)
    baseline.check_names(objective, skill, cases.registry)
    if found.run is None and submission is None:
        # With no results yet, the cases' count and families still show what is out of reach.
        unrun = [
            CaseResult(e.id, {1: Trial(False)}, e.input, family=e.family, files=e.files)
            for e in cases.registry.validation
        ]
        found = replace(found, run=Run("cases", unrun))
    custody, registry = _custody_place(root, given), cases.registry
    reuse = check_unspent(registry.test, Custody(custody), registry.spent, None, given.reuse_test)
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
        predecessor=succession.predecessor(old, objects, kept) if old else None,
        harness=given.harness,
        notes=[*cases.notices, *near_duplicate_notices(cases.texts)],
    )
    problems = findings(skill, skill.entries, given.folder, cases.leaks)
    notices = [
        *(submission.notes if submission else []),
        *inherited,
        *event.notes,
        *baseline.outlook(rules, objective, skill, found, registry),
        *list(dict.fromkeys(p.notice("This blocks no candidate.") for p in problems))[
            :_MOST_NOTICES
        ],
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
        next_steps=next_steps(workspace, workspace.root),
    )


def check_cases(root: Path, given: InitRequest) -> None:
    """Refuses now, with nothing written, cases that `init` would refuse as leaked or spent."""
    registry = _register(given, None).registry
    custody = Custody(_custody_place(root, given))
    check_unspent(registry.test, custody, registry.spent, None, given.reuse_test)


def _register(given: InitRequest, corpus: str | None) -> Registration:
    nothing = Inheritance(CaseSet(), [], [], LeakIndex())
    return register(
        given.cases,
        given.test_cases,
        (corpus, given.objective.final_test.corpus_fingerprint),
        given.evidence if isinstance(given.evidence, Imported) else None,
        succession.inheritance(given.predecessor) if given.predecessor else nothing,
    )


def _custody_place(root: Path, given: InitRequest) -> Path:
    """A successor shares its predecessor's custody file, because they may share a test set."""
    if given.custody:
        return given.custody.resolve()
    if given.predecessor:
        return custody_path(given.predecessor.root, given.predecessor.state.start.custody)
    return custody_path(root, None)
