"""The manual's GitHub Actions workflow, with its shell steps run on a fresh clone each night."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from skillratchet.base.yaml_text import parse_yaml
from tests.nights import cases, completion, endpoint
from tests.support import missing, write
from tests.test_docs import HOW_TO, blocks

pytestmark = pytest.mark.slow

[WORKFLOW] = blocks((HOW_TO / "improve-overnight.md").read_text(), "yaml")
LINE = "Know topic2 and topic3."
GH = """#!/bin/sh
[ -n "$GH_TOKEN" ] || exit 4
case "$1 $2" in
  "pr list") grep -c -- "--head $4 " "$WORLD/pulls" || true ;;
  "pr create") [ ! -e "$WORLD/gh is down" ] && [ -s body.md ] && echo "$*" >>"$WORLD/pulls" ;;
  *) exit 1 ;;
esac
"""


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(f"{program} is not on PATH")


def test_it_passes_actionlint():
    require("actionlint")
    result = subprocess.run(["actionlint", "-"], input=WORKFLOW, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_search_has_no_token_of_the_repository():
    checkout, *steps = parse_yaml(WORKFLOW, "workflow", "usage_error")["jobs"]["night"]["steps"]
    [search] = [step for step in steps if step.get("name") == "Search"]
    assert (checkout["with"], list(search["env"])) == (
        {"persist-credentials": False},
        ["OPENAI_API_KEY"],
    )


class Repository:
    """A bare repository that holds a world, and a runner for its workflow."""

    def __init__(self, world, url):
        self.root, self.origin, self.nights = world.root, world.root / "origin.git", 0
        write(self.root / "bin/gh", GH).chmod(0o755)
        write(self.root / "pulls", "")
        path = [self.root / "bin", os.path.dirname(sys.executable), os.environ["PATH"]]
        self.env = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self.root / "home"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "WORLD": str(self.root),
            "OPENAI_BASE_URL": url,
        }
        source = self.root / "source"
        shutil.copytree(world.skill, source / "skills/mine")
        shutil.copy(world.objective, source / "objective.yaml")
        for name in ("agent.py", "cases.jsonl"):
            shutil.copy(self.root / name, source)
        self.git("init", "-b", "main", source)
        self.git("add", "--all", cwd=source)
        self.git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-ma", cwd=source)
        self.git("clone", "--bare", source, self.origin)

    def git(self, *words, cwd=None):
        cwd = cwd or (self.origin if self.origin.exists() else self.root)
        return subprocess.check_output(["git", *words], cwd=cwd, env=self.env, text=True)

    def pulls(self):
        return (self.root / "pulls").read_text().splitlines()

    def night(self, origin=None):
        """The names of the steps that failed."""
        self.nights += 1
        folder, failed, self.log = self.root / f"runner{self.nights}", [], ""
        self.git("clone", "--depth=1", self.origin.as_uri(), folder)
        if origin:
            self.git("remote", "set-url", "origin", origin, cwd=folder)
        workflow = parse_yaml(WORKFLOW, "workflow", "usage_error")
        assert workflow["defaults"]["run"]["shell"] == "bash"
        for step in (s for s in workflow["jobs"]["night"]["steps"] if "name" in s):
            conditions = {
                None: not failed,
                "always() && steps.fetch.outcome == 'success'": "Fetch the state" not in failed,
            }
            if conditions[step.get("if")]:
                done = subprocess.run(
                    ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                    cwd=folder / step.get("working-directory", ""),
                    env={**self.env, **workflow["env"], **dict.fromkeys(step.get("env", ()), "x")},
                    capture_output=True,
                    text=True,
                )
                self.log += done.stdout + done.stderr
                failed += [step["name"]] * bool(done.returncode)
        return failed


@pytest.fixture
def proposer():
    """Offers one good edit, and then stops the experiment."""
    require("git", "jq")

    def respond(request):
        edits = [{"op": "add", "path": "SKILL.md", "text": LINE}]
        is_done = LINE in request["messages"][0]["content"]
        answer = {"done": True, "reason": "All mended."} if is_done else {"edits": edits}
        return completion(json.dumps({"hypothesis": "Two topics", **answer}))

    with endpoint(respond) as (url, _):
        yield url


def few_cases(test_topics):
    topics = {"train": "2", "validation": "23", "test": test_topics}
    return [row for row in cases() if row["input"][len("topic")] in topics[row["split"]]]


def test_from_an_outage_to_one_pull_request(make_world, proposer):
    world = make_world(rows=few_cases("23"), retries=0)
    repository = Repository(world, proposer)

    world.set(dies_after=32)
    assert repository.night() == ["Search"]
    assert "agent_unavailable" in repository.log
    assert "final_test" in repository.git("show", "skill-state:mine/ledger.jsonl")

    world.set()
    made, state = len(world.calls()), repository.git("rev-parse", "skill-state")
    assert repository.night(origin="gone") == ["Fetch the state"]
    assert (len(world.calls()), repository.git("rev-parse", "skill-state")) == (made, state)

    write(world.root / "gh is down", "")
    assert (repository.night(), repository.pulls()) == (["Act on the verdict"], []), repository.log
    assert 0 < len(world.calls()) - made < 20, "only the final test's missing calls are made"
    assert '"spent"' in repository.git("show", "skill-state:test-custody.jsonl")

    (world.root / "gh is down").unlink()
    made = len(world.calls())
    assert repository.night() == [], repository.log
    [pull] = repository.pulls()
    branch = pull.split()[3]
    assert repository.git("diff", "--name-only", "main", branch) == "skills/mine/SKILL.md\n"
    assert repository.git("show", f"{branch}:skills/mine/SKILL.md").endswith(f"{LINE}\n")

    repository.git("branch", "--force", "main", branch)
    assert repository.night() == [], repository.log
    assert (repository.pulls(), len(world.calls())) == ([pull], made)


def test_a_failed_final_test_is_red_and_stays_spent(make_world, proposer):
    world = make_world(rows=few_cases("45"))
    repository = Repository(world, proposer)
    for _ in range(2):
        assert repository.night() == ["Act on the verdict"], repository.log
        assert "The final test failed" in repository.log
        assert (repository.pulls(), len(world.calls())) == ([], 42)
