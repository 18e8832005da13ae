"""Experiments to report on, with the texts that are hard to show."""

import pytest

from tests.nights import World, cases, idea
from tests.pools import pool_world, topics
from tests.support import GAIN, NOISE, SKILL, Lab, write

AWKWARD = "</script><img src=x onerror=alert(1)> [a](b) @team `|` \\| *c* {{7*7}} \x1b"
LONG_ID = "tests/integration/orders/test_refunds.py::TestRefunds::test_"
THINKING = " ".join(f"Step {n}: I read the next order and found nothing odd." for n in range(400))
AGENT = f"""
import json
from pathlib import Path

AWKWARD, THINKING = {AWKWARD!r}, {THINKING!r}

def answer(request):
    skill, topic = Path(request["skill_dir"], "SKILL.md").read_text(), request["input"].split()[0]
    knows = topic in skill + "topic0 topic1" and f"forget {{topic}}" not in skill
    if "heldword0" in request["input"] and topic == "topic9" and "topic2" in skill:
        raise RuntimeError("HTTP 503: the sandbox fell over: " + AWKWARD)
    said = f"about {{topic}}" if knows else "no idea"
    Path("<b>answer.md").write_text(f"# Answer\\n\\n{{said}}\\n{{AWKWARD}}\\n")
    middle = THINKING.replace("200: I read", "200: I skipped" if not knows else "200: I read")
    tools = [{{"name": "Read", "input": AWKWARD}}] + [{{"name": "Grep", "input": topic}}] * knows
    return {{"output": f"{{middle}}\\nAnswer: {{said}}", "tool_calls": tools, "cost": 0.01}}

def judge(request):
    met = "Answer: about" in request["input"]
    why = "It names the topic." if met else "It never names the topic. " + AWKWARD
    verdicts = [("c1", met, why), ("c2", True, "It is polite.")]
    criteria = [dict(zip(("id", "met", "evidence"), each)) for each in verdicts]
    return {{"output": json.dumps({{"criteria": criteria}}), "cost": 0.001}}
"""


def report(lab, suffix, *flags):
    path = lab.path(suffix)
    lab.do("report", "--output", path, *flags)
    return path


def judged_night(root):
    """Two trials a case, long outputs, files, a judge, an error, and every fate of a candidate."""
    rows = [
        {
            **row,
            "id": LONG_ID + row["id"],
            "input": f"{row['input']} {AWKWARD}",
            "family": f"{row['id']} {AWKWARD}",
            "tags": ["billing"] * ("-3-" in row["id"]),
        }
        for row in cases()
        if row["id"][-1] in "012"
    ]
    judge = {"kind": "python", "callable": "agent.py:judge"}
    grader = {"kind": "judge", "judge": judge, "rubric": [f"On topic {AWKWARD}", "Polite"]}
    objective = {"max_infrastructure_failures": 2}
    world = World(root, rows, objective, grader=grader, trials=2, retries=0)
    write(root / "agent.py", AGENT)
    write(world.skill / "SKILL.md", SKILL + "\n-- a/old rule\n")
    named = [LONG_ID + "train-2-0"]
    topics = "Know topic2 topic3 topic4 topic5 topic6, but forget topic0."
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORLD", str(root))
        world.night(
            {**idea("Be thorough.", repairs=named), "hypothesis": AWKWARD},
            idea(f"{topics}\n```\n</pre><b>bold</b>\n```\n++ b/new rule", repairs=named),
            idea("x\n" * 50),
        )
        world.do("finalize", "--output", root / "shipped")
    return world


def many_candidates(root, number=27):
    """Imported results. The first removes a line that starts with dashes, and one is withdrawn."""
    lab = Lab(root)
    write(lab.skill / "SKILL.md", SKILL + "---\n-- a/old rule\n")
    lab.init_with_results(plateau_limit=99)
    first = lab.stage(None, {"SKILL.md": SKILL + "++ b/new rule\n"})
    lab.decide(first, *lab.results(GAIN))
    for _ in range(number - 1):
        lab.decide(lab.stage(), *lab.results(NOISE))
    lab.do("withdraw", "--candidate-id", lab.stage()["candidate_id"], "--reason", AWKWARD)
    return lab


def draft_only(make_world):
    """Its edits help, but by too little for the test, and then its parts are weighed."""
    terms = {"min_delta": 0.9, "frozen_sections": ["Safety"], "holdout": "single"}
    rows = [row for row in topics(train=4) if row["split"] != "validation"]
    world = pool_world(make_world, terms, rows)
    text = f"\n## Topics\n\nKnow topic5, topic6, topic7 and topic8. {AWKWARD[:-1]}\n"
    write(world.skill / "SKILL.md", SKILL + text)
    for name, line in {
        "some": "Know topic2, topic3, topic4, topic9 and topic10.",
        "more": "Know topic11, topic12, topic13, topic14 and topic15.",
        "harm": "Now forget topic0 and forget topic1.",
    }.items():
        world.offer(name, line)
        edited = world.root / "ideas" / name / "SKILL.md"
        write(edited, edited.read_text() + text)
    write(world.root / "ideas/harm.txt", AWKWARD)
    world.run()
    world.do("ablate", "--max-calls", 400)
    return world
