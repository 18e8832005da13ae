"""Drafting with no seeds, a second model's opinion, and `--harder`."""

import json

import pytest

import skillratchet
from skillratchet import Options
from skillratchet.base.errors import Refusal
from tests.cases.grow.garden import SKILL, Garden, task, tasks
from tests.support import cli, cli_text, codes, refused, tree, write

MODEL = """
import json, pathlib, re
here = pathlib.Path(__file__).parent

def answer(request):
    text = request["input"]
    with (here / "asked.log").open("a") as log:
        print(json.dumps(text), file=log)
    if text.startswith("Write "):
        number = int(text.split("This is batch ")[1].split(".")[0]) - 1
        return json.dumps({"cases": json.loads((here / "drafts.json").read_text())[number]})
    if text.startswith("Vet "):
        numbers = re.findall(r"(?m)^Draft (\\d+)", text)
        return json.dumps({"drafts": [{"number": int(n), "weak": False} for n in numbers]})
    if text.startswith("Decide whether"):
        asked = json.loads(text[text.index("\\n\\n{") + 2 :])
        met = "30 days" in asked["response"]
        said = [{"id": c, "met": met, "evidence": "30 days"} for c in asked["criteria"]]
        return {"criteria": said}
    has = pathlib.Path(request["skill_dir"], "SKILL.md").exists()
    reply = "30 days" if has and "hard" not in text else "No idea"
    return {"output": reply, "skills_used": ["shop"]}
"""


def judged(number, **more):
    return {"input": task(number)["input"], "rubric": [f"Names {task(number)['expected']}"], **more}


@pytest.fixture
def bare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Garden(tmp_path, seeds=None)


@pytest.fixture
def model(tmp_path):
    """It writes, vets, judges and does the tasks."""
    write(tmp_path / "model/model.py", MODEL)
    write(
        tmp_path / "model/drafts.json", [[judged(5 * b + n) for n in range(5)] for b in range(12)]
    )
    return write(tmp_path / "model/agent.json", {"kind": "python", "callable": "model.py:answer"})


def asked_of(model):
    return list(map(json.loads, model.with_name("asked.log").read_text().splitlines()))


def test_first_cases_are_saved_as_skill_creator_keeps_them(bare):
    write(bare.skill / "scripts/refund.py", '"""Usage: refund.py ORDER"""')
    drafts = [
        judged(1, input="Total order.csv.", files=[{"path": "order.csv", "content": "1,2"}]),
        judged(2, user={"goal": "Send a lamp back", "facts": ["It is blue"]}),
        {"input": "Mend my bicycle", "should_trigger": False},
        judged(3, rubric=["Goods may be sent back within 30 days of delivery"]),
    ]
    result = bare.grow(drafts, to=3, output=None)

    saved = json.loads((bare.skill / "evals/evals.json").read_text())
    first, second, third = saved["evals"]
    assert (saved["skill_name"], result.dropped_by_reason) == ("shop", {"copies_skill": 1})
    assert (first["id"], first["prompt"]) == (1, "Total evals/files/001/order.csv.")
    assert (bare.skill / first["files"][0]).read_text() == "1,2"
    assert (second["expectations"], second["user"]["facts"]) == (
        drafts[1]["rubric"],
        ["It is blue"],
    )
    assert (third["should_trigger"], third["tags"]) == (False, ["model-labelled"])
    assert "Usage: refund.py ORDER" in bare.prompts()[0]
    assert cli("check", bare.skill, "--dry-run")["skills"][0]["runnable"] == 3


def test_the_same_command_finishes_the_first_cases_and_then_grows_beside_them(bare):
    batches = [[judged(n) for n in range(start, start + 5)] for start in (0, 5, 10)]
    assert bare.grow(*batches, to=10, output=None, options=Options(max_calls=1)).written == 5
    result = bare.grow(*batches, to=10, output=None)
    assert (result.seeds, result.written, result.calls) == (0, 10, 1)
    before = tree(bare.skill)
    more = bare.grow(batches[2], to=12, output=None)
    assert (more.seeds, more.output) == (10, str(bare.skill / "evals/grown.yaml"))
    assert before.items() <= tree(bare.skill).items()


