"""The audit of a whole workspace: the chain, the objects, every decision and the snapshots."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.audit.disclosures import (
    disclose,
    disclose_looks,
    disclose_near_duplicates,
    disclose_provenance,
)
from skillratchet.audit.journal_checks import CallCheck
from skillratchet.audit.pool_replay import disagreements
from skillratchet.audit.replay import recomputed
from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.audits import AuditFinding, AuditResult, DeployedSkill, Step
from skillratchet.contracts.calls import KeptCase
from skillratchet.contracts.cases import Case
from skillratchet.contracts.events import CallsCharged
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.release.release_audit import ReleaseCheck
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import changed_paths
from skillratchet.workspace import snapshots
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal
from skillratchet.workspace.ledger import FILE, Ledger, Record
from skillratchet.workspace.objects import FOLDER, cases_in

# Whether a skill folder is the version that passed the final test.


def check_deployed(workspace: Workspace, folder: Path) -> tuple[DeployedSkill, AuditFinding | None]:
    state = workspace.state
    package = read_skill(folder, {version.fingerprint for version in state.versions()})
    version, best = package.version(), workspace.package(state.best)
    if package.entries == best.entries:
        version = state.best  # An installer may have replaced its links with copies.
    name = state.name_of(version) if version in state.versions() else None
    passed = state.status == "finalized" and version == state.best
    skill = DeployedSkill(fingerprint=version.fingerprint, version=name, passed_final_test=passed)
    if passed:
        return skill, None
    if version == state.best:
        why = "failed the final test" if state.verdict else "has not taken the final test"
        message = f"{folder} is the best version, which {why}."
    else:
        paths = changed_paths(best, package)
        bits = all(best.content(path) == package.content(path) for path in paths)
        what = f"is {name}" if name else "is no recorded version"
        how = "the run bit of " if bits and best.entries.keys() == package.entries.keys() else ""
        message = (
            f"{folder} {what}. It differs from the best in {how}{join_truncated(paths)}; "
            "`checkout best` gives that."
        )
    return skill, AuditFinding(code="skill_not_passed", place=str(folder), message=message)


# The stored texts of cases, held against the hashes that `init` registered.


class KeptCaseCheck:
    """Is given the charges in order. It names no case, since that may be a sealed one."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def problems(self, workspace: Workspace, charge: CallsCharged) -> list[str]:
        return list(dict.fromkeys(self._problems(workspace, charge))) if charge.cases else []

    def _problems(self, workspace: Workspace, charge: CallsCharged) -> Iterator[str]:
        state, registry = workspace.state, workspace.registry
        is_opened = any(opened.evidence.origin == "measured" for opened in state.opened)
        sealed = {(entry.id, entry.input) for entry in registry.test.cases}
        registered = {
            "train": CaseIndex(registry.train),
            "validation": CaseIndex(registry.validation),
            "test": CaseIndex(registry.test.cases, sealed=True),
        }
        for case in cases_in(workspace.objects, [charge]):
            if case.id in self._seen:
                yield "it keeps a case's text a second time"
            self._seen.add(case.id)
            entry = _identity(case).entry()
            is_test = case.split == "test" or (text_digest(case.id), entry.input) in sealed
            if is_test and not is_opened:
                yield "it keeps a test case's text before the final test was opened"
            # A successor may know a test case by its input alone. Imported baseline results
            # decide which other cases are registered.
            can_be_found = entry.input is not None if is_test else state.start.evidence is None
            if can_be_found and not registered[case.split].find(entry):
                yield "it keeps a case whose id, split or input is not one that `init` registered"


def _identity(case: KeptCase) -> Case:
    """An input that was cut or rendered no longer has the registered hash."""
    return Case(case.id, text_of(case.input) if case.whole and not case.rendered else "")


# Checking a whole workspace: the chain, the objects, every decision and the snapshots.

_NOT_DAMAGE = ("invalid_workspace", "upgrade_required", "workspace_busy")


