"""Storing results as a submission. Imported ones are first labelled and cut down to one split."""

from dataclasses import dataclass, replace

from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.events import Submission
from skillratchet.contracts.model import Notice
from skillratchet.contracts.reports import PairedReport
from skillratchet.contracts.runs import Run, Source, Split, Trial
from skillratchet.controller.validation import validation_cases
from skillratchet.importers.collect import Imported, is_given_twice
from skillratchet.importers.documents import parse_report
from skillratchet.rules import blanks, labels
from skillratchet.rules.identity import name_notices
from skillratchet.rules.matching import CaseIndex
from skillratchet.skill.secrets import redacted
from skillratchet.workspace.handle import Workspace


@dataclass(frozen=True)
class MeasuredRuns:
    """Runs that the tool made itself, of cases that carry their registered labels."""

    runs: list[Run]
    """The parent's, then the candidate's."""


@dataclass(frozen=True)
class ImportedRuns:
    runs: list[Imported]
    """The parent's, then the candidate's."""
    same_results: str | None = None


@dataclass(frozen=True)
class ReportFile:
    text: str
    source: Source


Results = MeasuredRuns | ImportedRuns | ReportFile


def submit(workspace: Workspace, results: Results, split: Split) -> Submission:
    """Adds the objects that the submission names. The next commit stores them."""
    if isinstance(results, MeasuredRuns):
        parent, candidate = map(workspace.add_run, results.runs)
        return Submission(origin="measured", parent=parent, candidate=candidate)
    if isinstance(results, ImportedRuns):
        return _submit_imported(workspace, results, split)
    report, _ = parse_report(results.text, results.source.name, PairedReport)
    return Submission(
        origin="imported" if report.observations else "declared",
        report=workspace.objects.add(results.text.encode()),
        sources=[results.source],
    )


def _submit_imported(workspace: Workspace, files: ImportedRuns, split: Split) -> Submission:
    # On validation that is a plain tie, unless a tie-breaker would reward it.
    if is_given_twice(files.runs) and (split == "test" or workspace.objective.tie_breaker):
        name = files.runs[0].source.name
        raise Refusal(
            "usage_error", f"{name} was given for both sides. Give each side's own results."
        )
    blanks.refuse_skipped_violations(workspace.objective, files.runs[-1].seen_when_skipped)
    names, notes = [], []
    for imported in files.runs:
        run, noticed = fitted(workspace, imported.run, split, imported.source.name)
        names.append(workspace.add_run(for_storage(run, split)))
        notes += [*imported.notices, *noticed]
    sources = [imported.source for imported in files.runs]
    if len(sources) == 2:
        notes += name_notices(*sources)
    return Submission(
        origin="imported",
        parent=names[0],
        candidate=names[1] if names[1:] else None,
        sources=sources,
        same_results=files.same_results,
        notes=list(dict.fromkeys(notes)),
    )


def for_storage(run: Run, split: Split) -> Run:
    """Outputs lose their secrets. The test's are dropped: they would give its cases away."""

    def kept(trial: Trial) -> Trial:
        return replace(
            trial, output=redacted(trial.output) if trial.output and split != "test" else None
        )

    if not any(trial.output for case in run.cases for trial in case.trials.values()):
        return run
    cases = [replace(c, trials={n: kept(t) for n, t in c.trials.items()}) for c in run.cases]
    return replace(run, cases=cases)


def fitted(workspace: Workspace, run: Run, split: Split, source: str) -> tuple[Run, list[Notice]]:
    """The run's cases in `split`, under the names, families and tags that `init` registered."""
    registry, validation = workspace.registry, validation_cases(workspace)
    known = [*registry.train, *(replace(entry, split="validation") for entry in validation)]
    # A split that a file claims for a case gives way to the one that `init` registered.
    marked = labels.with_test_marked(labels.labelled(run, known), registry.test)
    crossing = [
        case.id
        for case in marked.cases
        if case.split not in (None, split) and "test" in (case.split, split)
    ]
    unlabelled = not registry.splits_declared and not any(case.split for case in run.cases)
    if crossing and (unlabelled or (split == "test" and len(crossing) == len(run.cases))):
        raise _leakage(source, crossing, split)
    marked, notices = labels.only_split(marked, split, source)
    if split == "validation":
        return (labels.as_registered(marked, validation, source) if validation else marked), notices
    for earlier in registry.exposed:
        index = CaseIndex(earlier.cases, sealed=True)
        if seen := [case.id for case in marked.cases if index.find(case)]:
            raise _leakage(source, seen, split)
    if registry.test.cases:
        marked = labels.as_sealed(marked, registry.test, workspace.objective.protected, source)
    return marked, notices


def _leakage(source: str, ids: list[str], split: Split) -> Refusal:
    what = "that edits were chosen on" if split == "test" else "of the sealed test set"
    return Refusal(
        "test_validation_leakage",
        f"{source} holds {count(len(ids), 'case')} {what} ({join_truncated(ids)}). Validation and "
        "test must share none. If these are different cases, give them different ids or an "
        "`input` column.",
        cases=ids[:100],
    )
