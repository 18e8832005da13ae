"""Agents and graders from other packages, and adding a field to our own."""

import shutil
from dataclasses import dataclass, replace

import jsonschema
import pytest

from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.experiment.freezing import freeze
from skillratchet.importers.documents import read_objective
from skillratchet.trials.call import fingerprint_of
from tests.nights import cases
from tests.plugins import EXAMPLE, install
from tests.support import cli, cli_text, refused, write

FAULTY = """
from skillratchet.plugins import *

class Raises(Agent):
    def run(self, task):
        raise RuntimeError("Out of tokens")

class GivesText(Agent):
    def run(self, task):
        return "about topic0"

class Unfinished(Agent):
    pass

class Unrelated:
    pass

class Divides(Grader):
    def grade(self, work):
        return 1 / 0

class GivesTrue(Grader):
    def grade(self, work):
        return True

class ScoresNan(Grader):
    def grade(self, work):
        return Grade(passed=True, score=float("nan"))

class AsksAbout(Settings):
    judge: AgentSettings

class FileJudge(Grader):
    settings: AsksAbout

    def agents(self):
        return [self.settings.judge]

    def judge_calls(self):
        return 1

    def grade(self, work):
        return GradingCall(
            role="judge",
            agent=self.settings.judge,
            request=lambda: {"input": (work.folder / "said.txt").read_text()},
            read=lambda text: Grade(passed=text == work.case.input),
        )
"""


@pytest.fixture
def others(tmp_path, monkeypatch):
    kinds = {
        "skillratchet.agents": ["Raises", "GivesText", "Unfinished", "Unrelated", "Absent"],
        "skillratchet.graders": ["Divides", "GivesTrue", "ScoresNan", "FileJudge"],
    }
    points = {group: {name: f"others:{name}" for name in names} for group, names in kinds.items()}
    install(monkeypatch, tmp_path / "others", "others", FAULTY, points)


def measured(*arguments, status=0):
    found, out, err = cli_text(*arguments)
    assert found == status, out + err
    return out


def test_the_example_runs_and_its_workspace_reads_without_it(example_plugin, tmp_path):
    root, workspace = shutil.copytree(EXAMPLE, tmp_path / "copy"), ("--workspace", tmp_path / "ws")
    cli("init", "--skill-root", root / "slugs", "--objective", root / "objective.yaml", *workspace)
    assert '"task_success_rate": 0.75' in measured("evaluate", *workspace)
    write(root / "slugs/scripts/slug.sh", "#!/bin/sh\ntr -d , | tr 'A-Z ' 'a-z-'\n")
    cli("stage", "--candidate-root", root / "slugs", "--hypothesis", "No commas", *workspace)
    assert '"repairs": 1' in measured("decide", "--candidate-id", "c0001", *workspace)

    shutil.rmtree(example_plugin)
    audit, status = cli("audit", *workspace), cli("status", *workspace)
    assert (audit["intact"], audit["decisions_recomputed"]) == (True, 1)
    assert status["objective"]["evaluation"]["grader"] == {
        "kind": "file_equals",
        "path": "slug.txt",
    }
    jsonschema.validate(status, cli("schema", "status-output")["schema"])
    jsonschema.validate(status["objective"], cli("schema", "objective")["schema"])
    cli("report", "--output", tmp_path / "report.html", *workspace)
    assert "install that" in refused("invalid_objective", "evaluate", *workspace)


