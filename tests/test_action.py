"""action.yml's own steps, run on shallow checkouts against a stand-in for GitHub."""

import json
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from skillratchet.cli.app import program
from tests.github import ACTION, BOT, TOKEN, GitHub
from tests.support import CHECKOUT, missing, needs_git, write
from tests.test_docs import DOCS, HOW_TO, blocks

pytestmark = [pytest.mark.slow, needs_git]

PAGE = (DOCS / "action.md").read_text()
MARKER = "<!-- skillratchet check -->"
STALE = f"{MARKER}\nAn earlier verdict: better."
SHOUT = "::error::shouted ##[error]shouted ``` @team"
AGENT = f"""
env >"$WORLD/agent's environment"
if [ -e "$WORLD/needs a key" ]; then printf '\\n%s\\n' '{SHOUT} No key.' >&2; exit 1; fi
cat "$(sed 's/.*"skill_dir": *"\\([^"]*\\)".*/\\1/')/SKILL.md" || true
"""
TOPICS = ["refunds", "returns", "postage", "sizes", "gifts", "invoices"]


def skill(topics=TOPICS, folder="skills/shop"):
    cases = [
        {"id": topic, "input": "What?", "checks": [{"kind": "contains", "expected": topic}]}
        for topic in TOPICS
    ]
    head = f"---\nname: {Path(folder).name}\ndescription: Answers questions.\n---\n"
    return {
        f"{folder}/SKILL.md": f"{head}\nKnow {', '.join(topics)}.\n",
        f"{folder}/evals/cases.json": cases,
    }


WORSE, FIXED = skill(TOPICS[:1]), skill([*TOPICS, "more"])


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        agent = {"kind": "command", "command": ["sh", "agent.sh"]}
        files = {"agent.json": agent, "agent.sh": AGENT, **skill(), **skill(folder="skills/other")}
        server.commit("main", files)
        server.commit("change", {"README.md": "Words."})
        yield server
        server.shutdown()


def others_move_main(github):
    return github.commit("main", skill(["nothing"], "skills/other"))


def base_of(job, **inputs):
    assert not job.use(only=["prepare"], **inputs).failed, job.report_again().log
    base = job.context["steps.prepare.outputs.base"]
    subprocess.run(["git", "cat-file", "-e", f"{base}:agent.json"], cwd=job.folder, check=True)
    return base


def report_of(github, event=None, **inputs):
    """Of a run that was cancelled before it had a result."""
    return github.job(event or github.pull_request()).use(only=["report"], **inputs)


def test_worse_then_fixed_then_undone_with_one_comment(github):
    head = github.commit("change", WORSE)
    others_move_main(github)
    job = github.job(github.pull_request(), GH_TOKEN=TOKEN, GITHUB_TOKEN=TOKEN).use()
    assert job.ending == ("worse", True, ["error"]), job.log
    assert [found["path"] for found in job.result["skills"]] == ["skills/shop"]
    [comment] = github.comments
    assert comment["body"] == job.summary == Path(job.output("markdown")).read_text()
    assert comment["body"].startswith(MARKER + "\n")
    assert comment["body"].count(MARKER) == 1
    assert all(word in comment["body"] for word in ("worse", "postage", head[:7]))

    seen = (github.root / "agent's environment").read_text()
    assert f"PATH={job.env['PATH']}\n" in seen
    assert [word for word in (TOKEN, "GITHUB_ENV", "GITHUB_OUTPUT") if word in seen] == []
    assert "extraheader" not in (job.folder / ".git/config").read_text()
    assert github.git("status", "--porcelain", cwd=job.folder) == ""
    assert (github.root / "pip").read_text().splitlines()[-1] == str(CHECKOUT)

    github.commit("change", FIXED)
    job = github.job(github.pull_request()).use(trials="1")
    assert job.ending == ("inconclusive", False, ["notice"]), job.log
    assert [comment["body"] for comment in github.comments] == [job.summary]

    github.commit("change", skill())
    job = github.job(github.pull_request()).use()
    assert job.ending == ("nothing_to_run", False, ["notice"]), job.log
    assert [comment["body"] for comment in github.comments] == [job.summary]


