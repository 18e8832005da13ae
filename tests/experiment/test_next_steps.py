"""The next step works when it is pasted, once the files that its purpose names are there."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillratchet.contracts.evaluation import ClientAgent
from skillratchet.report import step_arguments
from tests.nights import cases, completion, endpoint
from tests.pools import offer_topics, pool_world, topics
from tests.starting.project import Project, rows
from tests.support import CHECKOUT, GAIN, HARM, NOISE, Lab, cli, cli_text, missing, tree, write


def paste(line, status=0):
    """Our own commands run in this process, and any other in a shell."""
    ours, _, rest = line.partition(" | ") if line.startswith("optimize-skill ") else ("", "", line)
    found, out, err = cli_text(*shlex.split(ours)[1:]) if ours else (status, "", "")
    assert found == status, out + err
    if not rest:
        return json.loads(out)
    if not shutil.which(program := rest.split()[0]):
        missing(f"{program} is not on PATH")
    return subprocess.run(["sh", "-c", rest], input=out.encode(), check=True, capture_output=True)


def take(result, position=0, files=None, status=0):
    """The last command's result. `files` are those that the user has to supply."""
    step = result["next_steps"][position]
    for name, source in (files or {}).items():
        assert f"`{name}`" in step["purpose"]
        shutil.copy(source, name)
    *before, last = step["commands"]
    for line in before:
        paste(line)
    return paste(last, status)


def edit(result, line):
    checkout, stage = result["next_steps"][0]["commands"]
    with Path(paste(checkout)["output"], "SKILL.md").open("a") as skill:
        print(line, file=skill)
    return paste(stage)