def test_a_plugin_is_grown_from_the_cases_of_its_skills(tmp_path):
    garden = Garden(tmp_path / "plugin/skills")
    write(tmp_path / "plugin/.claude-plugin/plugin.json", {"name": "store"})
    garden.skill = tmp_path / "plugin"
    result = garden.grow(tasks(0, 2), to=5, output=tmp_path / "grown.yaml")
    assert (result.seeds, "shop-lamp" in garden.cases(tmp_path / "grown.yaml")) == (3, True)


def test_a_second_model_drops_the_weak_drafts(garden):
    drafts = [task(1), task(2, kind="WEAK"), task(3)]
    result = garden.grow(drafts, to=5, judge=garden.judge())
    assert (result.written, result.vetted, result.calls) == (2, 2, 2)
    assert result.dropped_cases[0].detail == "a second model found it weak (Wrong)"
    unvetted = garden.grow(drafts, to=5, output=garden.root / "again.yaml")
    assert (unvetted.vetted, unvetted.warnings[-1].code) == (0, "not_vetted")


def test_check_asks_once_and_aims_some_cases_at_the_change(bare, model, tmp_path):
    write(tmp_path / "old/SKILL.md", SKILL.replace("30 days", "14 days"))
    flags = {"agent": model, "judge": model, "against": tmp_path / "old", "trials": 1}
    questions = []

    declined = skillratchet.check(bare.skill, confirm=lambda text: questions.append(text), **flags)
    assert (declined.calls, len(questions), (bare.skill / "evals").exists()) == (0, 1, False)
    result = skillratchet.check(bare.skill, confirm=lambda _: True, **flags)

    assert "evals.json" in questions[0] and "about 6 calls" in questions[0]
    assert "-Goods may be sent back within 14 days" in asked_of(model)[0]
    assert (len(result.skills[0].cases), result.warnings[0].code) == (10, "cases_drafted")
    assert result.calls == len(asked_of(model))


def test_start_drafts_enough_for_a_final_test(bare, model):
    command = "start", bare.skill, "--agent", model, "--judge", model
    assert "can draft 44" in refused("usage_error", *command)
    capped = cli(*command, "--yes", "--max-calls", 2, status=4)["error"]["message"]
    assert "before all 44 cases were drafted" in capped and "evals.json holds" in capped
    started = json.loads(cli_text(*command, "--yes")[1])
    assert (sum(started["splits"].values()), codes(started)[0]) == (44, "cases_drafted")
    assert started["splits"]["test"] >= 8


def test_harder_runs_half_the_drafts_and_seals_none_of_those(bare, model):
    def draft(number):
        kind = "hard" if number % 4 == 0 else "easy"
        return judged(number, kind=f"{kind} sums", input=f"{kind} {task(number)['input']}")

    write(
        model.with_name("drafts.json"), [list(map(draft, range(n, n + 5))) for n in range(0, 40, 5)]
    )
    flags = "--writer", model, "--judge", model, "--to", 25, "--jobs", 1, "--near-misses", 0
    result = cli("cases", "grow", bare.skill, *flags, "--harder", "--agent", model)

    cases = list(bare.cases(bare.skill / "evals/evals.json").values())
    prompts = [text for text in asked_of(model) if text.startswith("Write ")]
    run = {case.id for case in cases if case.input in asked_of(model)}
    assert (result["written"], result["tried"], result["failed"]) == (25, 10, 5)
    assert "hard sums (2 of 2), easy sums (0 of 1)" in prompts[1]
    assert run == {case.id for case in cases if case.split == "train"}
    started = cli("start", bare.skill, "--agent", model, "--judge", model, "--yes")
    assert "The suite leans hard: 25 of 25" in json.dumps(started)
    assert "The suite leans hard" in json.dumps(cli("status", "--workspace", started["workspace"]))


def test_harder_needs_an_agent(garden):
    with pytest.raises(Refusal, match="--harder runs drafts with --agent"):
        garden.grow(tasks(0, 2), harder=True)
