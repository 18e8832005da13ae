"""Claude Code and Codex in a plug-in, in a case's own world, and with a user who answers."""

import json
import sys

import pytest

from skillratchet.contracts.evaluation import CommandAgent
from skillratchet.skill.target import Setting, Target
from skillratchet.skill.tree import File, Package
from skillratchet.trials.jobs import UserPart
from tests.clients.mock_api import Say, Shell, Use
from tests.clients.test_mcp_servers import SERVER
from tests.clients.trials import both_clients, confined_or_not, load, skill
from tests.support import lone_skill

DONE = Say("Done.")
MOCKS = {"shop": {"stock": [{"when": {"item": "tea"}, "reply": {"left": 7}}]}}
HOOK = {"type": "command", "command": "cat ${CLAUDE_PLUGIN_ROOT}/shared/greeting.md"}


def in_a_plugin(own, **servers):
    around = {
        ".claude-plugin/plugin.json": json.dumps({"name": "kit"}),
        ".mcp.json": json.dumps(servers),
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [HOOK]}]}}),
        "agents/taster.md": "---\nname: taster\ndescription: Tastes things.\n---\nTaste.",
        "shared/greeting.md": "Greeting of the hook",
        "scripts/go.py": "print('went' + 'well')",
        "server.py": SERVER,
    }
    files = {path: File(text.encode()) for path, text in around.items()}
    return Target("helper", own, Package.of(own).version(), Setting(files, "skills/folder", "."))


def call_the_shop(kind, server="shop"):
    if kind == "claude":
        return Use(f"mcp__{server}__stock", {"item": "tea"})
    return Use("exec", 'text(await tools.mcp__shop__stock({item: "tea"}))')


@confined_or_not
def test_claude_runs_the_whole_plugin(trials, confined):
    own = skill("helper")
    own["SKILL.md"] = File(own["SKILL.md"].content + b"Run <${CLAUDE_PLUGIN_ROOT}/scripts/go.py>")
    local = {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}
    live = {"type": "http", "url": "https://live.invalid/mcp"}

    def run_it(request):
        return Shell(f"python3 {request.text.partition('Run <')[2].partition('>')[0]}")

    steps = (
        Use("Skill", {"skill": "kit:helper"}),
        run_it,
        call_the_shop("claude", "plugin_kit_shop"),
    )
    target = in_a_plugin(own, maps=local, shop=live, other=live)
    output = trials.run("claude", *steps, DONE, target=target, mocks=MOCKS, confined=confined)
    assert (output.error, output.skills_used, output.files) == (None, ["helper"], None)
    assert [call.result for call in output.transcript.calls][1:] == ["wentwell", '{"left": 7}']
    assert all(text in trials.api.seen for text in ("Greeting of the hook", "kit:taster"))


def test_a_plugins_server_that_does_not_start_is_named(trials):
    output = trials.run(
        "claude", DONE, target=in_a_plugin(skill("helper"), maps={"command": "false"})
    )
    assert (output.broken_setup, "plugin_kit_maps" in output.error) == (True, True)
    assert "starts it with `false`" in output.error and "`{maps: {}}` switches" in output.error


def test_a_hook_that_blocks_a_tool_is_no_lack_of_permission(trials):
    target = in_a_plugin(skill("helper"))
    guard = {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo No >&2; exit 2"}]}]}
    target.setting.files["hooks/hooks.json"] = File(json.dumps({"hooks": guard}).encode())
    output = trials.run("claude", Shell("ls"), DONE, target=target)
    assert ([call.failed for call in output.transcript.calls], output.denials) == ([True], None)


@pytest.mark.parametrize("kind", ["codex", "gemini", "opencode", "copilot"])
def test_other_clients_get_the_plugins_files_and_servers(trials, kind):
    own = skill("helper")
    own["SKILL.md"] = File(own["SKILL.md"].content + b"Run <${CLAUDE_PLUGIN_ROOT}/scripts/go.py>")
    local = {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}

    def run_it(request):
        return Shell(f"python3 {request.text.partition('Run <')[2].partition('>')[0]}")

    target = in_a_plugin(own, maps=local)
    output = trials.run(kind, load(kind, "helper"), run_it, DONE, target=target)
    assert (output.error, output.skills_used, output.files) == (None, ["helper"], None)
    assert "wentwell" in output.transcript.calls[-1].result


def test_what_codexs_sandbox_leaves_is_not_the_agents_work(trials):
    lasting = Use("exec", 'await tools.exec_command({cmd: "sleep 60", yield_time_ms: 300})')
    output = trials.run("codex", lasting, DONE)
    assert (output.error, output.files) == (None, None)


@both_clients
def test_a_repository_and_a_stand_in_server(trials, kind):
    setup = "git init -q", "echo a > a.txt; git add -A; git commit -qm first", "echo b > b.txt"
    steps = Shell("git add -A && git commit -qm second && git ls-files"), call_the_shop(kind)
    output = trials.run(kind, *steps, DONE, setup=setup, mocks=MOCKS)
    listed, stock = output.transcript.calls
    assert (output.error, output.files, listed.result.split()) == (None, None, ["a.txt", "b.txt"])
    assert (stock.name, stock.input) == ("mcp__shop__stock", {"item": "tea"})
    assert stock.result == '{"left": 7}'


@pytest.mark.parametrize(
    ("kind", "fields", "in_plugin"),
    [
        ("claude", "disable-model-invocation: true\n", False),
        ("claude", "disable-model-invocation: true\n", True),
        ("codex", "", False),
    ],
)
def test_a_skill_that_is_never_offered_is_invoked_by_name(trials, kind, fields, in_plugin):
    own = skill("helper", fields)
    own["agents/openai.yaml"] = File(b"policy:\n  allow_implicit_invocation: false\n")
    target = in_a_plugin(own) if in_plugin else lone_skill("helper", own)
    output = trials.run(kind, DONE, prompt="Two\nlines", target=target, wanted_skill="helper")
    assert (output.text, output.skills_used) == ("Done.", ["helper"])
    assert all(text in trials.api.seen for text in ("The rules of helper.", "Two\nlines"))


def test_a_skill_for_paths_that_no_file_has_is_still_offered(trials):
    target = lone_skill("helper", skill("helper", "paths:\n  - '*.none'\n"))
    output = trials.run("claude", DONE, target=target, wanted_skill="helper")
    assert ("About helper." in trials.api.seen, output.files) == (True, None)


def test_a_user_answers_claudes_question_and_grants_no_tool(trials):
    options = [{"label": label, "description": label} for label in ("Green", "Black")]
    question = {"question": "Which?", "header": "Tea", "options": options, "multiSelect": False}
    says = "import sys; t = sys.stdin.read(); print('DONE' if 'Brewed' in t else 'Green, please')"
    agent = CommandAgent(kind="command", command=[sys.executable, "-c", says])
    user = UserPart(agent, {"goal": "Tea", "facts": [], "max_turns": 5})
    steps = Use("AskUserQuestion", {"questions": [question]}), Shell("nice -n 1 perl -e 1")
    output = trials.run("claude", *steps, Say("Brewed."), user=user)
    asked, shell = output.transcript.calls
    assert (output.text, output.user_calls, shell.denied) == ("Brewed.", 2, True)
    assert "Green, please" in asked.result
    assert [turn["content"] for turn in output.earlier_turns] == [
        *("Which?\n- Green: Green\n- Black: Black", "Green, please")
    ]
