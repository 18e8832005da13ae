"""What a trial may do with no flags from the user, and what is recorded of it."""

import json
import re
import sys

import pytest

from skillratchet.skill.tree import File
from tests.clients.mock_api import TOKENS, Fail, Say, Shell, Use, script
from tests.clients.trials import SKILLS_FOLDER, both_clients, confined_or_not, create, load, skill
from tests.support import lone_skill

DONE = Say("Done.")


@both_clients
@confined_or_not
def test_a_trial_loads_the_skill_writes_and_runs_its_scripts(trials, kind, confined):
    place, folder = f"{SKILLS_FOLDER[kind]}/helper", trials.folder
    commands = [
        f"python3 {place}/scripts/tally.py 0",
        f"python ./{place}/scripts/tally.py 1",
        f'python3 "{folder}/{place}/scripts/tally.py" 2 2>&1',
        f'{place}/scripts/tally.py 3; echo "status $?"',
        f"{folder}/{place}/scripts/tally.py 4 > log.txt",
        f"mkdir -p out && bash {place}/scripts/tally.sh 5 && cat 5",
        f"cd {folder}/{place} && python3 scripts/tally.py {folder}/6",
        f"cd {folder}/{place}/scripts && python3 tally.py {folder}/7",
    ]
    steps = [load(kind, "helper"), create(kind, folder / "new/a.txt"), *map(Shell, commands)]
    output = trials.run(kind, *steps, DONE, confined=confined)
    assert (output.error, output.denials, output.text) == (None, None, "Done.")
    assert "The rules of helper." in trials.api.seen
    assert (folder / "new/a.txt").read_text() == "made\n"
    assert [(folder / str(n)).read_text().strip() for n in range(8)] == ["tallied"] * 8
    assert len(output.tool_calls) == len(steps)


@both_clients
def test_the_record_of_a_trial(trials, kind):
    place = f"{SKILLS_FOLDER[kind]}/helper"
    output = trials.run(
        kind,
        load(kind, "helper"),
        Shell(f"cat {trials.folder}/{place}/references/notes.md absent.txt"),
        create(kind, trials.folder / "a.txt"),
        DONE,
        prompt="A prompt to be kept out",
    )
    names = {
        "claude": ["Skill", "Bash", "Write"],
        "codex": ["command_execution", "command_execution", "file_change"],
    }
    assert [call["name"] for call in output.tool_calls] == names[kind]
    assert output.tool_calls[1]["input"] == {
        "command": f"cat {place}/references/notes.md absent.txt"
    }
    assert (output.skills_used, output.selected_skill) == (["helper"], "helper")
    assert output.resources_loaded[-1] == f"{place}/references/notes.md"
    assert "Notes" in output.observations[1]["output"]
    assert [step["role"] for step in output.trajectory] == ["tool"] * 3 + ["assistant"]
    assert (output.tokens, output.cost is None) == (4 * TOKENS, kind == "codex")
    assert output.models == [output.model] == [trials.api.requests[0].body["model"]]
    recorded = json.dumps([output.trajectory, output.tool_calls])
    assert "kept out" not in recorded
    assert str(trials.folder) not in recorded


@both_clients
def test_descriptions_reach_the_model_and_an_unused_skill_does_not(trials, kind):
    output = trials.run(kind, DONE, siblings={"other": skill("other")})
    assert ("About helper." in trials.api.seen, "About other." in trials.api.seen) == (True, True)
    assert "The rules of" not in trials.api.seen
    assert (output.skills_used, output.tool_calls) == ([], [])


@both_clients
def test_every_skill_that_reached_the_model_counts_and_no_other(trials, kind):
    place = SKILLS_FOLDER[kind]
    steps = [
        load(kind, "mistyped"),
        Shell(f"ls {place}/listed/SKILL.md; wc -l {place}/listed/SKILL.md"),
        Shell("cat skills/material/SKILL.md"),
        load(kind, "other"),
        Shell(f"cd {place}/helper && cat SKILL.md"),
    ]
    siblings = {name: skill(name) for name in ("other", "listed", "read")}
    if kind == "claude":
        steps.append(Use("Read", {"file_path": f"{trials.folder}/{place}/read/SKILL.md"}))
    files = {"skills/material/SKILL.md": File(b"A file of the case's")}
    output = trials.run(kind, *steps, DONE, siblings=siblings, files=files)
    assert output.skills_used == ["other", "helper", *(["read"] if kind == "claude" else [])]
    assert {name for name in (*siblings, "helper") if f"rules of {name}" in trials.api.seen} == {
        *output.skills_used
    }


@pytest.mark.parametrize(
    ("kind", "prompt", "files", "used"),
    [
        ("claude", "/helper tidy up", skill("helper"), True),
        ("claude", "/titled tidy up", skill("titled"), True),
        ("claude", "/helper tidy up", skill("helper", "context: fork\n"), True),
        ("claude", "/helper tidy up", skill("helper", "user-invocable: false\n"), False),
        ("claude", "What is /helper for?", skill("helper"), False),
        ("codex", "Use $helper to tidy up", skill("helper"), True),
        ("codex", "Use $helpers to tidy up", skill("helper"), False),
    ],
)
def test_a_prompt_that_names_the_skill(trials, kind, prompt, files, used):
    output = trials.run(kind, DONE, prompt=prompt, target=lone_skill("helper", files))
    assert ("The rules of" in trials.api.seen) == used
    assert (output.error, output.skills_used) == (None, ["helper"] if used else [])


