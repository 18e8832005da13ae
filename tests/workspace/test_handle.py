"""One handle follows a workspace through other writers, failed writes and replacement."""

import errno
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillratchet import Experiment, Refusal
from skillratchet.contracts.events import SearchStopped, Withdrawn
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State
from tests.support import write

WITHDRAWAL = Withdrawn(candidate_id="c0001", reason=None)


def test_it_opens_on_first_use(lab):
    workspace = Workspace(lab.workspace)
    head = lab.init()["head"]
    assert workspace.head == head


def test_refresh_takes_in_what_others_wrote(started):
    workspace = Workspace(started.workspace)
    assert workspace.state.best_id is None
    started.attempt()
    assert workspace.state.best_id is None
    workspace.refresh()
    assert workspace.state.best_id == "c0001"


def test_a_night_folds_each_event_once_and_parses_none_of_its_own(world, monkeypatch):
    world.offer("a", "Be thorough.")
    world.offer("b", "Know topic2 and topic3.")
    world.begin().stage("Be calm.")
    folded, parsed, apply, sound = [], [], State.apply, ledger._sound_record
    monkeypatch.setattr(State, "apply", lambda *given: folded.append(given) or apply(*given))
    monkeypatch.setattr(ledger, "_sound_record", lambda *line: parsed.append(line) or sound(*line))
    Experiment(world.workspace).run(candidates=world.root / "ideas")
    assert (len(world.ledger.read_bytes().splitlines()), len(folded), len(parsed)) == (8, 7, 1)


def test_it_is_still_right_after_a_failed_write(started, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left")

    head, workspace = started.stage()["head"], Workspace(started.workspace)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "write", full)
        workspace.record(WITHDRAWAL)
    assert (workspace.head, workspace.state.candidates["c0001"].status) == (head, "staged")
    workspace.record(WITHDRAWAL)
    assert started.do("audit", "--expect-head", workspace.head)["events"] == 3


def test_a_refused_transaction_leaves_no_object_for_the_next(started):
    workspace = Workspace(started.workspace)
    with pytest.raises(Refusal, match="no candidate"), workspace.transaction():
        name = workspace.objects.add(b"Never committed")
        workspace.commit(WITHDRAWAL)
    workspace.record(SearchStopped(rule="proposer_done", message="Done."))
    assert name not in workspace.objects.stored()


def test_a_ledger_that_was_replaced_or_changed_is_read_afresh(started):
    experiment, earlier = Experiment(started.workspace), started.ledger.read_bytes()
    started.stage("Be kind.")
    assert len(experiment.status().candidates) == 1
    write(started.ledger, earlier)
    assert experiment.status().candidates == []
    write(started.ledger, earlier.replace(b'"helper"', b'"hacker"'))
    with pytest.raises(Refusal, match="line 1: it was changed"):
        experiment.status()


def test_threads_can_share_an_experiment_and_it_can_be_pickled(started):
    experiment, edits = Experiment(started.workspace), [started.edit() for _ in range(8)]
    experiment.status()
    with ThreadPoolExecutor(8) as pool:
        staged = list(pool.map(lambda edit: experiment.stage(edit, "It helps"), edits))
    assert sorted(result.candidate_id for result in staged) == [f"c000{n}" for n in range(1, 9)]
    assert pickle.loads(pickle.dumps(experiment)).status() == experiment.status()
    assert experiment.audit().intact