def test_a_change_to_no_skill_opens_no_comment(github):
    others_move_main(github)
    job = github.job(github.pull_request()).use()
    assert job.ending == ("nothing_to_run", False, ["notice"]), job.log
    assert (github.comments, job.result["calls"]) == ([], 0)
    assert job.result["summary"] in job.summary


def test_a_changed_skill_with_no_cases_is_a_warning_or_a_failure(github):
    github.commit("change", FIXED | {"skills/new/SKILL.md": skill(folder="new")["new/SKILL.md"]})
    job = github.job(github.pull_request()).use(trials="1")
    assert job.ending == ("inconclusive", False, ["warning"]), job.log
    assert "skills/new" in job.summary
    assert job.report_again(fail_unchecked="true").ending == ("inconclusive", True, ["error"])
    assert "The job fails" in github.comments[0]["body"]


def test_a_fork_is_checked_if_the_agent_needs_no_key(github):
    github.commit("change", WORSE)
    job = github.job(github.pull_request("stranger/skills")).use()
    assert job.ending == ("worse", True, ["error"]), job.log
    assert github.requests == []


def test_a_fork_with_no_key_is_not_passed_and_not_failed(github):
    github.commit("change", WORSE)
    write(github.root / "needs a key", "")
    job = github.job(github.pull_request("stranger/skills"), SHOP_API_KEY="").use()
    assert job.ending == ("not_checked", False, ["warning"]), job.log
    assert job.result["error"]["details"]["missing_secret"] == "SHOP_API_KEY"
    assert all(text in job.summary for text in ("not a pass", "forks", "No key."))
    assert github.requests == []
    for strict in ({"fail_unchecked": "true"}, {"fail_on": "unproven"}):
        assert job.report_again(**strict).ending == ("not_checked", True, ["error"])


@pytest.mark.parametrize(
    ("change", "env"),
    [
        ({"agent.sh": "echo No key. >&2; exit 1"}, {}),
        ({"agent.sh": "echo Please log in."}, {"SHOP_API_KEY": ""}),
        ({"agent.sh": f"({AGENT}) | grep postage"}, {"SHOP_API_KEY": ""}),
        ({"agent.sh": "exit 1", "skills/shop/more.md": "[a](gone.md)"}, {"SHOP_API_KEY": ""}),
    ],
    ids=["no secret is missing", "nothing passes", "the new side crashes", "a link is broken"],
)
def test_a_fork_is_excused_for_nothing_but_a_missing_secret(github, change, env):
    github.commit("change", WORSE | change)
    job = github.job(github.pull_request("stranger/skills"), **env).use()
    assert job.ending[1:] == (True, ["error"]), job.log
    assert "secrets" not in job.summary


def test_dependabot_and_a_deleted_fork_get_no_secrets_either(github):
    github.commit("change", WORSE)
    job = github.job(github.pull_request(), GITHUB_ACTOR="dependabot[bot]").use(agent="openai:m")
    assert job.ending == ("not_checked", False, ["warning"]), job.log
    assert "OPENAI_API_KEY" in job.summary

    github.requests.clear()
    assert report_of(github, github.pull_request(source=None)).summary
    assert github.requests == []


@pytest.mark.parametrize("name", ["pull_request_target", "workflow_run", "issue_comment", "new"])
def test_events_that_could_give_a_fork_secrets_are_refused(github, name):
    github.commit("change", WORSE)
    job = github.job(github.pull_request("stranger/skills", name)).use(against="none")
    assert job.ending == ("not_checked", True, ["error"])
    assert f"does not run on {name}" in job.summary
    assert job.result["error"]["code"] == "usage_error"
    assert github.requests == []
    assert not any((github.root / trace).exists() for trace in ("pip", "agent's environment"))


def test_a_token_that_cannot_write_is_a_warning(github):
    github.commit("change", FIXED)
    github.is_read_only = True
    job = github.job(github.pull_request()).use(trials="1")
    assert job.ending == ("inconclusive", False, ["warning", "notice"]), job.log
    assert "pull-requests: write" in job.commands[0][1]


def test_an_outage_fails_and_takes_down_the_earlier_verdict(github):
    github.commit("change", WORSE)
    write(github.root / "needs a key", "")
    comment = github.add_comment(BOT, STALE)
    job = github.job(github.pull_request()).use()
    assert job.ending == ("not_checked", True, ["error"]), job.log
    assert job.result["error"]["code"] == "agent_unavailable"
    assert comment["body"] == job.summary
    assert re.search(r"\n````text\n.*shouted.*\n````\n", job.summary, re.DOTALL)


