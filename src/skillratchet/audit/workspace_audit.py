"""The audit of a whole workspace: the hash chain, the objects, every decision and the copies."""

import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from skillratchet.audit.agreement import disagreements
from skillratchet.audit.disclosures import disclose, disclose_cases
from skillratchet.audit.journal_checks import CallCheck
from skillratchet.audit.replay import recomputed
from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.audits import (
    AuditFinding,
    AuditResult,
    DeployedSkill,
    Disclosure,
    ReleaseEvidence,
    Step,
)
from skillratchet.contracts.cases import Case
from skillratchet.contracts.events import CallsCharged
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import changed_paths
from skillratchet.workspace import snapshots
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal
from skillratchet.workspace.ledger import FILE, Record
from skillratchet.workspace.objects import FOLDER, cases_in

_NOT_DAMAGE = ("invalid_workspace", "upgrade_required", "workspace_busy")


class ReleaseReplay(Protocol):
    """The replay of one workspace's release evidence, which lies in a package above this one."""

    def recomputed(self, workspace: Workspace, event: events.Assured) -> events.Assured:
        """What should have been recorded. The events must be given in order."""

    def evidence(self, workspace: Workspace) -> list[ReleaseEvidence]: ...

    def disclosures(self, workspace: Workspace) -> Iterable[Disclosure]: ...


def audit_workspace(
    root: Path,
    release: ReleaseReplay,
    *,
    repair: bool = False,
    expect_head: str | None = None,
    skill: Path | None = None,
) -> AuditResult:
    """Recompute everything. Damage is a finding in the result, and not a refusal.

    `release` has no default, so that no caller can skip the release evidence. It must be unused.
    """
    if expect_head is not None:
        expect_head = expect_head.strip().lower()
        if not re.fullmatch("[0-9a-f]{12,64}", expect_head):
            message = "--expect-head takes a head hash, or its first 12 or more digits."
            raise Refusal("usage_error", message)
    run = _Audit(Workspace(root), release)
    try:
        with run.workspace.folder.writing() if repair else nullcontext():
            run.examine(expect_head, repair=repair)
    except Refusal as refusal:
        run.note_damage(refusal)
    return run.result(skill)


