"""`cases add`, on conversations as Claude Code saves them. `clients/` tries every real client."""

import json

import pytest

import skillratchet
from skillratchet.agents.clients.history import conversations_at
from skillratchet.cases.readers.case_files import read_case_file
from tests.cases.runners.grading import AGENT, skill_at
from tests.support import cli, cli_text, codes, refused, tree, write

KEY = "sk-ant-api03-" + "Zq7Lw2" * 8
WRITER = """
import json, pathlib, re

def answer(request):
    text = request["input"]
    if not text.startswith("Turn the conversation"):
        return judge(request)
    with pathlib.Path(__file__).with_name("sent.log").open("a") as log:
        print(json.dumps(text), file=log)
    if "weather" in text:
        return '{"skip": "a new task"}'
    asked = re.search(r"next\\.\\]\\s+User: (.*)", text)[1]
    return json.dumps({"input": asked, "rubric": ["Says 80 C"], "should_trigger": True})
"""
LOAD = ("Skill", {"skill": "kitchen:tea"}, {})


def read(path, text):
    file = {"filePath": f"/home/ada/shop/{path}", "content": text, "numLines": 1, "totalLines": 1}
    return "Read", {"file_path": file["filePath"]}, {"file": file}


def chat(*steps):
    """Text is the user's, and a tuple is a tool's name, input and details."""
    lines = [{"type": "mode", "sessionId": "s"}]
    for number, step in enumerate(steps):
        line = {"type": "user", "sessionId": "s", "cwd": "/home/ada/shop"}
        if isinstance(step, str):
            lines.append({**line, "message": {"role": "user", "content": step}})
            continue
        use = {"type": "tool_use", "id": number, "name": step[0], "input": step[1]}
        result = {"type": "tool_result", "tool_use_id": number, "content": json.dumps(step[2])}
        lines.append({**line, "type": "assistant", "message": {"content": [use]}})
        lines.append({**line, "message": {"content": [result]}, "toolUseResult": step[2]})
    return "".join(json.dumps(line) + "\n" for line in lines)


CORRECTED = chat("Correct notes.txt.", LOAD, read("notes.txt", "Boil it."), "No, use 80 C.")


class Kitchen:
    def __init__(self, root):
        self.skill, self.history = skill_at(root / "tea"), root / "history"
        write(root / "writer/writer.py", AGENT.replace("def answer", "def judge") + WRITER)
        self.writer = write(
            root / "writer/a.json", {"kind": "python", "callable": "writer.py:answer"}
        )
        self.log = write(root / "writer/sent.log", "")

    def command(self, source, *flags):
        return "cases", "add", self.skill, "--from", source, "--writer", self.writer, *flags

    def add(self, text, *flags):
        return cli(*self.command(write(self.history / "a.jsonl", text), "--yes", *flags))

    def sent(self):
        return list(map(json.loads, self.log.read_text().splitlines()))


@pytest.fixture
def kitchen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEA_LOG", str(tmp_path / "writer/trials.log"))
    return Kitchen(tmp_path)


def test_a_correction_becomes_a_case_with_its_files_and_is_run(kitchen):
    result = kitchen.add(CORRECTED, "--agent", kitchen.writer, "--note", "Too hot")
    [case] = read_case_file(kitchen.skill / "evals/evals.json").cases
    assert (case.input, case.rubric, case.should_trigger) == (
        "Correct notes.txt.",
        ("Says 80 C",),
        None,
    )
    assert (case.contents, case.tags[0]) == ((("notes.txt", "Boil it."),), "model-labelled")
    assert (result["written"], result["cases"][0]["fails_today"]) == (1, False)
    assert "Too hot" in kitchen.sent()[0] and "ada" not in kitchen.sent()[0]
    again = kitchen.add(CORRECTED)
    assert (again["written"], again["calls"], "already" in again["skipped"][0]["reason"]) == (
        0,
        0,
        True,
    )