def test_a_plugin_that_changes_after_init_is_refused(make_world, example_plugin):
    world = make_world(agent={"kind": "shell", "script": "true"}).begin()
    source = example_plugin / "example_plugin.py"
    write(source, source.read_text().replace("strip()", "lower()"))
    message = refused("evaluation_identity_mismatch", *world.args("evaluate"))
    assert message.startswith("The plug-in for the shell agent has changed since `init`")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"agent": {"kind": "comand"}}, "There is no agent 'comand'. Did you mean `command`?"),
        ({"grader": {"kind": "zzz"}}, "Choose from exact, contains"),
        ({"agent": {"kind": "shell"}}, "The shell agent: `script` is missing"),
        ({"agent": {"kind": "shell", "script": "", "scirpt": ""}}, "did you mean `script`"),
        ({"agent": {"kind": "Absent"}}, "others:Absent could not be loaded (AttributeError"),
        ({"agent": {"kind": "Unrelated"}}, "is not a subclass of Agent"),
        ({"agent": {"kind": "Unfinished"}}, "does not define `run`"),
        ({"agent": {"kind": "command"}}, "`evaluation.agent.command.command` is missing"),
        ({"agent": {"command": ["x"]}}, "`evaluation.agent.kind` is missing"),
        ({"objective": {"search": {"strategy": "one"}}}, "There is no search strategy 'one'"),
    ],
)
def test_a_kind_that_cannot_be_used_is_refused_at_init(
    make_world, example_plugin, others, settings, cause
):
    world = make_world(**settings)
    assert cause in refused("invalid_objective", *world.args("init", *world.start))
    assert not world.workspace.exists()


def test_two_plugins_cannot_share_a_name(make_world, example_plugin, tmp_path, monkeypatch):
    points = {"skillratchet.agents": {"shell": "rival:Raises"}}
    install(monkeypatch, tmp_path / "rival", "rival", FAULTY, points)
    world = make_world(agent={"kind": "shell", "script": "true"})
    assert "both example_plugin:Shell and rival:Raises" in refused(
        "invalid_objective", *world.args("init", *world.start)
    )


@pytest.mark.parametrize(
    ("part", "kind", "cause"),
    [
        ("agent", "Raises", "RuntimeError: Out of tokens"),
        ("agent", "GivesText", "gave a str, not an AgentOutput"),
        ("grader", "Divides", "ZeroDivisionError"),
        ("grader", "GivesTrue", "gave a bool, not a Grade"),
        ("grader", "ScoresNan", "score"),
    ],
)
def test_a_faulty_plugin_gives_no_verdict(make_world, others, part, kind, cause):
    world = make_world(rows=cases()[10:11], **{part: {"kind": kind}}).begin()
    error = world.do("evaluate", status=4)["error"]
    assert (error["code"], cause in error["message"]) == ("agent_unavailable", True)


def test_a_judge_of_files_never_sees_a_folder_that_is_gone(make_world, example_plugin, others):
    world = make_world(
        rows=cases()[10:13],
        agent={
            "kind": "shell",
            "script": "cat >>said.txt; test -e $WORLD/tried || ! echo HTTP 503 | tee $WORLD/tried",
        },
        grader={
            "kind": "FileJudge",
            "judge": {"kind": "shell", "script": "test ! -e $WORLD/down && cat"},
        },
    ).begin()
    write(world.root / "down", "")
    assert "grader:" in world.do("evaluate", status=4)["error"]["message"]
    (world.root / "down").unlink()
    # The first folder is made again from the journal. Then one call would fit, but not its judge's.
    assert world.do("evaluate", "--max-calls", 2, status=4)["error"]["code"] == "budget_exhausted"
    result = world.do("evaluate")
    assert (result["calls"], result["metrics"]["task_success_rate"]) == (4, 1)


def test_a_new_optional_setting_changes_no_call_key_until_it_is_set():
    class Later(EndpointAgent):
        reasoning: str | None = None

    given = {"kind": "openai", "model": "m"}
    now, later, used = EndpointAgent(**given), Later(**given), Later(**given, reasoning="high")
    assert fingerprint_of(now) == fingerprint_of(later) != fingerprint_of(used)


def test_a_new_case_field_changes_no_hash_until_it_is_set(world):
    @dataclass(frozen=True, slots=True)
    class Later(Case):
        should_trigger: bool | None = None

    suite = load_suite(read_objective(world.objective), world.objective)
    now, later, used = (
        freeze(replace(suite, cases={"a": case}), world.workspace).cases
        for case in (Case("a", "q"), Later("a", "q"), Later("a", "q", should_trigger=False))
    )
    assert now == later != used