@dataclass
class _Audit:
    """One pass over a workspace, and what it has found so far."""

    workspace: Workspace
    release: ReleaseReplay
    findings: list[AuditFinding] = field(default_factory=list)
    leftovers: list[AuditFinding] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    is_folded: bool = False
    """Whether every event could follow the one before, so that there is a final state."""
    history: list[events.Event] = field(default_factory=list)
    """The events as they were recomputed."""
    kept_case_ids: set[str] = field(default_factory=set)
    calls: CallCheck | None = None
    objects: int = 0
    decisions: int = 0

    def examine(self, expect_head: str | None, *, repair: bool) -> None:
        workspace = self.workspace
        ledger = workspace.folder.read_ledger(strict=True)
        self.records = ledger.records
        if expect_head and not self.records[-1].hash.startswith(expect_head):
            self.findings.append(_head_mismatch(self.records, expect_head))
        for name in workspace.objects.stored():
            self.objects += 1
            try:
                workspace.objects.get(name)
            except Refusal as refusal:
                self.note_damage(refusal)
        self.calls = self._read_journal()
        for record in workspace.replay(ledger):
            self._replay(record)
        self.is_folded = True
        if self.calls:
            # A night may have staged and run a candidate since this reader saw the ledger.
            if self.calls.has_uncharged and not self._has_moved_on():
                self.calls.check_calls(workspace)
            self.findings += self.calls.findings()
        # Copies are restored only from a record that has just been found sound.
        repair = repair and not self.findings
        if ledger.torn and repair:
            workspace.folder.trim(ledger)
            self.repaired.append(f"Trimmed an unfinished last line from {FILE}.")
        elif ledger.torn:
            message = "An interrupted write left part of a line. The next writer trims it."
            self.leftovers.append(AuditFinding(code="torn_line", place=FILE, message=message))
        self._check_copies(repair=repair)

    def result(self, skill: Path | None) -> AuditResult:
        workspace, folded, deployed = self.workspace, self.is_folded, None
        disclosures, evidence = disclose(workspace.state, self.history) if folded else [], []
        is_replayed = folded and len(self.history) == len(self.records)
        if is_replayed and all(finding.code != "replay_mismatch" for finding in self.findings):
            disclosures += disclose_cases(workspace)
            disclosures += self.calls.disclosures(workspace.state) if self.calls else []
            disclosures += self.release.disclosures(workspace)
            evidence = self.release.evidence(workspace)
        if skill and folded and not self.findings:
            deployed, findings = _check_deployed(workspace, skill)
            self.findings += findings
        return AuditResult(
            disclosures=disclosures,
            release_evidence=evidence,
            lineage=_lineage(workspace) if folded else [],
            skill=deployed,
            event="audited",
            intact=not self.findings,
            findings=self.findings,
            leftovers=self.leftovers,
            repaired=self.repaired,
            head=self.records[-1].hash if self.records else None,
            events=len(self.records),
            objects=self.objects,
            decisions_recomputed=self.decisions,
        )

    def note_damage(self, refusal: Refusal) -> None:
        """Keep one finding for each place. A refusal that is not about damage is raised again."""
        if refusal.code in _NOT_DAMAGE:
            raise refusal
        line = refusal.details.get("line")
        place = refusal.details.get("path") or (f"{FILE}, line {line}" if line else FILE)
        if all(finding.place != place for finding in self.findings):
            self.findings.append(
                AuditFinding(code=refusal.code, place=place, message=refusal.message)
            )

    def _has_moved_on(self) -> bool:
        return len(self.workspace.folder.read_ledger().records) > len(self.records)

    def _read_journal(self) -> CallCheck | None:
        charges = [r.event for r in self.records if isinstance(r.event, CallsCharged)]
        sizes = [charge.journal_bytes for charge in charges]
        try:
            journal = Journal(self.workspace.root, charges[-1] if charges else None, sizes)
        except Refusal as refusal:
            self.note_damage(refusal)
            return None
        if journal.charge():
            place = journal.entries[-1].place.segment.name
            message = (
                f"{place}: Its last calls are not in the ledger yet. The next command that makes "
                "calls counts them."
            )
            self.leftovers.append(
                AuditFinding(code="calls_uncharged", place=place, message=message)
            )
        return CallCheck(journal, sizes)

    def _replay(self, record: Record) -> None:
        workspace, event, place = self.workspace, record.event, f"{FILE}, line {record.seq}"
        try:
            if isinstance(event, events.TestEvent):
                workspace.objects.get(event.test_set)
            expected = recomputed(workspace, event)
            if isinstance(event, events.Assured):
                expected = self.release.recomputed(workspace, event)
            problems = list(disagreements(event.to_json(), expected.to_json()))
            if expected.kind != event.kind:
                problems = [f"the evidence gives {expected.kind}"]
            # What the journal says comes first, because it is the cause of any other difference.
            problems[:0] = self.calls.problems(workspace, event) if self.calls else []
            if isinstance(event, CallsCharged) and event.cases:
                problems += dict.fromkeys(self._kept_case_problems(event))
            self.history.append(expected)
            self.decisions += isinstance(event, events.Judged | events.TestJudged)
        except Refusal as refusal:
            is_about_an_object = str(refusal.details.get("path")).startswith(f"{FOLDER}/")
            if refusal.code in _NOT_DAMAGE or is_about_an_object:
                self.note_damage(refusal)
                return
            problems = [f"the rules refuse it ({refusal.code}: {refusal.message.rstrip('.')})"]
        except (ValueError, KeyError, TypeError, IndexError):
            problems = ["an object that it names is not of the kind it should be"]
        if problems:
            message = (
                f"{place} records {event.kind}, but {'; '.join(problems[:3])}. Restore the ledger "
                "from a copy that you trust."
            )
            self.findings.append(AuditFinding(code="replay_mismatch", place=place, message=message))

    def _kept_case_problems(self, charge: CallsCharged) -> Iterator[str]:
        """Check stored cases against the hashes from `init`. No problem names a case."""
        state, registry = self.workspace.state, self.workspace.registry
        is_opened = any(opened.evidence.origin == "measured" for opened in state.opened)
        sealed = {(entry.id, entry.input) for entry in registry.test.cases}
        registered = {
            "train": CaseIndex(registry.train),
            "validation": CaseIndex(registry.validation),
            "test": CaseIndex(registry.test.cases, sealed=True),
        }
        for case in cases_in(self.workspace.objects, [charge]):
            if case.id in self.kept_case_ids:
                yield "it keeps a case's text a second time"
            self.kept_case_ids.add(case.id)
            # An input that was cut or rendered no longer has the registered hash.
            text = text_of(case.input) if case.whole and not case.rendered else ""
            entry = Case(case.id, text).entry()
            is_test = case.split == "test" or (text_digest(case.id), entry.input) in sealed
            if is_test and not is_opened:
                yield "it keeps a test case's text before the final test was opened"
            # A successor may know a test case by its input alone. Imported baseline results
            # decide which other cases are registered.
            can_be_found = entry.input is not None if is_test else state.start.evidence is None
            if can_be_found and not registered[case.split].find(entry):
                yield "it keeps a case whose id, split or input is not one that `init` registered"

    def _check_copies(self, *, repair: bool) -> None:
        folder, state = self.workspace.folder, self.workspace.state
        copies = snapshots.survey(folder, state, list(state.candidates))
        if any(copy.condition.state == "tampered" for copy in copies) and not repair:
            # A writer may have moved on while this reader, which holds no lock, was looking.
            latest = Workspace(self.workspace.root).state
            copies = snapshots.survey(folder, latest, list(latest.candidates))
        for copy in copies:
            if copy.condition.state == "current":
                continue
            message = f"{copy.message} `audit --repair` mends that."
            if repair:
                self.repaired.append(snapshots.restore(folder, copy))
            elif copy.condition.state == "tampered":
                self.findings.append(AuditFinding(code=copy.code, place=copy.name, message=message))
            else:
                self.leftovers.append(
                    AuditFinding(code="copy_stale", place=copy.name, message=message)
                )


