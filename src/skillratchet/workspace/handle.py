"""The one handle on a workspace, which a command opens once and passes down.

It opens on first use, and parses and folds each ledger line once. Readers take no lock and repair
nothing. `state` is live: a commit or a `refresh` changes it, so note down whatever you want to
compare with later.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Model, Notice
from skillratchet.contracts.calls import KeptCase
from skillratchet.contracts.cases import LeakIndex, Registry
from skillratchet.contracts.events import CallsCharged, Event, Initialized, Version
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import Run
from skillratchet.gate.versions import Rules, current_rules, nearest_rules, rules_for
from skillratchet.skill.tree import Package
from skillratchet.workspace import snapshots
from skillratchet.workspace.journal import Journal
from skillratchet.workspace.layout import WorkspaceFolder
from skillratchet.workspace.ledger import Ledger, Record, damaged
from skillratchet.workspace.objects import add_cases, cases_in
from skillratchet.workspace.state import State

_M = TypeVar("_M", bound=Model)
_T = TypeVar("_T")
_KEPT_RUNS, _KEPT_RUN_BYTES = 128, 200_000
"""Each validation looks back at the runs before it, so the latest small ones stay parsed."""


class Workspace:
    """An open workspace, for one thread at a time. Many handles can share a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = WorkspaceFolder(root)
        self.objects = self.folder.objects
        self.notices: list[Notice] = []
        """What went wrong after a commit in the latest transaction."""
        self._folded: tuple[Ledger, State] | None = None
        self._in_transaction = False
        self._parsed: dict[tuple[type[Model], str], Model] = {}
        self._derived: dict[object, object] = {}
        self._runs: dict[str, Run] = {}
        self._added_runs: dict[str, Run] = {}

    @property
    def state(self) -> State:
        return (self._folded or self._fold())[1]

    @property
    def records(self) -> list[Record]:
        return (self._folded or self._fold())[0].records

    @property
    def head(self) -> str:
        return self.records[-1].hash

    @property
    def experiment_id(self) -> str:
        return self.records[0].hash

    @property
    def rules(self) -> Rules:
        return self.state.rules

    @property
    def objective(self) -> Objective:
        return self.state.objective

    @property
    def registry(self) -> Registry:
        return self.read(Registry, self.state.start.registry)

    @property
    def leak_index(self) -> LeakIndex:
        return self.read(LeakIndex, self.state.start.leak_index)

    def refresh(self) -> None:
        """Take in what others have written. A ledger that was replaced is folded afresh."""
        self._fold()

    def replay(self, ledger: Ledger) -> Iterator[Record]:
        """Yield each record, with `state` as it was just before. The first sees its own."""
        state = self._first_state(ledger)
        self._folded = ledger, state
        yield ledger.records[0]
        for record in ledger.records[1:]:
            yield record
            _apply(state, record)

    def create(self, event: Initialized) -> None:
        """Start the ledger, with the objects that were added for `event`."""
        with self.folder.creating():
            ledger = self.folder.commit(Ledger(), event)
            self._folded = ledger, self._first_state(ledger)
            self._update_copies(event)

    @contextmanager
    def transaction(self, candidate_id: str | None = None) -> Iterator[None]:
        """Lock, refresh, and check the copies, that of `candidate_id` among them.

        Each `commit` inside stands by itself. Objects that no commit stored are dropped at the end.
        """
        with self.folder.writing():
            self.refresh()
            rules_for(self.state.newest_rules)  # a ledger never goes back to older rules
            snapshots.prepare_for_writing(self.folder, self.state, candidate_id)
            self.notices, self._in_transaction = [], True
            try:
                yield
            finally:
                self._in_transaction = False
                self.objects.discard()
                self._added_runs.clear()

    def commit(self, event: Event) -> None:
        """Apply an event, append it to the ledger and update the copies. It needs a transaction."""
        assert self._in_transaction, "commit needs a transaction"
        ledger, state = self._folded or self._fold()
        # The state runs ahead of the disk until the write is done. If that fails, the next use
        # folds the ledger afresh.
        self._folded = None
        state.apply(event)  # first, so that an event which cannot follow is never written
        self._folded = self.folder.commit(ledger, event), state
        self._update_copies(event)

    def record(self, event: Event) -> None:
        """Commit an event that needs no check beyond the fold's own."""
        with self.transaction():
            self.commit(event)

    def read(self, model: type[_M], name: str) -> _M:
        """A stored object, parsed once. Its name is its hash, so it cannot go stale."""
        if (model, name) not in self._parsed:
            self._parsed[model, name] = self.objects.read(model, name)
        return cast(_M, self._parsed[model, name])

    def derived(self, kind: Callable[["Workspace"], _T]) -> _T:
        """This handle's one `kind`, which caches slow results and must follow `state`."""
        if kind not in self._derived:
            self._derived[kind] = kind(self)
        return cast(_T, self._derived[kind])

    def package(self, version: Version) -> Package:
        return self.objects.package(version)

    def add_run(self, run: Run) -> str:
        name = self.objects.add(run.to_bytes())
        self._added_runs[name] = run
        return name

    def run(self, name: str) -> Run:
        if name in self._added_runs:
            return self._added_runs[name]
        data = self.objects.get(name)
        run = self._runs.pop(name, None) or Run.from_bytes(data)
        if len(data) <= _KEPT_RUN_BYTES:
            self._runs[name] = run
        if len(self._runs) > _KEPT_RUNS:
            del self._runs[next(iter(self._runs))]
        return run

    def journal(self) -> Journal:
        """The calls as they are on the disk now, checked against the ledger's last charge."""
        charges = self.state.noted(CallsCharged)
        return Journal(self.root, charges[-1] if charges else None)

    def charge(self, journal: Journal) -> None:
        """Record the calls that are not counted yet, if any, and the cases that go with them."""
        journal.catch_up()  # an interrupt can land between a write and the journal's note of it
        if (charge := journal.charge()) is None:
            return
        with self.transaction():
            known = self.kept_cases() if journal.cases_to_keep else {}
            new = (case for case in journal.cases_to_keep.values() if case.id not in known)
            self.commit(charge.model_copy(update={"cases": add_cases(self.objects, new) or None}))
        journal.settle()

    def kept_cases(self) -> dict[str, KeptCase]:
        """The stored cases by id. Some are held out, so look at `split` before you show one."""
        return {case.id: case for case in cases_in(self.objects, self.state.noted(CallsCharged))}

    def _fold(self) -> tuple[Ledger, State]:
        """Read the ledger, and apply the records that the state does not have yet."""
        known, state = self._folded or (Ledger(), None)
        self._folded = None
        ledger, done = self.folder.read_ledger(known), len(known.records)
        # A line's hash covers all the lines before it.
        last_known = [record.hash for record in ledger.records[done - 1 : done]]
        if state is None or last_known != [known.records[-1].hash]:
            state, done = self._first_state(ledger), 1
        for record in ledger.records[done:]:
            _apply(state, record)
        self._folded = ledger, state
        return self._folded

    def _first_state(self, ledger: Ledger) -> State:
        start = ledger.records[0].event
        if not isinstance(start, Initialized):
            raise damaged(1, "the first event is not `initialized`")
        objective = self.objects.read(Objective, start.objective, "objective_drift")
        objective = objective.with_default_strategy(nearest_rules(start.rules).default_strategy)
        self._derived.clear()
        return State(start, objective, current_rules())

    def _update_copies(self, event: Event) -> None:
        """The event is committed by now, so a failure here is a warning and not a refusal."""
        try:
            snapshots.update(self.folder, self.state, event)
        except OSError as error:
            message = (
                f"The result is recorded, but the copies are not up to date ({error.strerror}). "
                "Run `audit --repair` before you evaluate them."
            )
            self.notices.append(Notice(code="copies_stale", message=message))


def _apply(state: State, record: Record) -> None:
    try:
        state.apply(record.event)
    except Refusal as refusal:
        raise damaged(record.seq, refusal.message.rstrip(".")) from None
