"""`ablate`: what each part of a skill is worth."""

import jsonschema
import pytest

from skillratchet import Experiment, Options
from skillratchet.skill.markdown import parts_of, without
from skillratchet.skill.tree import File, Package
from tests.nights import cases
from tests.pools import pool_world, text_of
from tests.support import SKILL, cli, cli_text, codes, write

pytestmark = pytest.mark.slow

HEAD = SKILL[: SKILL.index("# Helper")]
BODY = """\
# Helper

## Topics

- Know topic2, topic3 and topic4.
- Know topic5
  and topic6.

## Old advice

Please forget topic0 and forget topic1.

## Manners

Be [b]kind[/b].

## Safety

Never share a customer's address.
"""
SHORTER = {"tie_breaker": {"metric": "package_bytes", "margin": 0.1}}


def started(make_world, body=BODY, **objective):
    world = pool_world(make_world, {"frozen_sections": ["Safety"], **objective})
    write(world.skill / "SKILL.md", HEAD + body)
    write(world.skill / "evals/evals.json", "{}")
    return world.begin()


def verdicts(result):
    return {part["name"]: (part["effect"], part["verdict"]) for part in result["parts"]}


def test_each_section_gets_its_worth_and_the_shorter_skill_goes_to_the_gate(make_world):
    world = started(make_world)
    result = world.do("ablate")
    jsonschema.validate(result, cli("schema", "ablate-output")["schema"])
    assert verdicts(result) == {
        "Topics": (0.25, "helps"),
        "Old advice": (-0.1, "harms"),
        "Manners": (0, "no_effect"),
        "Notes": (0, "no_effect"),
    }
    assert (result["scope"], result["calls"], codes(result)) == (
        "these_cases",
        len(world.calls()),
        ["parts_frozen"],
    )
    assert result["parts"][2]["bytes"] == len("## Manners\n\nBe [b]kind[/b].\n\n")
    assert all("train" in call for call in world.calls())

    again = world.do("ablate", "--stage")
    assert (again["parts"], again["candidate_id"]) == (result["parts"], "c0001")
    assert [(len(cut["parts"]), cut["effect"]) for cut in again["cuts"]] == [(2, 0), (3, -0.1)]
    assert again["calls"] == 2 * sum(cut["pairs"] for cut in again["cuts"])
    assert world.do("decide", "--candidate-id", "c0001")["accepted"]
    assert (
        text_of(world, "best")
        == HEAD + BODY[: BODY.index("## Old")] + BODY[BODY.index("## Safety") :]
    )
    assert world.do("audit")["intact"]


def test_bullets_and_files_through_the_library_and_as_text(make_world):
    world = started(make_world)
    result = Experiment(world.workspace, options=Options(jobs=2)).ablate("baseline", by="bullet")
    assert [(part.name, part.effect) for part in result.parts] == [
        ("Know topic2, topic3 and topic4.", 0.15),
        ("Know topic5 and topic6.", 0.1),
    ]
    said = cli_text(*world.args("ablate", "--by", "file"), "--format", "text")[1]
    assert ("scripts/tool.py" in said, "evals" in said, "2 have little or no effect" in said) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize(("objective", "accepted"), [({}, False), (SHORTER, True)])
def test_a_skill_that_is_only_shorter_needs_a_tie_breaker(make_world, objective, accepted):
    world = started(
        make_world, "# Helper\n\n- Be kind.\n- Know topic2.\n\n## Safety\n\nHush.\n", **objective
    )
    result = world.do("ablate", "--by", "bullet", "--stage")
    assert ("no_tie_breaker" in codes(result)) != accepted
    assert world.do("decide", "--candidate-id", "c0001")["accepted"] == accepted


def test_idle_parts_that_lose_together_stay_though_a_harmful_one_would_hide_it(make_world):
    """Any one of five reminders is enough, so each seems idle. They are worth 5 points."""
    advice = "- Please forget topic0 and forget topic1.\n"
    reminders = "".join(f"- Know topic2, reminder {n}.\n" for n in range(5))
    world = started(make_world, f"{advice}{reminders}\n## Safety\n\nHush.\n")
    result = world.do("ablate", "--by", "bullet", "--stage")
    assert [part["verdict"] for part in result["parts"]] == ["harms", *["no_effect"] * 5]
    assert [(cut["effect"], cut["verdict"]) for cut in result["cuts"]] == [
        (0.05, "helps"),
        (-0.1, "harms"),
    ]
    assert "cut_loses" in codes(result)
    assert text_of(world, "c0001") == f"{HEAD}{reminders}\n## Safety\n\nHush.\n"
    world.do("report", "--output", report := world.path(".md"))
    assert "Taken out together, 5 parts turned out to add +5.0 points" in report.read_text()
    assert world.do("audit")["intact"]


