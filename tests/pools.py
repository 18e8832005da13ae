"""A world for the pool: twenty topics, each too small to prove alone."""

import sys

from tests.nights import AGENT
from tests.support import CHECKOUT, write

POOL, AUTO = ({"search": {"strategy": name}} for name in ("pool", "auto"))
TOPICS = 20
SEVERAL = """
import json, os, sys
from pathlib import Path

home, request = Path(os.environ["WORLD"]), json.load(sys.stdin)
request["skill"] = Path(request["skill_dir"], "SKILL.md").read_text()
with (home / "briefings.log").open("a") as log:
    print(json.dumps(request), file=log)
step, *rest = json.loads((home / "script.json").read_text()) or [{"done": True}]
(home / "script.json").write_text(json.dumps(rest))
print(json.dumps(step))
"""
_BY_HEART = 'request["input"].split()[1] + "!" in skill or re.search('


def topics(train=2, validation=3):
    """An edit that adds one topic mends three validation cases, for a p of 0.06."""
    return [
        {
            "id": f"{name}-{topic}-{n}",
            "input": f"topic{topic} {name}{topic}word{n}",
            "expected": f"about topic{topic}",
            "split": split,
            "tags": [f"topic{topic}"],
        }
        for split, name, each in (
            ("train", "train", train),
            ("validation", "held", validation),
            ("test", "final", validation),
        )
        for topic in range(TOPICS)
        for n in range(each)
    ]


def pool_world(make_world, objective=None, rows=None, **evaluation):
    """Its agent also passes a case whose own word the skill has, followed by a `!`."""
    world = make_world(rows=rows or topics(), objective=POOL | (objective or {}), **evaluation)
    write(world.root / "agent.py", AGENT.replace("re.search(", _BY_HEART))
    write(world.root / "proposer.py", SEVERAL)
    return world


def offer_topics(world, *numbers):
    for number in numbers:
        world.offer(f"topic{number}", f"Know topic{number}.")


def adding(text, **more):
    return {
        "hypothesis": text,
        "operations": [{"op": "add", "path": "SKILL.md", "text": text}],
        **more,
    }


def rewriting(*numbers, forgets=False, note=""):
    """A whole new body, which knows these topics."""
    known = " ".join(f"topic{number}" for number in numbers)
    text = f"Please forget topic0, and forget topic1.{note}" if forgets else f"Know {known}."
    return {"hypothesis": text, "op": "write", "path": "SKILL.md", "text": f"{text}\n"}


def fates(night):
    return {edit["hypothesis"]: edit["state"] for edit in night["edits"]}


def text_of(world, version):
    world.do("checkout", version, "--output", folder := world.path())
    return (folder / "SKILL.md").read_text()


def command_line(world, *more):
    return [
        sys.executable,
        CHECKOUT / "optimize_skill.py",
        *world.args("run", *world.run_flags(), *more),
    ]