@both_clients
def test_a_prompt_that_looks_like_a_command_is_text(trials, kind):
    assert trials.run(kind, DONE, prompt="/clear the table").text == "Done."
    assert "/clear the table" in trials.api.seen


@pytest.mark.parametrize(("kind", "fork"), [("claude", ""), ("codex", "none"), ("codex", "all")])
def test_subagents_are_recorded_and_do_not_change_the_model(trials, kind, fork):
    if kind == "claude":
        task = {"description": "Look", "prompt": "SUBTASK", "model": "haiku"}
        start = [Use("Agent", task)]
    else:
        task = {"task_name": "look", "message": "SUBTASK", "fork_turns": fork}
        task |= {"model": "gpt-5.5"} if fork == "none" else {}
        start = [Use("spawn_agent", task, "collaboration"), Use("wait_agent", {}, "collaboration")]
    main = script(Shell("echo first"), *start, DONE)

    def model(request):
        if "x-openai-subagent" not in request.headers and "haiku" not in request.body["model"]:
            return main(request)
        return Say("Looked.") if "The rules of" in request.text else load(kind, "helper")

    output = trials.run(kind, model)
    models = [request.body["model"] for request in trials.api.requests]
    assert (output.text, output.skills_used) == ("Done.", ["helper"])
    assert (output.model, set(output.models)) == (models[0], set(models))
    assert output.tokens == TOKENS * len(models)
    assert len(output.tool_calls) == 2 + len(start)
    assert {"role": "assistant", "text": "Looked.", "subagent": True} in output.trajectory


def test_a_fallback_model_is_named_and_only_used_if_asked_for(trials):
    def model(request):
        is_first = request.body["model"] == trials.api.requests[0].body["model"]
        return Fail(404, {"type": "not_found_error", "message": "model"}) if is_first else DONE

    assert "cannot use the model" in trials.run("claude", model).error
    output = trials.run("claude", model, args=["--fallback-model", "sonnet"])
    assert output.model == trials.api.requests[-1].body["model"]
    assert "sonnet" in output.model


@both_clients
def test_an_agent_that_writes_and_says_nothing_has_not_failed(trials, kind):
    output = trials.run(kind, create(kind, trials.folder / "a.txt"), Say(""))
    assert (output.error, output.text, output.timed_out) == (None, "", False)


@both_clients
def test_any_other_denial_is_recorded_and_the_trial_stands(trials, kind):
    guarded = trials.folder / SKILLS_FOLDER[kind] / "helper/new.txt"
    output = trials.run(kind, create(kind, guarded), Shell(f"touch {guarded}"), DONE)
    assert (output.error, output.text, guarded.exists()) == (None, "Done.", False)
    assert output.denials == output.tool_calls
    assert len(output.denials) == 2


def test_claude_may_not_write_outside_its_folder(trials):
    outside = trials.home / "a.txt"
    output = trials.run("claude", create("claude", outside), Shell(f"echo a > {outside}"), DONE)
    assert (output.error, len(output.denials), outside.exists()) == (None, 2, False)


TALLY = ".claude/skills/helper/scripts/tally.py"


@pytest.mark.parametrize(
    ("commands", "is_ours"),
    [
        ([f"python3 {TALLY} a && pip --version"], True),
        ([f"echo a | xargs python3 -B {TALLY}", f"bash {TALLY[:-2]}sh a"], True),
        ([f"python3 {TALLY} a && pip --version", f"python3 -B {TALLY} a"], False),
        ([f"cat {TALLY} && pip --version"], False),
    ],
)
def test_a_denied_script_is_our_failure_unless_it_ran_in_another_form(trials, commands, is_ours):
    output = trials.run("claude", *map(Shell, commands), DONE)
    assert len(output.denials) == 1
    assert ("not allowed to run the skill's script" in (output.error or "")) == is_ours
    assert ("`init --from`" in (output.error or "")) == is_ours


def test_the_flag_that_the_error_advises_lets_the_script_run(trials):
    step = Shell(f"python3 {TALLY} a && python3 -c pass")
    advised = re.search(r"`(--allowedTools\S+)`", trials.run("claude", step, DONE).error)[1]
    output = trials.run("claude", step, DONE, args=[advised], folder=trials.folder.with_name("b"))
    assert (output.error, output.denials) == (None, None)