def test_a_cut_that_the_cap_leaves_unclear_is_not_staged_until_it_has_run(make_world):
    world = started(make_world, "- Be kind.\n- Know topic2.\n\n## Safety\n\nHush.\n")
    flags = "ablate", "--by", "bullet"
    assert world.do(*flags)["parts"][0]["verdict"] == "no_effect"
    for calls in (10, 90):
        short = world.do(*flags, "--stage", "--max-calls", calls)
        assert (short["candidate_id"], codes(short)) == (None, ["cut_unclear", "nothing_staged"])
    assert world.do(*flags, "--stage", "--max-calls", 700)["candidate_id"] == "c0001"
    keys = [entry["key"] for entry in world.journal()]
    assert (len(set(keys)), world.do("audit")["intact"]) == (len(keys), True)


def test_a_part_that_no_edit_may_remove_is_measured_and_stays(make_world):
    world = started(make_world, "# Helper\n\nSee references/notes.md.\n\n## Safety\n\nHush.\n")
    result = world.do("ablate", "--by", "file", "--stage")
    assert (result["candidate_id"], codes(result)) == (
        None,
        ["part_kept", "part_kept", "nothing_staged"],
    )


def test_a_skill_that_needs_many_parts_at_once_is_not_called_idle(make_world):
    """With half of its parts gone, this skill would nearly always fail on both sides."""
    world = pool_world(make_world)
    steps = 'output = output if skill.count("Step") == 6 else "lost"\n    return {'
    write(path := world.root / "agent.py", path.read_text().replace("return {", steps))
    bullets = [
        *(f"Step {n}." for n in range(6)),
        "Know " + ", ".join(f"topic{n}" for n in range(2, 12)),
    ]
    write(world.skill / "SKILL.md", HEAD + "".join(f"- {line}\n" for line in bullets))
    result = world.begin().do("ablate", "--by", "bullet", "--max-calls", 900)
    assert result["parts_at_once"] < 7
    assert {part["verdict"] for part in result["parts"]} == {"helps"}


def test_it_keeps_to_a_cap_and_a_larger_one_carries_on(make_world):
    world = started(make_world)
    assert "at least" in world.do("ablate", "--max-calls", 30, status=4)["error"]["message"]
    assert world.calls() == []
    first, second = (world.do("ablate", "--max-calls", calls) for calls in (150, 900))
    assert (first["calls"] <= 150, "parts_unclear" in codes(first)) == (True, True)
    assert "unclear" not in {part["verdict"] for part in second["parts"]}
    keys = [entry["key"] for entry in world.journal()]
    assert (len(set(keys)), world.do("audit")["intact"]) == (len(keys), True)


def test_what_it_cannot_do_is_refused_before_any_call(make_world):
    world = started(make_world, "# Helper\n\nText.\n\n## Safety\n\nHush.\n")
    assert "no bullet" in world.do("ablate", "--by", "bullet", status=2)["error"]["message"]
    world.stage(files={"references/notes.md": "More.\n"})
    assert "Name no other" in world.refused("usage_error", "ablate", "c0001", "--stage")
    bare = make_world("bare", rows=cases()[10:]).begin()
    assert "cases grow" in bare.do("ablate", status=2)["error"]["message"]
    assert world.calls() == bare.calls() == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_parts_are_cut_from_a_file_as_it_was_saved(encoding):
    def saved(text):
        return Package.of({"SKILL.md": File((HEAD + text).replace("\n", "\r\n").encode(encoding))})

    opening, code = "Lead, café.\n\n", "Run\n===\n```sh\n# no heading\n- no bullet\n```\n"
    package = saved(f"{opening}{code}### Last\n1. One\n   - within\n2. Two")
    sections, bullets = (parts_of(package, by, ["SKILL.md"]) for by in ("heading", "bullet"))
    assert [part.name for part in sections] == ["(before the first heading)", "Run", "Last"]
    assert [part.name for part in bullets] == ["One - within", "Two"]
    assert (
        without(package, [sections[1], bullets[0]]).version()
        == saved(f"{opening}### Last\n2. Two").version()
    )
