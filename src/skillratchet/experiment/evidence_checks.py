"""From a stored submission to `Evidence`, if it is about these two versions and this evaluation.

Everything here reads only the state and stored objects, so the audit can do it all again.
"""

from dataclasses import replace
from typing import Literal

from skillratchet.base.errors import ErrorCode, Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.events import Stage, Submission, Version
from skillratchet.contracts.runs import PairedReport, Run, Split
from skillratchet.experiment.schedule import parent_pool
from skillratchet.experiment.submissions import fitted, frozen_identity
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.case_identity import CaseIndex, changed_identity
from skillratchet.gate.evidence import (
    Evidence,
    evidence_of_pairing,
    evidence_of_report,
    identity_of,
    require_same,
    runs_of_report,
)
from skillratchet.gate.pairing import Pairing, count_units, pair_runs
from skillratchet.importers.documents import parse_report
from skillratchet.workspace.handle import Workspace

_CORPUS = "corpus_fingerprint"
Use = Stage | Literal["test", "transfer"]
"""What the evidence is for."""


def evidence_of(
    workspace: Workspace, submission: Submission, use: Use, parent: Version, candidate: Version
) -> Evidence:
    if submission.origin == "measured":
        return _measured(workspace, submission, use, parent, candidate)
    if use != "validation" and use != "test":
        raise Refusal("invalid_report", f"Evidence for {use} must be measured by the tool.")
    if submission.report:
        return _reported(workspace, submission, use, parent, candidate)
    return _imported(workspace, submission, use, parent, candidate)


def _runs(workspace: Workspace, submission: Submission) -> tuple[Run, Run]:
    if submission.report or not submission.parent or not submission.candidate:
        raise Refusal("invalid_report", "The evidence has neither a report nor two runs.")
    return workspace.run(submission.parent), workspace.run(submission.candidate)


def _measured(
    workspace: Workspace, submission: Submission, use: Use, parent: Version, candidate: Version
) -> Evidence:
    runs, name = _runs(workspace, submission), "The measured evidence"
    if not workspace.objective.evaluation or not all(run.skill_fingerprint for run in runs):
        raise Refusal("invalid_report", "Evidence that is marked as measured is not the tool's.")
    _check_fingerprints([run.skill_fingerprint for run in runs], parent, candidate, [name, name])
    is_pooled = use in ("validation", "futility")
    pairing = parent_pool(workspace).pair(*runs) if is_pooled else pair_runs(*runs)
    if use == "validation" or use == "test":
        _check_cases(workspace, runs, pairing, use, name)
    return replace(evidence_of_pairing(pairing, "measured"), runs=runs)


def _imported(
    workspace: Workspace, submission: Submission, split: Split, parent: Version, candidate: Version
) -> Evidence:
    runs, names = _runs(workspace, submission), [source.name for source in submission.sources]
    if len(names) != 2:
        raise Refusal("invalid_report", "The evidence does not name its two files.")
    _check_fingerprints([run.skill_fingerprint for run in runs], parent, candidate, names)
    check_identity(workspace, list(runs), names)
    pairing = pair_runs(*runs)
    _check_cases(workspace, runs, pairing, split, names[1])
    notices = [*submission.notes, *_check_reuse(workspace, submission, parent, candidate)]
    sealed = workspace.registry.test
    if split == "test" and sealed.corpus and not sealed.cases:
        notices.append(_unverified("The sealed test is known only by its corpus fingerprint"))
    elif workspace.state.first_report and not workspace.state.first_run:
        notices.append(_unverified("Earlier evidence was a report"))
    return replace(evidence_of_pairing(pairing, submission.origin), runs=runs, notices=notices)


def check_identity(workspace: Workspace, runs: list[Run], names: list[str]) -> None:
    first = workspace.state.first_run
    frozen = identity_of(workspace.run(first)) if first else {}
    for run, name in zip(runs, names, strict=True):
        require_same(identity_of(run), frozen, name, "the baseline")
        require_same(identity_of(run), identity_of(runs[0]), name, names[0])


def _unverified(cause: str) -> Notice:
    message = f"{cause}, so the cases, model and grader of this evidence could not all be checked."
    return Notice(code="identity_unverified", message=message)