@dataclass
class _Tally:
    findings: list[AuditFinding] = field(default_factory=list)
    leftovers: list[AuditFinding] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    ledger: Ledger | None = None
    is_folded: bool = False
    """Whether every event could follow the one before, so that there is a final state."""
    history: list[events.Event] = field(default_factory=list)
    release: ReleaseCheck = field(default_factory=ReleaseCheck)
    kept_cases: KeptCaseCheck = field(default_factory=KeptCaseCheck)
    calls: CallCheck | None = None
    objects: int = 0
    decisions: int = 0

    def damage(self, refusal: Refusal) -> None:
        if refusal.code in _NOT_DAMAGE:
            raise refusal
        line = refusal.details.get("line")
        place = refusal.details.get("path") or (f"{FILE}, line {line}" if line else FILE)
        if all(finding.place != place for finding in self.findings):
            self.findings.append(
                AuditFinding(code=refusal.code, place=place, message=refusal.message)
            )


def audit(
    root: Path, *, repair: bool = False, expect_head: str | None = None, skill: Path | None = None
) -> AuditResult:
    if expect_head is not None and not re.fullmatch(
        "[0-9a-f]{12,64}", expect_head := expect_head.strip().lower()
    ):
        raise Refusal(
            "usage_error", "--expect-head takes a head hash, or its first 12 or more digits."
        )
    workspace, tally = Workspace(root), _Tally()
    try:
        with workspace.folder.writing() if repair else nullcontext():
            _examine(workspace, tally, expect_head, repair=repair)
    except Refusal as refusal:
        tally.damage(refusal)
    records = tally.ledger.records if tally.ledger else []
    folded, deployed = tally.is_folded, None
    disclosures, evidence = disclose(workspace.state, tally.history) if folded else [], []
    if (
        folded
        and len(tally.history) == len(records)
        and all(f.code != "replay_mismatch" for f in tally.findings)
    ):
        disclosures += disclose_looks(workspace)
        disclosures += disclose_near_duplicates(workspace)
        disclosures += disclose_provenance(workspace)
        disclosures += tally.calls.disclosures(workspace.state) if tally.calls else []
        disclosures += tally.release.disclosures(workspace)
        evidence = tally.release.evidence(workspace)
    if skill and folded and not tally.findings:
        deployed, finding = check_deployed(workspace, skill)
        tally.findings += filter(None, [finding])
    return AuditResult(
        disclosures=disclosures,
        release_evidence=evidence,
        lineage=_lineage(workspace) if folded else [],
        skill=deployed,
        event="audited",
        intact=not tally.findings,
        findings=tally.findings,
        leftovers=tally.leftovers,
        repaired=tally.repaired,
        head=records[-1].hash if records else None,
        events=len(records),
        objects=tally.objects,
        decisions_recomputed=tally.decisions,
    )


def _lineage(workspace: Workspace) -> list[Step]:
    state = workspace.state
    carried = [(state.carried.candidate_id, state.carried.version)] if state.carried else []
    steps = [(None, state.baseline), *carried]
    steps += [(step.candidate_id, step.candidate) for step in state.lineage]
    return [Step(candidate_id=name, fingerprint=version.fingerprint) for name, version in steps]


def _journal(workspace: Workspace, ledger: Ledger, tally: _Tally) -> CallCheck | None:
    charges = [r.event for r in ledger.records if isinstance(r.event, events.CallsCharged)]
    sizes = [charge.journal_bytes for charge in charges]
    try:
        journal = Journal(workspace.root, charges[-1] if charges else None, sizes)
    except Refusal as refusal:
        tally.damage(refusal)
        return None
    if journal.charge():
        place = journal.entries[-1].place.segment.name
        message = (
            "Its last calls are not in the ledger yet. The next command that makes calls counts "
            "them."
        )
        tally.leftovers.append(
            AuditFinding(code="calls_uncharged", place=place, message=f"{place}: {message}")
        )
    return CallCheck(journal, sizes)


