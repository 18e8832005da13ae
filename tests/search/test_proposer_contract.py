"""The contract of `Proposer`, for every kind. Each is set up to give the answers in a script."""

import json
import sys
from contextlib import ExitStack

import pytest

from skillratchet.contracts.calls import Options
from skillratchet.experiment import stage
from skillratchet.search.evaluator import open_evaluator
from skillratchet.search.proposers.command_proposer import CommandProposer
from skillratchet.search.proposers.folder_proposer import FolderProposer
from skillratchet.search.proposers.model_proposer import ModelProposer
from skillratchet.search.proposers.proposer import Done, Edit, InvalidProposal, Proposer
from skillratchet.workspace.handle import Workspace
from tests.nights import completion, endpoint
from tests.support import SKILL, tree, write

LINE = "Know topic2."
GOOD = {"hypothesis": "One topic", "repairs": ["train-2-0"]}


def from_a_folder(world, answers, stack):
    for number, answer in enumerate(answers):
        world.offer(str(number), LINE, "Answer in one short paragraph.\n")
        write(world.root / f"ideas/{number}.json", answer)
    return FolderProposer(world.root / "ideas")


def from_a_command(world, answers, stack):
    write(world.root / "script.json", [{**answer, "add": f"{LINE}\n"} for answer in answers])
    return CommandProposer([sys.executable, "proposer.py"])


def from_a_model(world, answers, stack):
    edits = [{"op": "add", "path": "SKILL.md", "text": LINE}]
    replies = iter([*({**answer, "edits": edits} for answer in answers), {"done": True}])
    url, _ = stack.enter_context(endpoint(lambda request: completion(json.dumps(next(replies)))))
    return ModelProposer.at_an_endpoint("big", url, Workspace(world.workspace).objective)


KINDS = {
    FolderProposer: from_a_folder,
    CommandProposer: from_a_command,
    ModelProposer: from_a_model,
}


def test_every_kind_is_here():
    ours = {
        kind for kind in Proposer.__subclasses__() if kind.__module__.startswith("skillratchet")
    }
    assert ours == set(KINDS)


@pytest.fixture(params=KINDS.values())
def scripted(request, world):
    """Gives a proposer with these answers, and the evaluator to call it with."""
    with ExitStack() as stack:

        def start(*answers):
            proposer = request.param(world.begin(), answers, stack)
            workspace = Workspace(world.workspace)
            return proposer, stack.enter_context(open_evaluator(workspace, Options()))

        yield start


def test_it_offers_an_edit_of_the_best_and_changes_nothing(scripted, world):
    proposer, evaluator = scripted(GOOD)
    before = world.ledger.read_bytes(), tree(world.workspace / "snapshots"), tree(world.skill)
    offer = proposer.propose(evaluator)
    assert isinstance(offer, Edit)
    assert offer.package.text("SKILL.md") == f"{SKILL}{LINE}\n"
    assert (offer.proposal.hypothesis, offer.proposal.repairs) == ("One topic", ["train-2-0"])
    assert (
        world.ledger.read_bytes(),
        tree(world.workspace / "snapshots"),
        tree(world.skill),
    ) == before
    assert all(json.loads(call)[0].startswith("train") for call in world.calls())


def test_it_moves_on_once_its_edit_is_staged(scripted):
    proposer, evaluator = scripted(GOOD)
    offer = proposer.propose(evaluator)
    stage.stage(evaluator.workspace, offer.package, offer.proposal)
    assert isinstance(proposer.propose(evaluator), Done)


@pytest.mark.parametrize(
    "fault", [{"repairs": ["held-2-0"]}, {"protects": "all"}, {"hypothesis": " "}]
)
def test_a_bad_answer_is_an_invalid_proposal_and_raises_nothing(scripted, fault):
    proposer, evaluator = scripted({**GOOD, **fault})
    offer = proposer.propose(evaluator)
    assert isinstance(offer, InvalidProposal)
    assert (offer.refusal.code, bool(offer.source)) == ("invalid_proposal", True)