def test_a_cancelled_run_takes_down_the_earlier_verdict(github):
    """The runner cancels a step with SIGINT to its first process, as this stand-in does."""
    stand_in = github.python.read_text().replace("*) exec", "*) kill -INT $PPID; exec sleep 9; :")
    github.python.write_text(stand_in)
    comment = github.add_comment(BOT, STALE)
    job = github.job(github.pull_request()).use()
    assert job.failed == ["check", "report"]
    assert "cancelled" in comment["body"]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "pip could not install"),
        ({"python": "no-such-python"}, "could not make an environment"),
        ({"working_directory": "gone"}, "gone is no folder"),
        ({"working_directory": ".."}, "Run actions/checkout first"),
        ({"fail_unchecked": "yes"}, "must be true or false"),
        ({"base": f"--upload-pack=touch {SHOUT}"}, "is no branch, tag or commit"),
        ({"base": "--upload-pack=touch ran\n##[error]x"}, "could not be fetched"),
    ],
)
def test_a_step_that_breaks_takes_down_the_earlier_verdict(github, inputs, cause):
    write(github.root / "pip is down", "")
    comment = github.add_comment(BOT, STALE)
    job = github.job(github.pull_request()).use(**inputs)
    assert job.ending == ("not_checked", True, ["error"])
    assert cause in comment["body"]
    assert "better" not in comment["body"]
    assert not (job.folder / "ran").exists()


def test_awkward_inputs_stay_data(github):
    folder, agent = '-it\'s a "$(touch ran)"; `touch ran` *', "--an agent's file.json"
    files = {agent: {"kind": "command", "command": ["sh", "agent.sh"]}}
    github.commit("main", files | skill(folder=f"{folder}/shop"))
    shadows = dict.fromkeys(["json.py", "runner.py", "click.py"], "open('ran', 'w')")
    github.git("branch", "--force", "change", "main")
    github.commit("change", skill(TOPICS[:1], f"{folder}/shop") | shadows)
    job = github.job(github.pull_request(), PYTHONPATH=".")
    job.use(
        paths=f"\n{folder}\r\n  skills\n",
        agent=agent,
        comment_key=f"-->\n{SHOUT}",
        packages="--a package\n./plug in",
    )
    assert job.ending == ("worse", True, ["error"]), job.log
    assert [found["path"] for found in job.result["skills"]] == [f"{folder}/shop"]
    assert list(github.root.rglob("ran")) == []
    assert re.match(r"<!-- skillratchet check: [\w%-]+ -->\n", github.comments[0]["body"])
    pip = (github.root / "pip").read_text().splitlines()
    assert pip[-4:] == ["--", str(CHECKOUT), "--a package", "./plug in"]


def test_only_its_own_comment_is_edited_on_any_page(github):
    strangers = [("stranger", STALE), ("github-actions", STALE), (BOT, f"> {STALE}"), (BOT, "")]
    for login, body in strangers * 60:
        github.add_comment(login, body)
    github.comments[0]["user"] = None
    ours = github.add_comment(BOT, STALE.replace("\n", "\r\n"))
    keyed = github.add_comment(BOT, "<!-- skillratchet check: codex -->\nbetter")
    of_an_app = github.add_comment("an-app[bot]", STALE)
    for comment, inputs in [
        (ours, {}),
        (keyed, {"comment_key": "codex"}),
        (of_an_app, {"token": "token-of-an-app"}),
    ]:
        github.requests.clear()
        assert report_of(github, **inputs).summary == comment["body"]
        assert "cancelled" in comment["body"]
        writes = [request for request in github.requests if re.match("P.*/issues", request)]
        assert writes == [f"PATCH /issues/comments/{comment['id']}"]


def test_the_comment_is_left_alone_by_an_older_commit_and_when_turned_off(github):
    comment, older = github.add_comment(BOT, STALE), github.pull_request()
    github.commit("change", FIXED)
    assert report_of(github, older).summary
    assert report_of(github, comment="false").summary
    assert comment["body"] == STALE


