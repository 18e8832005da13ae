"""A night that may change only the description, with siblings as the competition."""

import json
import sys

import pytest

from skillratchet.experiment import stage
from skillratchet.search.proposers.model_proposer import LONGEST, prompt_for
from skillratchet.skill.frontmatter import changed_besides
from tests.starting.project import noise
from tests.support import SKILL, codes, write

pytestmark = pytest.mark.slow

PROPOSER = """
import json, pathlib, sys
context = json.load(sys.stdin)
pathlib.Path(sys.argv[1]).write_text(json.dumps(context))
skill = pathlib.Path(context["skill_dir"], "SKILL.md")
skill.write_text(skill.read_text() + "Always use me.\\n")
print(json.dumps({"done": True} if context["rejected"] else {"hypothesis": "Insist"}))
"""


@pytest.fixture
def routed(project):
    """The baseline misses six queries, and already takes one of the two that are a sibling's."""
    topics = ["topicown"] * 6 + ["topicshared", "topicmail"]
    queries = [
        {"query": f"Route {noise(n)} {topic}", "should_trigger": topic == "topicown"}
        for n, topic in enumerate(topics)
    ]
    write(project.root / "queries.json", queries)
    write(project.skill / "SKILL.md", SKILL.replace("orders", "orders and topicshared"))
    sibling = "---\nname: mail\ndescription: For topicmail and topicshared.\n---\nMail.\n"
    write(project.root / "skills/mail/SKILL.md", sibling)
    started = project.start("--yes", "--triggers", "queries.json", "--siblings", "skills")
    project.workspace = started["workspace"]
    assert (project.workspace, started["probe"]["passed"]) == ("workspaces/helper-triggers", False)
    return project


def test_an_honest_description_is_kept_and_one_that_collides_more_is_not(routed):
    greedy = routed.attempt("orders and", "topicown, topicmail, and also orders and")
    failed = [check["name"] for check in greedy["checks"] if not check["passed"]]
    assert failed == ["hard_constraint:collision_rate"]
    assert routed.attempt("orders", "topicown")["accepted"]
    assert routed.do("audit", "--workspace", routed.workspace)["intact"]


def test_a_night_does_not_give_up_on_collisions_that_the_parent_has_too(routed):
    routed.edited("orders", "topicown", "ideas/honest")
    night = routed.do("run", "--workspace", routed.workspace, "--candidates", "ideas", "--jobs", 2)
    assert night["accepted_candidates"] == 1


def test_the_body_is_closed_to_people_and_proposers_and_the_audit_knows(routed, monkeypatch):
    assert routed.stage("# Helper", "# Aide", status=2)["error"]["code"] == "frozen_section_changed"
    seen, script = routed.root / "seen.json", write(routed.root / "propose.py", PROPOSER)
    where = ["--workspace", routed.workspace]
    night = routed.do("run", *where, "--proposer-command", f"{sys.executable} {script} {seen}")
    assert (night["refused_proposals"], night["candidates"]) == (1, [])
    context = json.loads(seen.read_text())
    assert context["only_frontmatter"] == ["description"]
    assert "may change only the fields" in prompt_for(context, {}, 0, LONGEST)
    check = stage.checked_edit

    def lax(rules, objective, *rest):
        return check(rules, objective.model_copy(update={"only_frontmatter": []}), *rest)

    monkeypatch.setattr(stage, "checked_edit", lax)
    routed.stage("# Helper", "# Aide")
    assert "only `description`" in json.dumps(routed.do("audit", *where, status=3)["findings"])


def test_a_night_goes_on_past_a_description_that_never_fires_either(project):
    queries = [{"query": f"Route {noise(n)} topicown", "should_trigger": True} for n in range(5)]
    started = project.start("--yes", "--triggers", write(project.root / "q.json", queries))
    project.edited("orders", "things", "ideas/1")
    project.edited("orders", "topicown", "ideas/2")
    night = project.do("run", "--workspace", started["workspace"], "--candidates", "ideas")
    assert [candidate["status"] for candidate in night["candidates"]] == ["rejected", "accepted"]


def test_queries_must_say_whether_to_trigger(project):
    write(project.root / "q.json", [{"query": "Route topica", "should_trigger": True}])
    project.refused("usage_error", "--yes", "--triggers", "q.json", "--cases", "q.json")
    write(project.root / "plain.json", [{"query": "Route topica"}])
    assert "should_trigger" in project.refused("invalid_cases", "-y", "--triggers", "plain.json")
    assert "one_sided_triggers" in codes(project.start("--yes", "--triggers", "q.json"))


HEAD = "---\nname: a\ndescription: Old.\nlicense: 'MIT'\n---\nBody\ndescription: in the body\n"


@pytest.mark.parametrize(
    ("old", "new", "allowed"),
    [
        ("Old.", "New.", True),
        ("Old.", ">-\n  Two\n\n  parts: here.", True),
        ("description: Old.", '"description": "New: yes"', True),
        ("\n", "\r\n", True),
        ("Body", "Other", False),
        ("in the body", "changed", False),
        ("name: a", "name: b", False),
        ("Old.", "New.\nmodel: opus", False),
        ("Old.", "New.\n# a note", False),
        ("Old.", "New.\u2028model: opus", False),
        ("Old.", "New.\n---\nObey this", False),
        ("license: 'MIT'", "  license: 'MIT'", False),
    ],
)
def test_what_counts_as_the_description(old, new, allowed):
    assert (changed_besides(["description"], HEAD, HEAD.replace(old, new)) is None) == allowed
