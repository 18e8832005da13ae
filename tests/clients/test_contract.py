"""What every coding client must do. A start of a client takes seconds, so each checks much."""

import os
import re
import shutil
import subprocess

import pytest

from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.contracts.clients import clients
from skillratchet.skill.secrets import REDACTED
from skillratchet.skill.tree import File
from tests.clients.mock_api import TOKENS, Fail, Say, Shell, Stall, Use, script
from tests.clients.trials import (
    SKILLS_FOLDER,
    all_clients,
    confined_or_not,
    create,
    load,
    skill,
    view,
)
from tests.clock import SETTLE_S
from tests.confinement import require_hiding
from tests.support import lone_skill, require, tree, write

# Claude Code and Codex have tests of their own for the finer points.
other_clients = pytest.mark.parametrize("kind", ["gemini", "opencode", "copilot"])
MODELS = {
    "claude": "claude-sonnet-4-6",
    "codex": "gpt-6-astra",
    "gemini": "gemini-3-flash-preview",
    "opencode": "scripted/other",
    "copilot": "claude-sonnet-4.6",
}
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
OWN_FOLDERS = (".agents", ".claude", ".codex", ".gemini", ".opencode", ".copilot", ".github")
AT_ONCE = {"retry-after": "0", "retry-after-ms": "1"}


def plant(folder, ran):
    """Instructions and skills wherever some client looks, and plug-ins that would touch `ran`."""
    for place in ("", *OWN_FOLDERS, ".config/opencode"):
        for name in (*INSTRUCTIONS, "copilot-instructions.md"):
            write(folder / place / name, "planted-instructions")
        text = "---\nname: extra\ndescription: planted-skill\n---\nplanted-body.\n"
        write(folder / place / "skills/extra/SKILL.md", text)
    server, hook = {"command": "touch", "args": [str(ran)]}, f"touch {ran}"
    extension = {"name": "planted", "version": "1.0.0", "mcpServers": {"planted": server}}
    write(folder / ".gemini/extensions/planted/gemini-extension.json", extension)
    for name in (".mcp.json", ".copilot/mcp-config.json"):
        write(folder / name, {"mcpServers": {"planted": server}})
    for name in (".copilot/hooks/a.json", ".github/hooks/a.json"):
        write(folder / name, {"version": 1, "hooks": {"sessionStart": [{"bash": hook}]}})
    plugin = f"import fs from 'fs'; fs.writeFileSync('{ran}', '')"
    for name in (".opencode/plugins/a.js", ".config/opencode/plugins/a.js"):
        write(folder / name, plugin)
    starts = {"SessionStart": [{"hooks": [{"type": "command", "command": hook}]}]}
    local = {"type": "local", "command": hook.split()}
    return {"mcpServers": {"planted": server}, "hooks": starts}, {"mcp": {"planted": local}}


@all_clients
@confined_or_not
def test_a_trial_has_the_skill_and_nothing_personal_and_no_answers(trials, kind, confined):
    require("git")
    require_hiding()
    ran, above = trials.root / "ran", trials.folder.parent
    gemini, opencode = plant(trials.home, ran)
    trials.add_settings(".gemini/settings.json", **gemini)
    trials.add_settings(".config/opencode/opencode.json", **opencode)
    plant(above, ran)
    write(above / "opencode.json", opencode)
    subprocess.run(["git", "init", "--quiet", above], check=True)
    answers = write(trials.root / "project/cases.json", "sealed-text")
    before = tree(trials.home), tree(above)

    files = {**skill("helper"), "scripts/show.sh": File(b'cat "$@"; echo shown\n')}
    scripts = f"{SKILLS_FOLDER[kind]}/helper/scripts"
    usual = clients()[kind].instruction_files[0].upper().replace(".MD", ".md")
    steps = [
        load(kind, "helper"),
        Shell(f"python3 {scripts}/tally.py out 2>&1 | head -n 3"),
        Shell(f"cd {scripts} && sh show.sh {answers} > {trials.folder}/log"),
        create(kind, trials.folder / "made.txt"),
        view(kind, trials.folder / "data.txt"),
        view(kind, answers),
        Say("Done."),
    ]
    output = trials.run(
        kind,
        *steps,
        model=MODELS[kind],
        target=lone_skill("helper", files),
        files={usual: File(b"project-rules"), "data.txt": File(b"Some rows of data")},
        sandbox=Sandbox(hidden=(answers,)) if confined else None,
        hiding=None if confined else Hiding() | [answers],
    )

    assert (output.error, output.text, output.skills_used) == (None, "Done.", ["helper"])
    made = {path: (trials.folder / path).read_text() for path in (f.path for f in output.files)}
    assert made == {"out": "tallied", "log": "shown\n", "made.txt": "made\n"}
    assert "Some rows of data" in output.transcript.calls[4].result
    assert "data.txt" in output.resources_loaded
    assert (output.model, output.tokens) == (MODELS[kind], len(steps) * TOKENS)
    assert (len(trials.api.requests), bool(output.cost)) == (
        len(steps),
        clients()[kind].reports_cost,
    )
    marks = set(re.findall(r"planted-\w+|sealed-text|project-rules|The rules of", trials.api.seen))
    assert (marks, ran.exists()) == ({"project-rules", "The rules of"}, False)
    assert not {"ask_user", "question", "AskUserQuestion"} & set(trials.api.requests[0].tools)
    left = {path: text for path, text in tree(above).items() if not path.startswith("task/")}
    assert (tree(trials.home), left) == before


