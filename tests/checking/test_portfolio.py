"""`portfolio`, with an agent that does as well as each prompt says, with its skill and without."""

import json
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest

import skillratchet
from benchmarks import portfolio as benchmark
from skillratchet.checking.portfolio.advice import TextTokens, is_heavy
from skillratchet.checking.portfolio.allocation import Contender, priority
from skillratchet.checking.portfolio.worth import MARGIN, WorthSample
from skillratchet.contracts.runs import Trial
from tests.checking.test_decoys import JUDGE
from tests.support import cli, cli_text, write

AGENT = """
import json, os
from pathlib import Path

def answer(request, knows_all=False):
    home, page = Path(os.environ["WORLD"]), Path(request["skill_dir"]) / "SKILL.md"
    world = json.loads((home / "world.json").read_text())
    name, number, unaided, aided = request["input"].split()
    with (home / "calls.log").open("a") as stream:
        print(name, request["case_id"], request["trial"], page.exists(), knows_all, file=stream)
    used = world.get("routes", {}).get(name, [name] if page.exists() else [])
    is_loaded = page.exists() and name in used
    passes = knows_all or (aided if is_loaded else unaided) == "1"
    reply = {"output": f"about topic{number}." if passes else "no idea"}
    if not world.get("is_silent"):
        reply.update(skills_used=used, tokens=100 + (page.stat().st_size // 4 if is_loaded else 0))
    return reply

def newer(request):
    return answer(request, knows_all=True)
"""
VALUABLE, USELESS, HARMFUL = ("000000", "111111"), ("111110", "111110"), ("111111", "000000")


class Skills:
    def __init__(self, root):
        self.root = root
        write(root / "agent/agent.py", AGENT)
        for name in ("answer", "newer"):
            write(root / f"agent/{name}.json", {"kind": "python", "callable": f"agent.py:{name}"})
        self.set()

    def set(self, **world):
        write(self.root / "world.json", world)

    def add(self, name, sides=("", ""), more=(), body="Text.\n"):
        folder = self.root / "skills" / name
        write(folder / "SKILL.md", f"---\nname: {name}\ndescription: For {name}.\n---\n{body}")
        if rows := [*work(name, sides), *more]:
            write(folder / "evals/cases.json", rows)

    def text(self, *flags, status=0, agent="answer", path="skills"):
        found, out, err = cli_text("portfolio", path, "--agent", f"agent/{agent}.json", *flags)
        assert found == status, (out + err)[:1500]
        return out

    def run(self, *flags, **more):
        return json.loads(self.text(*flags, **more))

    def calls(self):
        path = self.root / "calls.log"
        return [tuple(line.split()) for line in path.read_text().splitlines() if line]


def work(name, sides, **more):
    return [
        {"id": f"{name}{n}", "input": f"{name} {n} {a} {b}", "expected": f"about topic{n}.", **more}
        for n, (a, b) in enumerate(zip(*sides, strict=True))
    ]


def by_name(result, key):
    return {skill["name"]: skill[key] for skill in result["skills"]}