def _head_mismatch(records: list[Record], expected: str) -> AuditFinding:
    cause = "No line has that hash: the tail was cut, or the ledger was rewritten. Restore it."
    if seq := next((record.seq for record in records if record.hash.startswith(expected)), None):
        last = len(records)
        cause = f"That was the head at line {seq}, and the ledger has gone on to line {last}."
    message = f"The head is not {expected}. {cause}"
    return AuditFinding(code="head_mismatch", place=FILE, message=message)


def _lineage(workspace: Workspace) -> list[Step]:
    state = workspace.state
    carried = [(state.carried.candidate_id, state.carried.version)] if state.carried else []
    steps = [(None, state.baseline), *carried]
    steps += [(step.candidate_id, step.candidate) for step in state.lineage]
    return [Step(candidate_id=name, fingerprint=version.fingerprint) for name, version in steps]


def _check_deployed(workspace: Workspace, folder: Path) -> tuple[DeployedSkill, list[AuditFinding]]:
    """Which version a skill folder is, with a finding unless it passed the final test."""
    state = workspace.state
    package = read_skill(folder, {version.fingerprint for version in state.versions()})
    version, best = package.version(), workspace.package(state.best)
    if package.entries == best.entries:
        version = state.best  # An installer may have replaced its links with copies.
    name = state.name_of(version) if version in state.versions() else None
    passed = state.status == "finalized" and version == state.best
    skill = DeployedSkill(fingerprint=version.fingerprint, version=name, passed_final_test=passed)
    if passed:
        return skill, []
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
    return skill, [AuditFinding(code="skill_not_passed", place=str(folder), message=message)]