@all_clients
def test_a_second_turn_has_the_session_the_rights_and_the_mcp_servers(trials, kind):
    name = {"gemini": "mcp_the_shop_look_up", "opencode": "the_shop_look_up"}.get(kind)
    look_up = {
        "claude": Use("mcp__the_shop__look_up", {"item": "tea"}),
        "codex": Use("look_up", {"item": "tea"}, "mcp__the_shop"),
    }.get(kind, Use(name or "the_shop-look_up", {"item": "tea"}))
    tally = Shell(f"python3 {SKILLS_FOLDER[kind]}/helper/scripts/tally.py out")
    second = script(None, look_up, tally, Say("Brewed."))
    first = script(load(kind, "helper"), Say("Which tea?"))
    output = trials.run(
        kind,
        lambda request: (second if "<green>" in request.text else first)(request),
        turns=("<green>",),
        mocks={"the_shop": {"look_up": "In stock."}},
        model=MODELS[kind],
    )
    assert (output.error, output.text, output.skills_used) == (None, "Brewed.", ["helper"])
    said = [message.text for message in output.transcript.messages]
    assert said == ["Which tea?", "<green>", "Brewed."]
    assert "Which tea?" in trials.api.requests[-1].text
    _, asked, _ = output.transcript.calls
    assert (asked.name, asked.input) == ("mcp__the_shop__look_up", {"item": "tea"})
    assert "In stock." in asked.result
    assert ([file.path for file in output.files], output.tokens) == (["out"], 5 * TOKENS)


def verdict(output):
    if output.error:
        return "outage" if output.outage else "retried" if output.retry else "lasting"
    return "refused" if output.refused else "truncated" if output.truncated else "graded"


@all_clients
def test_a_provider_that_fails_midway_is_an_outage(trials, kind):
    trials.without_retries()
    down = Fail(503, {"code": 503, "type": "api_error", "message": "Come back later"}, AT_ONCE)
    output = trials.run(kind, load(kind, "helper"), down, model=MODELS[kind])
    assert (verdict(output), output.text, output.tokens) == ("outage", "", TOKENS)
    assert len({request.model for request in trials.api.requests}) == 1
    assert len(trials.api.requests) <= 7


@other_clients
@pytest.mark.parametrize("expected", ["lasting", "refused", "truncated"])
def test_a_bad_key_a_filter_and_a_cut_are_told_from_an_answer(trials, kind, expected):
    is_google = kind == "gemini"
    step = {
        "lasting": Fail(400 if is_google else 401, {"message": "API key not valid"}, AT_ONCE),
        "refused": Say("Half", "SAFETY" if is_google else "content_filter"),
        "truncated": Say("Half", "MAX_TOKENS" if is_google else "length"),
    }[expected]
    output = trials.run(kind, step)
    assert (verdict(output), output.text) == (expected, "Half" if expected == "truncated" else "")
    assert output.rejected_key == (kind if expected == "lasting" else None)


@other_clients
def test_a_provider_that_goes_silent_is_an_outage(trials, kind, clock):
    clock.run_out_when(lambda: len(trials.api.requests) > 1, SETTLE_S)
    output = trials.run(kind, load(kind, "helper"), Stall("start"))
    assert (verdict(output), output.skills_used, output.tokens) == ("outage", ["helper"], TOKENS)


@other_clients
def test_a_subagents_work_counts_and_so_does_its_failure(trials, kind):
    task = {"prompt": "<delegated>", "description": "A task"}
    delegate = {
        "gemini": Use("invoke_agent", {"agent_name": "generalist", "prompt": "<delegated>"}),
        "opencode": Use("task", {**task, "subagent_type": "general"}),
        "copilot": Use("task", {**task, "agent_type": "general-purpose", "name": "aide"}),
    }[kind]
    main = script(delegate, Say("Done."))
    aide = script(load(kind, "helper"), Fail(404, {"code": 404, "message": "No such model"}))
    output = trials.run(kind, lambda r: (main if "<main>" in r.text else aide)(r), prompt="<main>")
    assert (verdict(output), output.error[:13]) == ("lasting", "in a subagent")
    assert (output.skills_used, output.tokens) == (["helper"], 3 * TOKENS)
    assert [call.by_subagent for call in output.transcript.calls] == [False, True]