@pytest.fixture
def skills(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return Skills(tmp_path)


def test_each_skill_gets_its_advice_and_only_those_in_doubt_get_more_calls(skills):
    skills.add("good", VALUABLE)
    skills.add("long", VALUABLE, body="Some more words.\n" * 1500)
    skills.add("idle", USELESS)
    skills.add("bad", HARMFUL)
    skills.add("bare")
    result = skills.run("--fail-on", "harm", status=3)
    jsonschema.validate(result, cli("schema", "portfolio-output")["schema"])
    assert [(s["name"], s["advice"], s["finding"], s["worth"]) for s in result["skills"]] == [
        ("bad", "drop", "harms", -1),
        ("idle", "drop", "no_gain", 0),
        ("long", "trim", "heavy", 1),
        ("bare", "keep", "no_cases", None),
        ("good", "keep", "helps", 1),
    ]
    assert by_name(result, "trials") == {"bad": 1, "idle": 4, "long": 1, "bare": 0, "good": 1}
    assert result["calls"] == len(skills.calls()) == 84
    assert by_name(result, "interval")["idle"][1] < MARGIN
    assert [name for name, settled in by_name(result, "settled").items() if not settled] == ["bare"]
    assert by_name(result, "tokens")["long"] == pytest.approx(6385, abs=5)
    sources = by_name(result, "tokens_source")
    assert (sources["long"], sources["bare"]) == ("measured", "estimated")
    assert result["next_steps"][0]["commands"] == [
        "optimize-skill start skills/long --agent agent/answer.json",
        "optimize-skill ablate --workspace workspaces/long",
    ]


def test_a_skill_whose_prompts_are_taken_is_kept_and_the_taker_is_named(skills):
    skills.add("robbed", VALUABLE)
    skills.add("shy", more=[{"id": "t", "input": "shy 0 0 0", "should_trigger": True}])
    near_miss = {"id": "near", "input": "other 0 0 0", "should_trigger": False}
    skills.add("greedy", VALUABLE, more=[near_miss])
    skills.set(routes={"robbed": ["greedy"], "shy": ["greedy"], "other": ["greedy"]})
    result = skills.run()
    assert [(c["skill"], c["taken_by"], c["cases"]) for c in result["collisions"]] == [
        ("robbed", "greedy", [f"robbed{n}" for n in range(6)]),
        ("shy", "greedy", ["t"]),
    ]
    findings = {"robbed": "prompts_taken", "shy": "only_triggers", "greedy": "helps"}
    assert by_name(result, "finding") == findings
    assert set(by_name(result, "advice").values()) == {"keep"}
    assert by_name(result, "misrouted_cases") == {"robbed": [], "shy": ["t"], "greedy": ["near"]}
    assert by_name(result, "worth")["greedy"] == 1  # the near miss is no part of it
    triggers = [(call[1], call[3]) for call in skills.calls() if call[1] in ("t", "near")]
    assert sorted(triggers) == [("near", "True"), ("t", "True")]
    [step] = result["next_steps"]
    assert step["commands"] == ["optimize-skill start skills --agent agent/answer.json"]


@pytest.mark.parametrize(
    ("sides", "world", "finding"),
    [
        (("000000", "000000"), {}, "nothing_passed"),
        (USELESS, {"routes": {"idle": []}}, "rarely_loaded"),
        (USELESS, {"is_silent": True}, "use_unknown"),
    ],
)
def test_a_broken_setup_drops_nothing(skills, sides, world, finding):
    skills.add("idle", sides)
    skills.set(**world)
    [skill] = skills.run("--trials", 4, "--fail-on", "unproven", status=3)["skills"]
    assert skill["interval"][1] < MARGIN
    assert (skill["advice"], skill["settled"], skill["finding"]) == ("keep", False, finding)


def test_a_silent_agent_is_trusted_once_another_skill_makes_a_difference(skills):
    skills.add("idle", USELESS)
    skills.add("good", VALUABLE)
    skills.set(is_silent=True)
    result = skills.run("--fail-on", "drop", status=3)
    assert by_name(result, "advice") == {"idle": "drop", "good": "keep"}
    assert set(by_name(result, "tokens_source").values()) == {"estimated"}
    assert [each["code"] for each in result["warnings"]] == ["skills_not_reported"]


def test_a_cap_is_refused_or_kept_to_and_the_same_command_carries_on(skills):
    skills.add("idle", USELESS)
    skills.add("good", VALUABLE)
    error = skills.run("--max-calls", 23, status=4)["error"]
    assert (error["code"], error["details"]["calls_needed"]) == ("budget_exhausted", 24)
    assert not (skills.root / "calls.log").exists()

    first = skills.run("--max-calls", 40)
    assert (first["calls"], first["capped"]) == (36, True)
    assert by_name(first, "finding") == {"idle": "in_doubt", "good": "helps"}
    assert by_name(first, "advice")["idle"] == "keep"

    shown = skills.run("--max-calls", 40, "--show-failures")
    assert shown["calls"] == 0
    assert [case["id"] for case in by_name(shown, "failures")["idle"]] == ["idle5"]

    assert skills.run("--max-calls", 12)["calls"] == 12  # the first look is paid for already
    second = skills.run("--max-calls", 40)
    assert (second["calls"], second["reused_trials"], second["capped"]) == (12, 48, False)
    assert by_name(second, "advice")["idle"] == "drop"
    assert len(set(skills.calls())) == len(skills.calls()) == 60
    assert skills.run("--max-calls", 24)["reused_trials"] == 0  # a finished one is not reused


def test_a_judges_calls_count_and_a_case_that_a_decoy_passes_is_left_out(skills):
    write(skills.root / "agent/judge.py", JUDGE)
    judge = write(
        skills.root / "agent/judge.json", {"kind": "python", "callable": "judge.py:rubric"}
    )
    rows = [
        {"id": row["id"], "input": row["input"], "rubric": ["Names the topic"]}
        for row in work("good", VALUABLE)
    ]
    skills.add("good", more=rows)
    weak = {"id": "weak", "input": "vague 0 0 0", "rubric": ["Is a reply"]}
    skills.add("vague", more=[weak])
    result = skills.run("--judge", judge)
    assert by_name(result, "finding") == {"vague": "not_run", "good": "helps"}
    assert "A decoy passes 1 case (weak)" in result["warnings"][0]["message"]
    assert (len(skills.calls()), result["calls"]) == (12, 24 + 3)  # three are for the decoys


def test_an_interrupted_portfolio_repeats_no_call(skills):
    class Interrupter(skillratchet.Listener):
        def progress(self, label, done, total, calls, cost):
            if calls == 24:
                raise KeyboardInterrupt

    skills.add("idle", USELESS)
    options = skillratchet.Options(jobs=1, listener=Interrupter())
    with pytest.raises(KeyboardInterrupt):
        skillratchet.portfolio("skills/idle", agent="agent/answer.json", options=options)
    result = skillratchet.portfolio("skills/idle", agent="agent/answer.json")
    assert (result.skills[0].advice, result.reused_trials) == ("drop", 24)
    assert len(set(skills.calls())) == len(skills.calls()) == 48


def test_another_agent_gets_a_worth_of_its_own(skills):
    skills.add("good", VALUABLE)
    [skill] = skills.run("--against-agent", "agent/answer.json", agent="newer")["skills"]
    assert (skill["worth"], skill["score_without"], skill["advice"]) == (0, 1, "drop")
    assert (skill["against_agent"]["worth"], skill["against_agent"]["advice"]) == (1, "keep")


def test_a_file_for_several_skills_gives_each_the_cases_that_expect_it(skills):
    skills.add("one")
    skills.add("two")
    rows = [row for name in ("one", "two") for row in work(name, VALUABLE, expected_skill=name)]
    write(skills.root / "skills/evals/cases.json", [*rows, *work("nobody", ("0", "1"))])
    result = skills.run()
    assert by_name(result, "worth") == {"one": 1, "two": 1}
    [warning] = result["warnings"]
    assert "nobody0" in warning["message"]
    write(skills.root / "unowned.json", work("nobody", VALUABLE))
    error = skills.run("--cases", "unowned.json", status=2)["error"]
    assert error["code"] == "invalid_cases"
    assert "expected_skill" in error["message"]


def test_one_skills_fault_stops_no_other(skills):
    skills.add("good", VALUABLE)
    skills.add("torn")
    write(skills.root / "skills/torn/evals/cases.json", "[{")
    result = skills.run()
    assert by_name(result, "finding") == {"torn": "not_run", "good": "helps"}
    assert [each["code"] for each in result["warnings"]] == ["skill_not_checked"]
    assert "cases.json" in skills.run(path="skills/torn", status=2)["error"]["message"]
    assert skills.run(path="agent", status=2)["error"]["code"] == "invalid_skill_root"


def test_twenty_skills_fit_one_screen_and_their_text_stays_text(skills):
    lost = {"id": "lost", "input": "x", "expected": "y", "files": ["absent.txt"]}
    for number in range(20):
        skills.add(f"skill-{number}", ("0", "1"), more=[lost])
    skills.set(routes={f"skill-{n}": [f"[red]\x1b[2J@all|{n}"] for n in range(5)})
    screen = skills.text("--trials", 1, "--format", "text", "--comment", "comment.md")
    assert sum(1 + max(0, len(line) - 1) // 100 for line in screen.splitlines()) <= 35
    assert screen.count("warning:") == 1
    assert "[red]\\x1b[2J@all|0 takes 1 prompt of skill-0" in screen
    comment = (skills.root / "comment.md").read_text()
    assert "- ` [red]\\x1b[2J@all|0 ` takes 1 prompt of ` skill-0 `" in comment
    assert comment.count("| ` skills/skill-") == 20


def sample_of(gains, rounds):
    sample = WorthSample.of(len(gains), MARGIN)
    for _ in range(rounds):
        sample.add(
            {case: [(Trial(gain <= 0), Trial(gain >= 0))] for case, gain in enumerate(gains)}
        )
    return sample


def test_a_skill_that_always_mends_one_case_of_many_is_not_dropped():
    sample = sample_of([1, *[0] * 29], 2)
    assert sample.estimate.interval[1] < MARGIN
    assert (sample.outcome(), sample_of([0] * 30, 2).outcome()) == ("in_doubt", "no_gain")


def test_the_next_round_goes_where_it_is_likeliest_to_settle_a_skill_for_its_calls():
    def of(gains, rounds, calls_per_pair=2):
        return priority(Contender(sample_of(gains, rounds), calls_per_pair, lambda: True))

    promising = [1, 1, 1, 1, 0, 0]
    assert of(promising, 1) > of([0] * 6, 1) > of(promising, 2) == 0
    assert of(promising, 1) > of(promising, 1, calls_per_pair=4)


def test_tokens_that_the_text_cannot_account_for_are_no_reason_to_trim():
    short, long = TextTokens(20, 500, 500), TextTokens(20, 3000, 3000)
    assert not is_heavy(0.2, 30_000, short)
    assert is_heavy(0.2, 30_000, long)
    assert not is_heavy(0.6, 30_000, long)


def test_simulated_advice_is_safe_and_the_intervals_hold():
    world = next(each for each in benchmark.WORLDS if each.noise == "coins")
    noise = SimpleNamespace(chances=lambda random, cases: np.zeros(cases))
    found = benchmark.measure(world, noise, 15, seed=7)
    assert found["valuable dropped"] == 0
    assert found["harmful dropped"] > 0.5
    assert found["covered"] > 0.93
    assert found["calls"] <= 840
