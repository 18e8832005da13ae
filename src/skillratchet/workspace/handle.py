"""An open workspace: its state, its objects, and the way to add an event."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from skillratchet.contracts import events
from skillratchet.contracts.cases import LeakIndex, Registry
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Event, Initialized, Version
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import Run
from skillratchet.rules.versions import Rules, current_rules, rules_for
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import Package
from skillratchet.workspace import snapshots
from skillratchet.workspace.folder import BASELINE, BEST, OBJECTIVE, WorkspaceFolder, candidate_copy
from skillratchet.workspace.journal import Journal
from skillratchet.workspace.ledger import Ledger, Record, damaged
from skillratchet.workspace.state import State


class Session:
    """Starts at the first event. `advance` folds in each later one."""

    def __init__(self, workspace: WorkspaceFolder, ledger: Ledger) -> None:
        start = ledger.records[0].event
        if not isinstance(start, Initialized):
            raise damaged(1, "the first event is not `initialized`")
        self.workspace, self.ledger, self.objects = workspace, ledger, workspace.objects
        self.objective = self.objects.read(Objective, start.objective, "objective_drift")
        self.state = State(start, self.objective, current_rules())
        self.notices: list[Notice] = []
        self._runs: dict[str, Run] = {}

    @staticmethod
    def of(workspace: WorkspaceFolder, ledger: Ledger) -> "Session":
        session = Session(workspace, ledger)
        for record in ledger.records[1:]:
            session.advance(record)
        return session

    def advance(self, record: Record) -> None:
        try:
            self.state.apply(record.event)
        except Refusal as refusal:
            raise damaged(record.seq, refusal.message.rstrip(".")) from None

    @property
    def rules(self) -> Rules:
        return self.state.rules

    @property
    def experiment_id(self) -> str:
        return self.ledger.records[0].hash

    @property
    def head(self) -> str:
        return self.ledger.records[-1].hash

    @cached_property
    def registry(self) -> Registry:
        return self.objects.read(Registry, self.state.start.registry)

    @cached_property
    def leak_index(self) -> LeakIndex:
        return self.objects.read(LeakIndex, self.state.start.leak_index)

    def package(self, version: Version) -> Package:
        return self.objects.package(version)

    def add_run(self, run: Run) -> str:
        name = self.objects.add(run.to_bytes())
        self._runs[name] = run
        return name

    def run(self, name: str) -> Run:
        if name in self._runs:
            return self._runs[name]
        return Run.from_bytes(self.objects.get(name))

    def commit(self, event: Event) -> None:
        # Folding first means that an event which cannot follow this state is never written.
        self.state.apply(event)
        self.ledger = self.workspace.commit(self.ledger, event)
        self.update_copies(event)

    def update_copies(self, event: Event) -> None:
        """The event is committed by now, so a failure here is a warning and not a refusal."""
        workspace, state = self.workspace, self.state
        try:
            if isinstance(event, Initialized):
                workspace.write_copy(OBJECTIVE, snapshots.objective_copy(self.frozen_objective()))
                workspace.write_copy(BASELINE, self.package(state.baseline))
            if isinstance(event, Initialized | events.Accepted):
                workspace.write_copy(BEST, self.package(state.best))
            if isinstance(event, events.Staged):
                packages = map(self.package, (event.candidate, event.parent))
                workspace.write_candidate(candidate_copy(event.candidate_id), *packages)
            if isinstance(event, events.Judged | events.Withdrawn):
                workspace.remove_copy(candidate_copy(event.candidate_id))
        except OSError as error:
            message = (
                f"The result is recorded, but the copies are not up to date ({error.strerror}). "
                "Run `audit --repair` before you evaluate them."
            )
            self.notices.append(Notice(code="copies_stale", message=message))

    def live_notices(self, live: Path | None, *also: Version) -> list[Notice]:
        """Whether the skill that people use is a version that this experiment knows."""
        if live is None:
            return []
        known = {version.fingerprint for version in (*self.state.versions(), *also)}
        if read_skill(live).fingerprint() in known:
            return []
        message = (
            f"{live} matches no recorded version, so it was edited by hand. Stage it with --base "
            "and the version that it came from, or start a successor from it."
        )
        return [Notice(code="live_skill_changed", message=message)]

    def frozen_objective(self) -> object:
        return json.loads(self.objects.get(self.state.start.objective))

    def survey(self, candidate_ids: list[str]) -> list[snapshots.Copy]:
        return snapshots.survey(self.workspace, self.state, self.frozen_objective(), candidate_ids)


def reading(root: Path) -> Session:
    """Readers take no lock and repair nothing."""
    workspace = WorkspaceFolder(root)
    return Session.of(workspace, workspace.read_ledger())


@contextmanager
def writing(root: Path, candidate_id: str | None = None) -> Iterator[Session]:
    """Takes the lock, refuses tampered copies, and finishes what a crash left undone."""
    workspace = WorkspaceFolder(root)
    with workspace.writing() as ledger:
        session = Session.of(workspace, ledger)
        rules_for(session.state.newest_rules)  # a ledger never goes back to older rules
        copies = session.survey(snapshots.due_for_a_look(workspace, session.state, candidate_id))
        snapshots.refuse_tampered(copies)
        for copy in copies:
            if copy.condition.state == "stale":
                snapshots.restore(workspace, copy)
        yield session


def record(root: Path, event: Event) -> Session:
    """Add an event that needs no check beyond the fold's own."""
    with writing(root) as session:
        session.commit(event)
        return session


def journal_of(session: Session) -> Journal:
    charged = session.state.noted(events.CallsCharged)
    return Journal(session.workspace.root, charged[-1] if charged else None)