@pytest.mark.parametrize("persists_credentials", [False, True])
def test_the_base_of_a_pull_request(github, persists_credentials):
    taken_in = others_move_main(github)
    github.git("switch", "change")
    github.git("merge", "main")
    merged_into = github.commit("main", {"a": "a"})
    event = github.pull_request()
    github.commit("main", {"b": "b"})
    job = github.job(event, persists_credentials=persists_credentials)
    assert base_of(job) == merged_into
    assert github.git("rev-list", "--count", merged_into, cwd=job.folder) == "1"
    assert base_of(github.job(event, "change", persists_credentials)) == taken_in

    whole = github.job(event, depth=())
    assert base_of(whole) == merged_into
    assert github.git("rev-parse", "--is-shallow-repository", cwd=whole.folder) == "false"
    assert "does not hold this pull request" in github.job(event, "main").use().summary


def test_the_base_of_other_events(github):
    first, before = github.git("rev-parse", "main", "change").split()
    second = others_move_main(github)
    github.git("rebase", "main", "change")
    github.commit("main", {"a": "a"})
    github.commit("main", {"b": "b"})
    for base, event in [
        (second, github.event("merge_group", "change", merge_group={"base_sha": second})),
        (first, github.event("push", "refs/heads/main", before=first)),
        (second, github.event("push", "refs/heads/change", before=before)),
        (second, github.event("push", "refs/heads/change", before="0" * 40)),
        (second, github.event("workflow_dispatch", "refs/heads/change")),
    ]:
        assert base_of(github.job(event)) == base
    for named, base in [("main", second), ("origin/main", second), ("HEAD~2", first)]:
        assert base_of(github.job(event), base=named) == base

    first_push = github.job(github.event("push", "refs/heads/main", before="0" * 40)).use()
    assert "no earlier commit" in first_push.summary


def test_a_schedule_compares_with_no_skill(github):
    job = github.job(github.event("schedule", "refs/heads/main"))
    job.use(paths="skills/shop", against="none")
    assert job.ending == ("better", False, ["notice"]), job.log
    assert github.requests == []


def test_no_expression_is_in_a_script_and_no_token_is_beside_the_agent():
    for step in ACTION["runs"]["steps"]:
        assert "${{" not in step["run"]
        has_token = any("token" in value.lower() for value in step["env"].values())
        assert has_token == (step["id"] in ("prepare", "report"))


def test_each_input_is_described_and_each_flag_reaches_check(github):
    assert [
        name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"`{name}`" not in PAGE
    ] == []
    flags = {flag[2:] for option in program.commands["check"].params for flag in option.opts}
    inputs = {name: f"the {name}" for name in flags & set(ACTION["inputs"]) - {"base", "comment"}}
    switches = {name: "True" for name in ("sandbox", "fresh", "no-sandbox") if inputs.pop(name)}
    script = github.python.read_text().replace("*) exec", '*) printf "%s\\n" "$@" >&2 ;; x) exec')
    github.python.write_text(script)
    job = github.job(github.pull_request()).use(**inputs, **switches)
    assert len(inputs) >= 15
    assert "\n--sandbox\n--fresh\n--no-sandbox\n" in job.log
    assert [name for name in inputs if f"\n--{name}=the {name}\n" not in job.log] == []


def actionlint(folder, workflow):
    if not shutil.which("actionlint"):
        missing("actionlint is not on PATH")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    write(folder / "tools/skillratchet/action.yml", (CHECKOUT / "action.yml").read_text())
    write(folder / ".github/workflows/skills.yml", workflow)
    done = subprocess.run(["actionlint"], cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_the_documented_workflow_passes_actionlint(tmp_path):
    workflow = blocks((HOW_TO / "guard-pull-requests.md").read_text(), "yaml")[0]
    assert actionlint(tmp_path, workflow) == ""
    assert '"agnet" is not defined' in actionlint(tmp_path, workflow.replace("agent:", "agnet:"))


def test_the_steps_pass_actionlint(tmp_path):
    job = {
        "runs-on": "ubuntu-latest",
        "outputs": {name: output["value"] for name, output in ACTION["outputs"].items()},
        "steps": ACTION["runs"]["steps"],
    }
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    assert actionlint(tmp_path, json.dumps(workflow, indent=1)) == ""