def _examine(
    workspace: Workspace,
    tally: _Tally,
    expect_head: str | None,
    *,
    repair: bool,
) -> None:
    tally.ledger = ledger = workspace.folder.read_ledger(strict=True)
    tally.findings += _head_findings(ledger, expect_head)
    for name in workspace.objects.stored():
        tally.objects += 1
        try:
            workspace.objects.get(name)
        except Refusal as refusal:
            tally.damage(refusal)
    tally.calls = calls = _journal(workspace, ledger, tally)
    for record in workspace.replay(ledger):
        _replay(workspace, record, tally, calls)
    tally.is_folded = True
    if calls:
        if calls.has_uncharged and not _has_moved_on(workspace, ledger):
            calls.check_uncharged(workspace)
        tally.findings += calls.findings()
    # Copies are restored only from a record that has just been found sound.
    repair = repair and not tally.findings
    if ledger.torn and repair:
        workspace.folder.trim(ledger)
        tally.repaired.append(f"Trimmed an unfinished last line from {FILE}.")
    elif ledger.torn:
        message = "An interrupted write left part of a line. The next writer trims it."
        tally.leftovers.append(AuditFinding(code="torn_line", place=FILE, message=message))
    _copies(workspace, tally, repair=repair)


def _has_moved_on(workspace: Workspace, ledger: Ledger) -> bool:
    """A night may have staged and run a candidate since this reader, with no lock, saw `ledger`."""
    return len(workspace.folder.read_ledger().records) > len(ledger.records)


def _head_findings(ledger: Ledger, expected: str | None) -> Iterator[AuditFinding]:
    if expected is None or ledger.records[-1].hash.startswith(expected):
        return
    seq = next((record.seq for record in ledger.records if record.hash.startswith(expected)), None)
    cause = (
        f"That was the head at line {seq}, and the ledger has gone on to line "
        f"{len(ledger.records)}."
        if seq
        else "No line has that hash: the tail was cut, or the ledger was rewritten. Restore it."
    )
    message = f"The head is not {expected}. {cause}"
    yield AuditFinding(code="head_mismatch", place=FILE, message=message)


def _replay(workspace: Workspace, record: Record, tally: _Tally, calls: CallCheck | None) -> None:
    event, place = record.event, f"{FILE}, line {record.seq}"
    try:
        if isinstance(event, events.TestEvent):
            workspace.objects.get(event.test_set)
        expected = recomputed(workspace, event)
        if isinstance(event, events.Assured):
            expected = tally.release.recomputed(workspace, event)
        problems = list(disagreements(event.to_json(), expected.to_json()))
        if expected.kind != event.kind:
            problems = [f"the evidence gives {expected.kind}"]
        # What the journal says comes first, because it is the cause of any other difference.
        problems[:0] = calls.problems(workspace, event) if calls else []
        if isinstance(event, events.CallsCharged):
            problems += tally.kept_cases.problems(workspace, event)
        tally.history.append(expected)
        tally.decisions += isinstance(event, events.Judged | events.TestJudged)
    except Refusal as refusal:
        if refusal.code in _NOT_DAMAGE or str(refusal.details.get("path")).startswith(f"{FOLDER}/"):
            tally.damage(refusal)
            return
        problems = [f"the rules refuse it ({refusal.code}: {refusal.message.rstrip('.')})"]
    except (ValueError, KeyError, TypeError, IndexError):
        problems = ["an object that it names is not of the kind it should be"]
    if problems:
        message = (
            f"{place} records {event.kind}, but {'; '.join(problems[:3])}. Restore the ledger from "
            "a copy that you trust."
        )
        tally.findings.append(AuditFinding(code="replay_mismatch", place=place, message=message))


def _copies(workspace: Workspace, tally: _Tally, *, repair: bool) -> None:
    copies = snapshots.survey(workspace.folder, workspace.state, list(workspace.state.candidates))
    if any(copy.condition.state == "tampered" for copy in copies) and not repair:
        # A writer may have moved on while this reader, which holds no lock, was looking.
        latest = Workspace(workspace.root).state
        copies = snapshots.survey(workspace.folder, latest, list(latest.candidates))
    for copy in copies:
        if copy.condition.state == "current":
            continue
        if repair:
            tally.repaired.append(snapshots.restore(workspace.folder, copy))
            continue
        tampered = copy.condition.state == "tampered"
        (tally.findings if tampered else tally.leftovers).append(
            AuditFinding(
                code=copy.code if tampered else "copy_stale",
                place=copy.name,
                message=f"{copy.message} `audit --repair` mends that.",
            )
        )
