"""Whether a stored submission is about these two versions and this evaluation.

Everything here reads only the state and stored objects, so the audit can do it all again.
"""

import math
from dataclasses import dataclass

from skillratchet.contracts.cases import CaseSet
from skillratchet.contracts.errors import ErrorCode, Refusal, count, join_truncated
from skillratchet.contracts.events import Spend, Submission, Version
from skillratchet.contracts.model import Notice
from skillratchet.contracts.reports import PairedReport
from skillratchet.contracts.runs import Run, Split
from skillratchet.controller.evidence.storing import fitted, registered
from skillratchet.controller.parent_history import pooled_pairing
from skillratchet.controller.queries import frozen_identity
from skillratchet.importers.documents import parse_report
from skillratchet.rules.evidence import (
    Evidence,
    evidence_of_pairing,
    evidence_of_report,
    runs_of_report,
)
from skillratchet.rules.identity import identity_of, require_same
from skillratchet.rules.labels import changed_identity, entry_of
from skillratchet.rules.matching import CaseIndex
from skillratchet.rules.pairing import Pairing, pair_runs
from skillratchet.workspace.handle import Workspace

_CORPUS = "corpus_fingerprint"


@dataclass(frozen=True)
class Admitted:
    evidence: Evidence
    runs: tuple[Run, Run] | None
    corpus: str | None
    notices: list[Notice]

    def case_set(self) -> CaseSet:
        entries = {
            case.id: entry_of(case).sealed() for run in self.runs or () for case in run.cases
        }
        return CaseSet(corpus=self.corpus, cases=[entries[name] for name in sorted(entries)])


def admit(
    workspace: Workspace, submission: Submission, parent: Version, candidate: Version, split: Split
) -> Admitted:
    if submission.report:
        return _admit_report(workspace, submission, parent, candidate, split)
    if not submission.parent or not submission.candidate or len(submission.sources) != 2:
        raise Refusal("invalid_report", "The evidence has neither a report nor two runs.")
    runs = workspace.run(submission.parent), workspace.run(submission.candidate)
    names = [source.name for source in submission.sources]
    _check_fingerprints([run.skill_fingerprint for run in runs], parent, candidate, names)
    measured = submission.origin == "measured"
    if measured and not all(
        run.skill_fingerprint and workspace.objective.evaluation for run in runs
    ):
        raise Refusal("invalid_report", "Evidence that is marked as measured is not the harness's.")
    if not measured:
        check_identity(workspace, list(runs), names)
    pairing = _paired(workspace, runs, split, names[1])
    if measured and split == "validation" and workspace.objective.statistics.pool_parent:
        pairing = pooled_pairing(workspace, *runs)
    if measured:
        return Admitted(evidence_of_pairing(pairing, "measured"), runs, None, submission.notes)
    notices = [*submission.notes, *_check_reuse(workspace, submission, parent, candidate)]
    sealed = workspace.registry.test
    if split == "test" and sealed.corpus and not sealed.cases:
        notices.append(_unverified("The sealed test is known only by its corpus fingerprint"))
    elif workspace.state.first_report and not workspace.state.first_run:
        notices.append(_unverified("Earlier evidence was a report"))
    return Admitted(evidence_of_pairing(pairing, submission.origin), runs, None, notices)


def check_identity(workspace: Workspace, runs: list[Run], names: list[str]) -> None:
    first = workspace.state.first_run
    frozen = identity_of(workspace.run(first)) if first else {}
    for run, name in zip(runs, names, strict=True):
        require_same(identity_of(run), frozen, name, "the baseline")
        require_same(identity_of(run), identity_of(runs[0]), name, names[0])


def _unverified(cause: str) -> Notice:
    message = f"{cause}, so the cases, model and grader of this evidence could not all be checked."
    return Notice(code="identity_unverified", message=message)


def _admit_report(
    workspace: Workspace, submission: Submission, parent: Version, candidate: Version, split: Split
) -> Admitted:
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
    runs = runs_of_report(report, name)
    if runs:
        runs = (
            fitted(workspace, runs[0], split, name)[0],
            fitted(workspace, runs[1], split, name)[0],
        )
    pairing = (
        _paired(workspace, runs, split, name, report.infrastructure_failures) if runs else None
    )
    evidence = evidence_of_report(report, pairing, decimals, name)
    notices = (
        [] if workspace.state.first_report else [_unverified("No earlier evidence was a report")]
    )
    known = registry.test.cases if split == "test" else registry.validation
    if not runs and (total := report.valid_pairs + report.infrastructure_failures) < len(known):
        what = f"{count(total, 'pair')}, where the {split} set has {count(len(known), 'case')}"
        raise changed_identity(name, what, _CORPUS)
    if (
        not runs
        and any(entry.family for entry in known)
        and workspace.objective.statistics.unit != "case"
    ):
        message = (
            "The cases have families, but totals cannot show them. The p-value may be too small."
        )
        notices.append(Notice(code="families_unknown", message=message))
    return Admitted(evidence, runs, report.corpus_fingerprint, notices)


def _paired(
    workspace: Workspace, runs: tuple[Run, Run], split: Split, source: str, excused: int = 0
) -> Pairing:
    """Cases that neither side ran are refused: leaving out the awkward ones is not a result."""
    pairing = pair_runs(*runs)
    if pairing.regraded:
        what = (
            f"other expected answers than the parent's results ({join_truncated(pairing.regraded)})"
        )
        raise changed_identity(source, what, "rubric_fingerprint")
    known = workspace.registry.test.cases if split == "test" else registered(workspace)
    index = CaseIndex(known, sealed=split == "test")
    present = {entry.id for run in runs for case in run.cases if (entry := index.find(case))}
    absent = [entry.id for entry in known if entry.id not in present]
    if len(absent) > max(0, excused - pairing.gaps):
        which = "" if split == "test" else f" ({join_truncated(absent)})"
        what = f"no result on either side for {len(absent):,} of the {split} cases{which}"
        raise changed_identity(source, what, _CORPUS)
    return pairing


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
        return join_truncated(
            ["the baseline"] * (state.baseline.fingerprint in fingerprints) + names
        )

    code: ErrorCode = "candidate_fingerprint_mismatch"
    if of_parent and parent.fingerprint not in of_parent:
        code = "parent_fingerprint_mismatch"
        problem = (
            f"{parent_file.name} holds the results of {named(of_parent)}, not of the best version"
        )
    elif submission.parent == submission.candidate:
        return [Notice(code="identical_results", message="Both sides have the very same results.")]
    elif parent.fingerprint in of_candidate:
        problem = f"{candidate_file.name} holds the parent's results, so the two sides look swapped"
    elif of_candidate - {state.baseline.fingerprint}:
        problem = (
            f"{candidate_file.name} holds the same results that were given for "
            f"{named(of_candidate)}"
        )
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


def spend_of(workspace: Workspace, submission: Submission, admitted: Admitted) -> Spend:
    evidence = admitted.evidence
    if submission.origin == "measured":
        return Spend()  # the harness charges for its own calls
    if admitted.runs is None:
        cost = sum(side.get("total_cost", 0) for side in evidence.stated)
        return Spend(calls=2 * (evidence.outcomes.total + evidence.gaps), cost=float(cost))
    fresh = admitted.runs[1:] if submission.parent in workspace.state.run_owners else admitted.runs
    trials = [trial for run in fresh for case in run.cases for trial in case.trials.values()]
    return Spend(calls=len(trials), cost=math.fsum(t.values.get("cost", 0) for t in trials))