def results(lab, counts, *names, prefix="v"):
    return dict(zip(names, lab.results(counts, prefix)[1::2], strict=False))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A workspace with an awkward name, given by a relative path."""
    monkeypatch.chdir(tmp_path)
    return Lab(Path()).neighbour("my ws; $(x)")


def small_world(make_world, monkeypatch, **objective):
    chosen = [c for c in cases() if c["id"][-3] in "023"]
    world = make_world(rows=chosen, objective=objective)
    monkeypatch.chdir(world.root)
    return world


def test_imported_results_from_init_to_a_shipped_skill_and_on(here):
    staged = edit(here.init_with_results(), "Be brief.")
    rejected = take(staged, files=results(here, NOISE, "best.csv", "c0001.csv"))
    staged = edit(rejected, "Quote the order number.")
    accepted = take(staged, files=results(here, GAIN, "best.csv", "c0002.csv"))
    assert accepted["next_steps"] == here.do("status")["next_steps"]
    write(Path("improved/taken"), "")
    accepted = here.do("status")
    final = take(
        accepted, files=results(here, GAIN, "test-baseline.csv", "test-best.csv", prefix="t")
    )
    assert final["output"] == "improved-2"
    assert take(final)["skill"]["passed_final_test"]
    assert tree(here.skill) == tree(Path("improved-2"))
    shipped = here.do("status")
    assert (len(shipped["next_steps"][0]["commands"]), take(shipped)["intact"]) == (1, True)
    successor = take(final, 1, results(here, GAIN, "best.csv"))
    assert successor["baseline_fingerprint"] == final["best_fingerprint"]


def test_reports_a_test_with_gaps_and_a_failed_test(here):
    here.init()
    staged = here.stage()
    take(staged, files={"c0001.json": here.report(staged)[1]})
    gapped = here.final_report((2, 20, 30, 45), infrastructure_failures=3)
    here.do("finalize", "--output", "out", *gapped, status=2)
    failed = take(here.do("status"), files={"test-best.json": here.final_report(HARM)[1]})
    assert failed["next_steps"][0]["purpose"].startswith("Keep the skill as it was")
    successor = take(failed, files={"baseline.json": here.baseline_report()})
    assert successor["best_fingerprint"] == failed["baseline_fingerprint"]
    assert take(failed, 1)["patch"]


def test_a_plateau_with_nothing_proven(here):
    here.init_with_results(plateau_limit=1)
    Path(f"{here.workspace}-2").mkdir()
    stopped = here.attempt_with_results(NOISE)
    successor = take(stopped, files=results(here, GAIN, "baseline.csv"))
    assert (successor["workspace"], successor["inherited_rejections"]) == ("my ws; $(x)-3", 1)


def test_a_zip_is_audited_and_then_unpacked(here):
    here.init()
    here.attempt()
    status = cli("status", Path(shutil.make_archive("sent", "zip", ".", here.workspace)).name)
    assert take(status)["intact"]
    assert take(status, 1)["head"] == status["head"]


def test_from_inside_the_skill_nothing_is_written_into_it(here, monkeypatch):
    here.init()
    before = tree(here.skill)
    monkeypatch.chdir(here.skill)
    assert edit(cli("status", Path("..") / here.workspace), "Be brief.")["candidate_id"] == "c0001"
    assert tree(Path()) == before


def test_each_kind_of_release_evidence(here):
    shutil.copytree(CHECKOUT / "examples/release", ".", dirs_exist_ok=True)
    subprocess.run([sys.executable, "make_shop.py"], check=True)
    here.skill = Path("refunds")
    here.init(requires=["field", "verify", "review"])
    accepted = here.attempt()
    assert not any("finalize" in str(step["commands"]) for step in accepted["next_steps"])
    assert "evidence that the objective requires" in here.do("status")["next_step"]
    take(accepted, 0)
    write(Path("verifier.yaml"), {"kind": "command", "command": [sys.executable, "-c", ""]})
    take(accepted, 1, status=3)
    take(accepted, 2)
    recorded = here.do("audit")["release_evidence"]
    assert [(e["kind"], e["version"]) for e in recorded] == [
        (kind, "c0001") for kind in ("field", "verify", "review")
    ]
    status = here.do("status")
    assert (take(status, 0)["phases"] != [], take(status, 2)["passed"]) == (True, False)


def test_an_evaluation_with_a_transfer_run_and_new_test_cases(make_world, monkeypatch):
    world = small_world(make_world, monkeypatch, requires=["transfer"])
    accepted = take(edit(world.do("init", *world.start), "Know topic2 and topic3."))
    shutil.copy("agent.py", "second.py")
    other = write(world.path(".yaml"), "kind: python\ncallable: second.py:answer\n")
    take(accepted, files={"other-agent.yaml": other})
    final = take(world.do("status"))
    assert final["passed"]
    write(Path("new.json"), cases("fresh"))
    copy = write(
        world.path(".yaml"), world.objective.read_text().replace("cases.jsonl", "new.json")
    )
    successor = take(final, 1, {"new-objective.yaml": copy})
    assert successor["final_test_power"]["sealed"]


def test_a_capped_night_is_carried_on_and_a_begun_test_is_finished(make_world, monkeypatch):
    world = small_world(make_world, monkeypatch)
    world.offer("a", "Know topic2 and topic3.")
    capped = world.run("--max-calls", 10)
    assert capped["stop_reason"] == "max_calls"
    assert take(capped)["accepted"]
    world.do("finalize", "--output", "out", "--max-calls", 4, status=4)
    status = world.do("status")
    assert (len(status["next_steps"]), take(status)["passed"]) == (1, True)


def test_a_night_offers_its_own_proposer_again_unless_that_holds_a_secret(make_world, monkeypatch):
    world = pool_world(make_world, rows=topics(1, 1))
    monkeypatch.chdir(world.root)
    monkeypatch.setenv("SERVICE_API_KEY", "s3cret-value-12345")
    write(world.root / "script.json", [])
    flags = (*world.start, "--max-calls", 1, "--proposer-command")
    program = f"'{sys.executable}' proposer.py"
    assert "s3cret" not in str(world.do("run", *flags, f"{program} s3cret-value-12345"))
    assert take(world.do("run", *flags, program))["stop_reason"] == "proposer_done"


def test_a_draft_is_shown_and_goes_on_to_a_successor(make_world, monkeypatch):
    rows_ = [case for case in topics(4, 2) if int(case["id"].split("-")[1]) < 6]
    world = pool_world(make_world, {"plateau_limit": 2}, rows_)
    monkeypatch.chdir(world.root)
    offer_topics(world, 2)
    night = world.run()
    assert (night["best_candidate_id"], night["draft"]["edits"]) == (None, ["e0001"])
    assert "+Know topic2." in take(night, -1)["patch"]
    stopped = world.decide(world.stage("Be brief."))
    take(stopped, files={"new-objective.yaml": world.objective})
    assert take(stopped, -1)["candidate_fingerprint"] == night["draft"]["fingerprint"]


def test_after_start_with_no_sealed_test_more_cases_are_grown(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    agent = {"kind": "python", "callable": "agent.py:answer"}
    write(project.root / "agent.json", agent)
    project.with_cases(rows(8, split="validation")).start("--yes")
    project.attempt("# Helper", "# Helper for topica and topicb")
    status = cli("status", "workspaces/helper")
    grow, start = status["next_steps"][0]["commands"]
    drafts = [
        {"input": f"{word} on topica", "expected": "known"} for word in ("Ask", "Some more words")
    ]
    writer = [sys.executable, "-S", "-c", f"print({json.dumps({'cases': drafts})!r})"]
    write(Path("writer.yaml"), {"kind": "command", "command": writer})
    write(Path("agent.yaml"), agent)
    assert paste(grow)["written"]
    successor = cli("status", paste(f"{start} --yes")["workspace"])
    assert successor["state"]["best_fingerprint"] == status["state"]["best_fingerprint"]
    assert "checkout" in successor["next_steps"][0]["commands"][0]


def test_an_endpoints_model_proposes_its_own_edits(make_world, monkeypatch):
    with endpoint(lambda request: completion('{"done": true}')) as (url, requests):
        world = make_world(agent={"kind": "openai", "model": "m 1", "base_url": url})
        monkeypatch.chdir(world.root)
        assert take(world.do("init", *world.start))["stop_reason"] == "proposer_done"
    assert {request["model"] for request in requests} == {"m 1"}


def test_a_client_is_named_only_if_its_name_says_everything():
    plain, tuned = (ClientAgent(kind="claude", model="opus", args=args) for args in ([], ["-x"]))
    assert (step_arguments.exact_flag_for(plain), step_arguments.exact_flag_for(tuned)) == (
        "claude:opus",
        None,
    )
    assert step_arguments.flag_for(tuned) == "claude:opus"