def test_nothing_is_sent_until_the_user_has_seen_it_and_agreed(kitchen):
    path, shown = write(kitchen.history / "a.jsonl", CORRECTED), []
    assert "User: No, use 80 C." in refused("usage_error", *kitchen.command(path))
    flags = {"history": path, "writer": kitchen.writer}
    with pytest.raises(skillratchet.Refusal, match="You said no"):
        skillratchet.add_cases(kitchen.skill, confirm=shown.append, **flags)
    assert (kitchen.sent(), list(tree(kitchen.skill))) == ([], ["SKILL.md"])
    skillratchet.add_cases(kitchen.skill, confirm=lambda _: True, **flags)
    assert shown[0].partition(":\n")[2].rpartition("\n\n")[0] in kitchen.sent()[0]
    assert "unasked" in refused("usage_error", "cases", "add", kitchen.skill, "--writer", "claude")


def test_no_secret_is_sent_or_saved(kitchen):
    keys = read(".env", "SHOP_PASSWORD=hunter2-for-tea\n")
    notes = read("notes.txt", f"Log in with hunter2-for-tea and {KEY}.")
    kitchen.add(chat(f"Use {KEY} on notes.txt.", LOAD, keys, notes, "No, use 80 C."))
    saved = (kitchen.skill / "evals/evals.json").read_text()
    for text in (kitchen.sent()[0], saved):
        assert "SECRET-REMOVED" in text
        assert "Zq7Lw2" not in text and "hunter2" not in text and ".env" not in text


def test_a_folder_gives_only_those_where_the_skill_was_corrected_or_missed(kitchen):
    for name, text in {
        "corrected": CORRECTED,
        "fork": CORRECTED,
        "missed": chat("How do I brew jasmine tea?"),
        "told": chat("Make me a drink.", "Use the tea skill.", LOAD),
        "thanked": chat("Brew tea.", LOAD, "Great, thanks!"),
        "moved-on": chat("Steep some tea.", LOAD, "How is the weather?"),
        "unrelated": chat("Mend my bicycle.", "No, the other wheel."),
        "edited": chat(
            "Mend the tea skill.", LOAD, ("Edit", {"file_path": "tea/SKILL.md"}, {}), "No."
        ),
        "subagents/a": chat("Brew oolong tea.", LOAD, "No."),
    }.items():
        write(kitchen.history / f"project/{name}.jsonl", text)
    write(kitchen.history / "settings.json", {"theme": "dark"})

    result = cli(*kitchen.command(kitchen.history, "--yes"))

    cases = {
        c.input: c.should_trigger for c in read_case_file(kitchen.skill / "evals/evals.json").cases
    }
    assert cases == {
        "Correct notes.txt.": None,
        "How do I brew jasmine tea?": True,
        "Make me a drink.": True,
    }
    assert (result["conversations"], len(kitchen.sent()), codes(result)) == (
        8,
        4,
        ["cases_not_tried"],
    )
    assert "a new task" in result["skipped"][0]["reason"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f'{text}{{"type": "user", "mess'.encode(),
        lambda text: text.replace("\n", "\n\n[1]\n", 1).encode() + b"\xff\x00\n",
        lambda text: text.replace("\n", f'\n{{"image": "{"A" * 9_000_000}"}}\n', 1).encode(),
    ],
)
def test_a_damaged_line_hides_no_other(tmp_path, saved):
    [conversation] = conversations_at(write(tmp_path / "a.jsonl", saved(CORRECTED)))
    assert [text for _, text in conversation.requests] == ["Correct notes.txt.", "No, use 80 C."]


def test_only_typed_words_are_the_users(tmp_path):
    text = chat(
        "<command-name>/compact</command-name>",
        "<task-notification>Done</task-notification>",
        "[Request interrupted by user]",
        "<system-reminder>Be good</system-reminder>Brew tea.",
    )
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Green."}}
    [conversation] = conversations_at(write(tmp_path / "a.jsonl", text + json.dumps(queued)))
    assert [text for _, text in conversation.requests] == ["Brew tea.", "Green."]


OWN = {"id": 1, "prompt": "Brew", "expectations": ["Is hot"], "notes": "mine"}


