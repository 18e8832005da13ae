"""However odd a proposal is, it is staged or refused, and the workspace stays sound."""

import json
import os
import random
import shutil
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from skillratchet.agents.interface import AgentOutput
from skillratchet.contracts.calls import Options
from skillratchet.contracts.events import ProposalRefused
from skillratchet.experiment import stage
from skillratchet.search.evaluator import open_evaluator
from skillratchet.search.one_at_a_time import OneAtATime
from skillratchet.search.proposers.command_proposer import CommandProposer
from skillratchet.search.proposers.folder_proposer import FolderProposer
from skillratchet.search.proposers.model_proposer import ModelProposer
from skillratchet.trials.runner import Runner
from skillratchet.workspace.handle import Workspace
from tests.nights import cases
from tests.support import OBJECTIVE, needs_git, write

DEEP = "[" * 900 + "]" * 900
ODD_JSON = [
    *map(json.dumps, [None, True, -1, "", " ", "a\0b", "\ud83d", "\x1b[2J", "é" * 9000, [], [{}]]),
    *("1e999", "NaN", "9" * 5000, DEEP, "[" * 5000, '{"a":' * 900 + "1" + "}" * 900),
]
PATHS = [
    *("SKILL.md", "skill.md", "SKILL.md/a", "references", "evals/a", ".git/a", "a\nb", "a:b", "-"),
    *("規" * 100, "a" * 255, "a/" * 70 + "a", "/".join(["a" * 200] * 19), "\udcff", "../a"),
    *(f"a.{kind}" for kind in ("md", "py", "json", "yaml", "toml")),
]
TEXTS = ["A rule.", "\0", "\ud83d", DEEP, f"a = {DEEP}", "-" * 3000 + "1", "> " * 900, "[a](%00)"]
GOOD = {"hypothesis": "h", "edits": [{"op": "add", "path": "SKILL.md", "text": "A rule."}]}


@pytest.fixture
def world(make_world):
    budget = {**OBJECTIVE["edit_budget"], "max_binary_bytes": 100}
    objective = {"allowed_paths": ["**"], "edit_budget": budget}
    return make_world(rows=cases()[8:], objective=objective).begin()


@contextmanager
def trying(world):
    """Gives a function that takes one proposal, and returns its refusal if it had one."""
    workspace = Workspace(world.workspace)
    with open_evaluator(workspace, Options()) as evaluator:

        def take(proposer):
            staged, turns = workspace.state.next_id, len(workspace.state.sources)
            assert OneAtATime(evaluator, proposer).step() is None
            assert len(workspace.state.sources) == turns + 1
            if staged in workspace.state.candidates:
                stage.withdraw(workspace, staged, None)
                return None
            return workspace.state.noted(ProposalRefused)[-1].message

        yield take
    assert world.do("audit")["intact"]
    assert max(map(len, world.ledger.read_bytes().splitlines())) < 100_000


@pytest.fixture
def model(world, monkeypatch):
    """Gives a model proposer whose call has this output."""

    def answering(**output):
        monkeypatch.setattr(Runner, "ask", lambda self, call: AgentOutput(**output))
        return ModelProposer.at_an_endpoint("m", None, Workspace(world.workspace).objective)

    return answering


def test_a_models_odd_replies(world, model):
    draw = random.Random(1)
    replies = [
        json.dumps({**GOOD, "edits": [{"op": "add", "path": path, "text": text}]})
        for path in PATHS
        for text in (TEXTS if "." in path[:2] else TEXTS[:1])
    ]
    for key in ("hypothesis", "repairs", "rollback_if", "edits", "op", "path", "text", "after"):
        for value in draw.sample(ODD_JSON, 6):
            answer = {"edits": [{**GOOD["edits"][0], key: "ODD"}], "hypothesis": "h", key: "ODD"}
            replies.append(json.dumps(answer).replace('"ODD"', value))
    with trying(world) as take:
        refusals = [take(model(text=reply)) for reply in replies]
    assert 0 < refusals.count(None) < len(refusals) / 2