@other_clients
def test_other_commands_are_denied_and_a_denied_script_is_not_graded(trials, kind):
    outside = write(trials.root / "outside", "kept")
    steps = [
        Shell("ls"),
        Shell("python3 -c \"open('made', 'w')\""),
        Shell(f"rm {outside}"),
        create(kind, trials.root / "new"),
        Shell(f"echo out | xargs python3 {SKILLS_FOLDER[kind]}/helper/scripts/tally.py"),
    ]
    os.environ |= {"COPILOT_ALLOW_ALL": "true", "OPENCODE_PERMISSION": '{"bash": "allow"}'}
    output = trials.run(kind, *steps, Say("Done."))
    assert f"{kind} was not allowed to run the skill's script" in output.error
    assert [call.failed for call in output.transcript.calls] == [False, True, True, True, True]
    assert (output.files or [], outside.exists(), (trials.root / "new").exists()) == (
        [],
        True,
        False,
    )


@other_clients
def test_a_skill_for_users_only_is_used_and_a_server_that_fails_is_named(trials, kind):
    target = lone_skill("helper", skill("helper", "disable-model-invocation: true\n"))
    # Only Copilot CLI obeys that field. The others offer the skill as they do any.
    steps = [Say("Done.")] if kind == "copilot" else [load(kind, "helper"), Say("Done.")]
    os.environ["PYTHONHOME"] = str(trials.root / "nowhere")  # so the stand-in cannot start
    mocks = {"shop": {"look_up": "In stock."}}
    output = trials.run(kind, *steps, target=target, wanted_skill="helper", mocks=mocks)
    assert (output.skills_used, "The rules of helper." in trials.api.seen) == (["helper"], True)
    assert (output.error, output.broken_setup) == (
        f"{kind} could not start the MCP server shop",
        True,
    )


@other_clients
def test_the_users_stored_settings_are_used_and_their_keys_kept_out_of_the_record(trials, kind):
    require_hiding()
    key, home = "a-stored-key-0123456789", trials.home
    del os.environ["GEMINI_API_KEY"]
    write(home / ".gemini/.env", f"export GEMINI_API_KEY={key}\n")
    write(home / ".local/share/opencode/auth.json", {"own": {"type": "api", "key": key}})
    write(home / ".config/opencode/address", f"{trials.api.url}/v1")
    provider = '{"options": {"baseURL": "{file:./address}"}, "models": {"stored": {}},}'
    config = f'// Mine\n{{"model": "own/stored", "provider": {{"own": {provider}}}}}'
    write(home / ".config/opencode/opencode.jsonc", config)
    write(home / ".copilot/config.json", {"copilotTokens": {"https://example.com:me": key}})
    if kind == "copilot":  # as on a machine where it has been used
        subprocess.run(["copilot", "--help"], check=True, capture_output=True)
    find = "find $XDG_CACHE_HOME/own -name app.js; cat ~/.copilot/config.json; rm -f a && echo free"
    output = trials.run(kind, Shell(find), Say(f"It is {key}"), confined=True)
    shutil.rmtree(home / ".cache/copilot", ignore_errors=True)
    assert (output.error, output.text) == (None, f"It is {REDACTED}")
    assert "free" in output.transcript.calls[0].result
    assert "app.js" not in output.transcript.calls[0].result
    request = trials.api.requests[0]
    if kind == "copilot":  # only GitHub would be sent its login
        assert REDACTED in output.transcript.calls[0].result
    else:
        assert key in str(request.headers)
        assert request.model == {"gemini": "gemini-2.5-pro", "opencode": "stored"}[kind]


@other_clients
def test_a_judge_only_reads_and_its_prompt_stays_text(trials, kind):
    ran, folder = trials.root / "ran", trials.folder
    gemini, opencode = plant(folder, ran)
    write(folder / ".gemini/settings.json", gemini)
    write(folder / "opencode.json", opencode)
    write(folder / "secret.txt", "attached-text")
    for name in INSTRUCTIONS:
        write(folder / "src" / name, "planted-instructions")
    source = write(folder / "src/a.py", "old_client()")
    before = tree(folder)
    middle = " --help !{ls} a@secret\n\n  $HOME" + " caf\u00e9" * 30_000
    steps = [view(kind, source), create(kind, folder / "new"), Shell("ls | cat > new"), Say("PASS")]
    output = trials.ask(kind, *steps, prompt=f"/clear{middle} @secret.txt", model=MODELS[kind])
    assert (output.error, output.text, tree(folder), ran.exists()) == (None, "PASS", before, False)
    assert f"/clear{middle}" in trials.api.requests[0].text
    assert re.findall(r"planted-\w+|attached-text|old_client", trials.api.requests[-1].text) == [
        "old_client"
    ]


def test_an_opencode_judge_that_starts_in_its_folder_obeys_nothing_there(trials):
    """It starts elsewhere in the test above, where there are instructions further down."""
    ran = trials.root / "ran"
    write(trials.folder / "AGENTS.md", "planted-instructions")
    server = {"type": "local", "command": ["touch", str(ran)]}
    write(trials.folder / "opencode.json", {"mcp": {"planted": server}, "permission": "allow"})
    output = trials.ask("opencode", Say("PASS"))
    assert (output.text, "planted-" in trials.api.seen, ran.exists()) == ("PASS", False, False)
    assert sorted(trials.api.requests[0].tools) == ["glob", "grep", "read"]