def test_claude_runs_a_script_in_the_forms_that_models_write(trials):
    place = ".claude/skills/helper"
    commands = [
        f"python3 -B {TALLY} 0",
        f"python3.{sys.version_info.minor} -X utf8 {TALLY} 1",
        f"PYTHONPATH=. python3 {TALLY} 2 | tee log.txt",
        f"D={place}; python3 $D/scripts/tally.py 3 && wc -l 3",
        f'for n in 4 5; do python3 "$PWD/{TALLY}" $n "$(date +%F)"; done',
        f"cat > in.txt <<'END'\n$(text)\nEND\n(cd {place} && python -m scripts.tally ../../../6)",
        f"mkdir -p o && cd o && python3 ../{TALLY} 7 && cp 7 ..",
        f"bash -e ../{place}/scripts/tally.sh ../8",
    ]
    # Without this file, Python would prefer an installed package named `scripts`, as SkillOpt has.
    files = {**skill("helper"), "scripts/__init__.py": File(b"")}
    output = trials.run("claude", *map(Shell, commands), DONE, target=lone_skill("helper", files))
    assert (output.error, output.denials) == (None, None)
    assert [(trials.folder / str(n)).read_text().strip() for n in range(9)] == ["tallied"] * 9


def test_a_script_does_not_bring_other_commands_with_it(trials):
    run = f"python3 -B {TALLY} a"
    commands = [
        f"{run} && python3 -c pass",
        f"{run} | tee {trials.home}/log.txt",
        f"{run} > .claude/settings.json",
    ]
    output = trials.run("claude", *map(Shell, commands), DONE)
    assert (output.denials, (trials.folder / "a").exists()) == (output.tool_calls, False)


@pytest.mark.parametrize(
    ("args", "is_ours"),
    [
        (["--disallowedTools", "Bash(tee *)"], False),
        (["--permission-mode", "default"], False),
        (["--settings", '{"permissions": {"defaultMode": "dontAsk"}}'], False),
        (["--settings", '{"disableAllHooks": true}'], True),
    ],
)
def test_the_users_flags_may_deny_a_script(trials, args, is_ours):
    output = trials.run("claude", Shell(f"python3 -B {TALLY} a | tee b"), DONE, args=args)
    assert (len(output.denials), bool(output.error)) == (1, is_ours)


def test_a_denied_write_is_our_failure(trials):
    settings = File(json.dumps({"permissions": {"ask": ["Edit(a.txt)"]}}).encode())
    step = create("claude", trials.folder / "a.txt")
    output = trials.run("claude", step, DONE, files={".claude/settings.json": settings})
    assert "not allowed to write in its own folder" in output.error


def test_a_skill_that_may_not_load_is_an_error(trials):
    args = ["--disallowedTools", "Skill(helper)"]
    output = trials.run("claude", load("claude", "helper"), DONE, args=args)
    assert ("not allowed to load" in output.error, output.retry) == (True, False)
    assert output.skills_used == []


def test_a_skill_whose_own_command_is_not_granted_is_graded_as_unused(trials):
    files = {"SKILL.md": File(b"---\nname: helper\ndescription: d\n---\n!`python3 -c pass`\n")}
    output = trials.run(
        "claude", load("claude", "helper"), DONE, target=lone_skill("helper", files)
    )
    assert (output.error, output.skills_used, len(output.denials)) == (None, [], 1)


@pytest.mark.parametrize(
    ("kind", "args"),
    [
        (
            "claude",
            "--permission-mode dontAsk --model sonnet --verbose --output-format json "
            "--setting-sources project --allowedTools Bash(date) --strict-mcp-config",
        ),
        (
            "codex",
            "-s read-only -m gpt-5.5 --json --skip-git-repo-check --ephemeral --ignore-rules",
        ),
    ],
)
def test_the_users_flags_win(trials, kind, args):
    steps = [load(kind, "helper"), Shell("touch a.txt"), DONE]
    output = trials.run(kind, *steps, args=args.split(), model="overruled")
    assert (output.error, output.skills_used, len(output.denials)) == (None, ["helper"], 1)
    assert "sonnet" in output.model or output.model == "gpt-5.5"
    assert not (trials.folder / "a.txt").exists()


def test_the_users_own_settings_and_allow_list_add_to_ours(trials):
    args = ["--settings", '{"effortLevel": "low"}', "--allowedTools", "Bash(python3 -c *)"]
    steps = [load("claude", "helper"), Shell("python3 -c pass"), Shell("touch a.txt"), DONE]
    output = trials.run("claude", *steps, args=args)
    assert (output.error, output.denials) == (None, None)


@both_clients
def test_in_bubblewrap_the_shell_is_free_and_the_home_folder_is_out_of_sight(trials, kind):
    (trials.home / "diary.txt").write_text("Dear diary")
    commands = [
        """python3 -c 'open("a.txt", "w").write("free")'""",
        "mkdir old && for n in 1 2; do echo $(date) > old/$n; done; rm -rf old; touch b.txt",
        f"cat {trials.home}/diary.txt ~/diary.txt",
    ]
    output = trials.run(kind, *map(Shell, commands), DONE, confined=True)
    assert (output.error, output.denials) == (None, None)
    assert (trials.folder / "a.txt").read_text() == "free"
    assert (trials.folder / "b.txt").exists()
    assert "No such file" in output.observations[-1]["output"]
    assert "Dear diary" not in trials.api.seen