@pytest.mark.parametrize(
    ("name", "content", "flags", "written_to"),
    [
        ("evals/evals.json", {"skill_name": "tea", "evals": [OWN]}, (), "evals/evals.json"),
        ("evals/cases.jsonl", json.dumps({"input": "a", "expected": "b"}), (), "evals/cases.jsonl"),
        (
            "evals/cases.yaml",
            "# Mine\n- {input: a, expected: b}\n",
            ("--output", "tea/evals/cases.yaml"),
            "evals/cases.yaml",
        ),
        (
            "evals/eval.yaml",
            {"stimuli": [{"name": "a", "prompt": "b"}]},
            (),
            "evals/from-conversations.json",
        ),
    ],
)
def test_the_cases_that_were_there_stay_as_they_are(kitchen, name, content, flags, written_to):
    before = read_case_file(own := write(kitchen.skill / name, content)).cases
    result = kitchen.add(CORRECTED, *flags)
    assert result["output"].endswith(written_to)
    assert read_case_file(own).cases[:1] == before
    assert ("mine" in own.read_text().lower()) == ("mine" in str(content).lower())
    assert ("--cases" in result["next_step"]) == (name != written_to)


def test_a_file_that_is_no_conversation_is_refused(kitchen):
    path = write(kitchen.history / "notes.json", {"a": 1})
    assert "holds no conversation that Claude Code" in refused(
        "invalid_cases", *kitchen.command(path)
    )
    path = write(kitchen.history / "opencode.db", "not a database")
    assert "cannot be read" in refused("invalid_cases", *kitchen.command(path))


def test_the_terminal_says_what_was_added(kitchen):
    path = write(kitchen.history / "a.jsonl", CORRECTED)
    _, out, _ = cli_text(*kitchen.command(path, "--yes", "--format", "text"))
    assert "added 1 model-labelled case" in out and "Says 80 C" in out


@pytest.mark.parametrize(
    "written",
    [
        "DB_PASS=%s",
        "Note: export PGPASSWORD=%s",
        "db: {user: ada, password: %s}",
        '{"client_secret": "%s"}',
        "mysql --password %s",
        "My password is %s.",
    ],
)
def test_a_password_that_is_only_known_by_its_name_is_removed_everywhere(kitchen, written):
    secret, code = f"Autumn{len(written)}tea", "password = self.password\ntoken = load(path)"
    shell = "Bash", {"command": f"echo '{written % secret}'\nls"}, {}
    notes = read("notes.txt", f"Try {secret}.\n{code}")
    kitchen.add(chat(f"Put {secret} in notes.txt.", LOAD, notes, shell, "No, use 80 C."))
    [case] = read_case_file(saved := kitchen.skill / "evals/evals.json").cases
    assert secret not in kitchen.sent()[0] + saved.read_text()
    assert dict(case.contents) == {"notes.txt": f"Try SECRET-REMOVED.\n{code}"}


def test_another_correction_of_the_same_request_is_another_case(kitchen):
    kitchen.add(CORRECTED)
    assert kitchen.add(CORRECTED.replace("use 80 C", "keep the black tea"))["written"] == 1
    assert kitchen.add(CORRECTED + chat("Now the milk."))["written"] == 0


def test_a_frozen_suite_gets_no_case_and_none_is_added_twice(kitchen):
    kitchen.add(CORRECTED)
    cli("start", kitchen.skill, "--agent", kitchen.writer, "--judge", kitchen.writer, "--yes")
    assert kitchen.add(CORRECTED)["written"] == 0
    result = kitchen.add(CORRECTED.replace("Correct", "Mend"), "--agent", kitchen.writer)
    assert codes(result) == ["cases_kept_apart"]
    assert f"--judge {kitchen.writer} --cases" in result["next_step"]


def test_after_a_cap_no_conversation_is_paid_for_twice(kitchen):
    write(kitchen.history / "a.jsonl", CORRECTED)
    write(kitchen.history / "b.jsonl", CORRECTED.replace("Correct", "Mend"))
    command = kitchen.command(kitchen.history, "--yes", "--jobs", 1)
    assert cli_text(*command, "--max-calls", 1)[0] == 4
    result = json.loads(cli_text(*command)[1])
    assert (result["written"], result["calls"], len(kitchen.sent())) == (2, 1, 2)
