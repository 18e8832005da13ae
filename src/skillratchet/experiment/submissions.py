"""Submissions: results that are stored for a decision, and read back from the store.

Imported results are first labelled with the registered cases, and cut down to one split.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.base.canonical import sha256, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.text import decode, read_bytes
from skillratchet.contracts.events import Spend, Submission
from skillratchet.contracts.runs import (
    IDENTITY_KEYS,
    PairedReport,
    Run,
    Selection,
    Source,
    Split,
    Trial,
)
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import case_identity, evidence
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.gate.evidence import corpus_of, identity_of, runs_of_report
from skillratchet.importers.collect import Imported, is_given_twice
from skillratchet.importers.documents import parse_report
from skillratchet.skill.secrets import redacted
from skillratchet.workspace.handle import Workspace

_OLD_NAMES = {"parent", "baseline", "old", "before", "without"}
_NEW_NAMES = {"candidate", "best", "new", "after", "with"}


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
    evidence.refuse_skipped_violations(workspace.objective, files.runs[-1].seen_when_skipped)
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


def name_notices(parent: Source, candidate: Source) -> Iterator[Notice]:
    """Nothing in most result files says which skill was run, but their names often hint at it."""
    sides = parent, candidate
    one, other = (set(re.findall("[a-z]+", f"{s.name} {s.arm}".lower())) for s in sides)
    if (one - other) & _NEW_NAMES and (other - one) & _OLD_NAMES:
        names = [side.name if parent.name != candidate.name else side.arm for side in sides]
        message = f"The parent is {names[0]} and the candidate is {names[1]}. Are they swapped?"
        yield Notice(code="arms_look_swapped", message=message)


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
    marked = case_identity.with_test_marked(case_identity.labelled(run, known), registry.test)
    crossing = [
        c.id for c in marked.cases if c.split not in (None, split) and "test" in (c.split, split)
    ]
    unlabelled = not registry.splits_declared and not any(case.split for case in run.cases)
    if crossing and (unlabelled or (split == "test" and len(crossing) == len(run.cases))):
        raise _leakage(source, crossing, split)
    marked, notices = case_identity.only_split(marked, split, source)
    if split == "validation":
        if validation:
            marked = case_identity.as_registered(marked, validation, source)
        return marked, notices
    for earlier in registry.exposed:
        index = CaseIndex(earlier.cases, sealed=True)
        if seen := [case.id for case in marked.cases if index.find(case)]:
            raise _leakage(source, seen, split)
    if registry.test.cases:
        marked = case_identity.as_sealed(
            marked, registry.test, workspace.objective.protected, source
        )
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


def report_at(path: Path) -> ReportFile:
    data = read_bytes(path, "invalid_report")
    source = Source(name=well_formed(path.name), sha256=sha256(data), format="report")
    return ReportFile(decode(data, str(path), "invalid_json"), source)


def runs_at(paths: list[Path], selection: Selection) -> list[Imported]:
    from skillratchet.importers.detection import read_results  # loads every importer

    arms = selection.parent_arm, selection.candidate_arm
    runs = [read_results(p, arm, selection) for p, arm in zip(paths, arms, strict=False)]
    if is_given_twice(runs):
        message = f"{paths[0]} was given for both sides, so nothing can differ."
        runs[0].notices.append(Notice(code="one_file_twice", message=message))
    return runs


def labelled(runs: list[Imported], cases: Path | None, split: Split | None) -> list[Imported]:
    """The runs with a case file's or manifest's labels, and only `split` if one is given."""
    from skillratchet.cases.readers.case_files import read_known_cases  # slow to load

    entries = read_known_cases(cases).entries if cases is not None else []
    result = []
    for imported in runs:
        run = case_identity.labelled(imported.run, entries) if entries else imported.run
        notices = imported.notices
        if split:
            run, noticed = case_identity.only_split(run, split, imported.source.name)
            notices = [*notices, *(n for n in noticed if n.code != "test_cases_were_run")]
        result.append(replace(imported, run=run, notices=notices))
    return result


def loader(
    report: Path | None,
    results: tuple[Path | None, Path | None],
    selection: Selection | None,
    same_results: str | None = None,
) -> Callable[[], Results]:
    """A function that reads the files, so that a faulty request is refused before any is read."""

    def load() -> Results:
        paths = [path for path in results if path is not None]
        if report is not None and not paths:
            return report_at(report)
        if report is None and len(paths) == 2:
            return ImportedRuns(runs_at(paths, selection or Selection()), same_results)
        raise Refusal(
            "usage_error", "Give either --report, or both --parent-results and --candidate-results."
        )

    return load


def report_behind(workspace: Workspace, submission: Submission) -> PairedReport | None:
    if submission.report is None:
        return None
    text = workspace.objects.get(submission.report).decode()
    return parse_report(text, "The report", PairedReport)[0]


def runs_behind(workspace: Workspace, submission: Submission) -> list[Run]:
    """The parent's run and the candidate's, stored as such or in a report. Totals have none."""
    if report := report_behind(workspace, submission):
        return list(runs_of_report(workspace.rules, report, "The report") or ())
    return [workspace.run(name) for name in submission.objects]


def candidate_trials(workspace: Workspace, submission: Submission) -> list[list[Trial]]:
    runs = runs_behind(workspace, submission)[1:]
    return [list(case.trials.values()) for run in runs for case in run.cases]


def spend_of(runs: Iterable[Run]) -> Spend:
    trials = [trial for run in runs for case in run.cases for trial in case.trials.values()]
    return Spend(calls=len(trials), cost=math.fsum(t.values.get("cost", 0) for t in trials))


def spend_around_the_search(workspace: Workspace) -> dict[str, Spend]:
    """The calls behind an imported baseline and final test. The objective's caps leave them out."""
    start, verdict, spent = workspace.state.start, workspace.state.verdict, {}
    if start.evidence:
        cost = start.metrics.get("total_cost", 0)
        spent["imported baseline"] = Spend(calls=start.valid_pairs, cost=cost)
    if verdict and verdict.evidence.origin != "measured":
        decision, runs = verdict.decision, runs_behind(workspace, verdict.evidence)
        sides = decision.parent_metrics, decision.candidate_metrics
        stated = Spend(
            calls=2 * (decision.valid_pairs + decision.charged_pairs),
            cost=sum(side.get("total_cost", 0) for side in sides),
        )
        spent["imported final test"] = spend_of(runs) if runs else stated
    return spent


def frozen_identity(workspace: Workspace) -> dict[str, str]:
    """The five strings that reports must repeat."""
    first = workspace.state.first_report
    document = json.loads(workspace.objects.get(first)) if first else {}
    return {key: document[key] for key in IDENTITY_KEYS if key in document}


def identity_summary(workspace: Workspace) -> dict[str, str]:
    if workspace.state.first_report or not workspace.state.first_run:
        return frozen_identity(workspace)
    return run_identity(workspace.run(workspace.state.first_run))


def run_identity(run: Run) -> dict[str, str]:
    return {"corpus_fingerprint": corpus_of(run), **identity_of(run)}