def _reported(
    workspace: Workspace, submission: Submission, split: Split, parent: Version, candidate: Version
) -> Evidence:
    name = submission.sources[0].name if submission.sources else "The report"
    text = workspace.objects.get(submission.report or "").decode()
    report, decimals = parse_report(text, name, PairedReport)
    if report.split != split:
        raise Refusal(
            "wrong_report_split",
            f"{name} is a {report.split} report, and this command takes a {split} report.",
        )
    stated: list[str | None] = [report.parent_fingerprint, report.candidate_fingerprint]
    _check_fingerprints(stated, parent, candidate, [name, name])
    frozen, registry = frozen_identity(workspace), workspace.registry
    notices = list(submission.notes)
    if not workspace.state.first_report:
        notices.append(_unverified("No earlier evidence was a report"))
    if split == "test" and workspace.rules.test_has_own_pairing:
        # Other cases are paired anew, and may bring their own expected answers.
        frozen.pop("pairing_fingerprint", None)
        if frozen.pop("rubric_fingerprint", report.rubric_fingerprint) != report.rubric_fingerprint:
            message = "The final test has its own rubric. Its scores may not match validation's."
            notices.append(Notice(code="test_has_own_rubric", message=message))
    if split == "test":
        tuned_on = {frozen.pop(_CORPUS, None), *(earlier.corpus for earlier in registry.exposed)}
        if report.corpus_fingerprint in tuned_on:
            raise Refusal(
                "test_validation_leakage",
                f"{name} has the `{_CORPUS}` of a validation set. The final test needs cases "
                "that no edit was chosen on.",
            )
        frozen |= {_CORPUS: registry.test.corpus} if registry.test.corpus else {}
    require_same(report.identity, frozen, name, "the experiment")
    runs, pairing = runs_of_report(workspace.rules, report, name), None
    if runs:
        before, after = (fitted(workspace, run, split, name)[0] for run in runs)
        runs = before, after
        pairing = pair_runs(*runs)
        _check_cases(workspace, runs, pairing, split, name, report.infrastructure_failures)
    evidence = evidence_of_report(report, pairing, decimals, name)
    known = registry.test.cases if split == "test" else registry.validation
    if not runs and (total := report.valid_pairs + report.infrastructure_failures) < len(known):
        what = f"{count(total, 'pair')}, where the {split} set has {count(len(known), 'case')}"
        raise changed_identity(name, what, _CORPUS)
    if not runs and known:
        unit = "case" if submission.independent else workspace.objective.statistics.unit
        units = count_units(workspace.rules, known, unit)
        evidence = replace(evidence, known_units=units)
        notices += _hidden_by_totals(units, len(known), total)
    return replace(evidence, runs=runs, notices=notices)


def _hidden_by_totals(units: int, cases: int, pairs: int) -> list[Notice]:
    hidden = "families" if units < cases else "repeats"
    message = (
        f"Totals cannot show {hidden}, so these {pairs:,} pairs are tested as "
        f"{count(units, 'independent unit')}. Per-case `observations` would give a sharper test."
    )
    return [Notice(code=f"{hidden}_unknown", message=message)] if units < pairs else []


def _check_cases(
    workspace: Workspace,
    runs: tuple[Run, Run],
    pairing: Pairing,
    split: Split,
    source: str,
    excused: int = 0,
) -> None:
    """Cases that neither side ran are refused: leaving out the awkward ones is not a result."""
    if regraded := join_truncated(pairing.regraded):
        what = f"other expected answers than the parent's results ({regraded})"
        raise changed_identity(source, what, "rubric_fingerprint")
    known = workspace.registry.test.cases if split == "test" else validation_cases(workspace)
    index = CaseIndex(known, sealed=split == "test")
    present = {entry.id for run in runs for case in run.cases if (entry := index.find(case))}
    absent = [entry.id for entry in known if entry.id not in present]
    if len(absent) > max(0, excused - pairing.gaps):
        which = "" if split == "test" else f" ({join_truncated(absent)})"
        what = f"no result on either side for {len(absent):,} of the {split} cases{which}"
        raise changed_identity(source, what, _CORPUS)


def _check_fingerprints(
    stated: list[str | None], parent: Version, candidate: Version, names: list[str]
) -> None:
    swapped = stated == [candidate.fingerprint, parent.fingerprint]
    sides: list[tuple[ErrorCode, str, str | None, Version, str]] = [
        ("candidate_fingerprint_mismatch", "candidate", stated[1], candidate, names[1]),
        ("parent_fingerprint_mismatch", "parent", stated[0], parent, names[0]),
    ]
    for code, side, found, version, name in sides:
        if found is not None and found != version.fingerprint:
            mend = "The two sides are swapped" if swapped else "Evaluate the workspace's copies"
            raise Refusal(
                code,
                f"{name} gives the {side}'s fingerprint as {found[:64]}, but it is "
                f"{version.fingerprint}. {mend}.",
                expected=version.fingerprint,
                found=found,
            )


def _check_reuse(
    workspace: Workspace, submission: Submission, parent: Version, candidate: Version
) -> list[Notice]:
    """Which skill a run is of is the user's word. We can check only that it stays the same."""
    state, (parent_file, candidate_file) = workspace.state, submission.sources
    of_parent = state.run_owners.get(submission.parent or "", set())
    of_candidate = state.run_owners.get(submission.candidate or "", set()) - {candidate.fingerprint}

    def named(fingerprints: set[str]) -> str:
        names = [
            n for n, c in state.candidates.items() if c.staged.candidate.fingerprint in fingerprints
        ]
        starts = dict.fromkeys([state.baseline, state.first_best])
        first = [state.name_of(v) for v in starts if v.fingerprint in fingerprints]
        return join_truncated([name.replace("baseline", "the baseline") for name in first] + names)

    code: ErrorCode = "candidate_fingerprint_mismatch"
    if of_parent and parent.fingerprint not in of_parent:
        code = "parent_fingerprint_mismatch"
        owners = named(of_parent)
        problem = f"{parent_file.name} holds the results of {owners}, not of the best version"
    elif submission.parent == submission.candidate:
        return [Notice(code="identical_results", message="Both sides have the very same results.")]
    elif parent.fingerprint in of_candidate:
        problem = f"{candidate_file.name} holds the parent's results, so the two sides look swapped"
    elif of_candidate - {state.first_best.fingerprint}:
        owners = named(of_candidate)
        problem = f"{candidate_file.name} holds the same results that were given for {owners}"
    else:
        return []
    if submission.same_results:
        message = f"{problem}. Let in because: {submission.same_results}"
        return [Notice(code="same_results", message=message)]
    raise Refusal(
        code,
        f"{problem}. Check the files. If a fresh run really came out the same, say so with "
        "--same-results REASON.",
    )