def test_a_reply_that_is_cut_off_turned_down_or_huge(world, model):
    text = json.dumps(GOOD)
    with trying(world) as take:
        assert "cut the reply off" in take(model(text=text, truncated=True))
        assert "content_filter" in take(model(text=text, refused="content_filter"))
        assert "over 200,000" in take(model(text="{" * 10**7))
        assert take(model(text=text)) is None


def shell(script, answer='{"hypothesis": "h"}'):
    return CommandProposer(["sh", "-c", f"cd helper; {script}; echo '{answer}'"])


def test_what_a_command_leaves(world):
    long_path = "/".join(["a" * 200] * 19)
    with trying(world) as take:
        for script, cause in [
            ("rm -r ../helper", "helper does not exist"),
            ("mv ../helper ../other; ln -s other ../helper", "replaced by a link"),
            ("mkfifo pipe", "is a pipe"),
            ("ln -s loop loop", "in a loop"),
            ("touch \"$(printf '\\377')\"", "not UTF-8"),
            (f"mkdir -p {long_path}; touch {long_path}/a", "too long"),
            (f"mkdir -p {long_path}; cd {long_path}; mkdir -p {long_path}", "cannot be read"),
            (f"mkdir -p {'a/' * 1100}", "folders deep"),
            ("printf '\\377\\0' >&2; exit 1", "exit status 1"),
        ]:
            assert cause in take(shell(script))
        assert (
            take(shell("echo a >>SKILL.md; yes { | head -c 9000000; yes | head -c 200000")) is None
        )
        assert take(shell("echo a >'a\nb'", '{"hypothesis": "\\\\ud83d", "cost": "a lot"}')) is None


@needs_git
def test_odd_entries_in_a_folder(world):
    ideas, proposer = world.root / "ideas", FolderProposer(world.root / "ideas")
    with trying(world) as take:
        world.offer("a" * 255, "A rule.")
        assert take(proposer) is None
        world.offer(os.fsdecode(b"\xff"), "Another rule.")
        assert take(proposer) is None
        os.mkfifo(ideas / "pipe.patch")
        assert "pipe" in take(proposer)
        (ideas / "gone").symlink_to("nowhere")
        assert "does not exist" in take(proposer)
        name = "b" * 300
        write(ideas / "long.patch", f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+a\n")
        assert "applies to neither" in take(proposer)
        for number, notes in enumerate([f'{{"repairs": {DEEP}}}', "[]", " " * 2**21, b"\xff\0\0"]):
            world.offer(str(number), "A rule.")
            write(ideas / f"{number}.json", notes)
            assert take(proposer)


def test_an_entry_that_cannot_be_read_is_tried_again_once_it_can(world, monkeypatch):
    world.offer("a", "A rule.")
    proposer, scandir = FolderProposer(world.root / "ideas"), os.scandir

    def denying(path):
        if "ideas" in str(path):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with trying(world) as take:
        with monkeypatch.context() as patch:
            patch.setattr(os, "scandir", denying)
            assert "Permission denied" in take(proposer)
        assert take(proposer) is None


def test_a_folder_that_has_vanished_has_no_more_edits(world):
    shutil.rmtree(world.root / "ideas")
    with open_evaluator(Workspace(world.workspace), Options()) as evaluator:
        offer = FolderProposer(world.root / "ideas").propose(evaluator)
    assert offer.rule == "candidates_exhausted"


def test_the_nights_minutes_end_a_command_and_are_not_its_fault(world):
    world.do("diagnose")
    script = (
        f"import os, time; print(os.getpid(), file=open('{world.root}/pid', 'w')); time.sleep(60)"
    )
    command = f"'{sys.executable}' {write(world.root / 'slow.py', script)}"
    night = world.do("run", "--proposer-command", command, "--max-minutes", 0.03)
    assert (night["stop_reason"], night["refused_proposals"]) == ("max_minutes", 0)
    with suppress(psutil.NoSuchProcess):  # an orphan stays a zombie until the system reaps it
        process = psutil.Process(int((world.root / "pid").read_text()))
        assert process.status() == psutil.STATUS_ZOMBIE
