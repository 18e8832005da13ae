"""The CPU time and memory that `cases add` takes on 1 GB of each client's saved conversations.

python -m benchmarks.history_scan [MEGABYTES]

Every conversation uses the skill and corrects it, so each is a lead. The writer skips them all.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.whole_command import measure

SKILL = "---\nname: tea\ndescription: Brews tea.\n---\nSteep it.\n"
WRITER = {"kind": "command", "command": ["echo", '{"skip": "a benchmark"}']}
OUTPUT = "".join(f"line {n}: the kettle is warm, and the pot is not\n" for n in range(200))
READ = "cat .agents/skills/tea/SKILL.md"


def claude(turns):
    for number, (asked, output) in enumerate(turns):
        line = {"type": "user", "sessionId": "s", "cwd": "/shop"}
        use = {"type": "tool_use", "id": number, "name": "Bash", "input": {"command": READ}}
        result = {"type": "tool_result", "tool_use_id": number, "content": output}
        yield {**line, "message": {"content": asked}}
        yield {**line, "type": "assistant", "message": {"content": [use]}}
        yield {**line, "message": {"content": [result]}}


def codex(turns):
    yield {"type": "session_meta", "payload": {"cwd": "/shop", "history_mode": "paginated"}}
    for asked, output in turns:
        said = {"type": "UserMessage", "content": [{"type": "text", "text": asked}]}
        ran = {"type": "CommandExecution", "command": [READ], "aggregated_output": output}
        yield from ({"payload": {"type": "item_completed", "item": item}} for item in (said, ran))


def gemini(turns):
    yield {"sessionId": "s", "projectHash": "p"}
    for number, (asked, output) in enumerate(turns):
        result = [{"functionResponse": {"response": {"output": output}}}]
        call = {"name": "run_shell_command", "args": {"command": READ}, "status": "success"}
        yield {"id": f"u{number}", "type": "user", "content": asked}
        yield {"id": f"g{number}", "type": "gemini", "toolCalls": [{**call, "result": result}]}


def copilot(turns):
    yield {"type": "session.start", "data": {"context": {"cwd": "/shop"}}}
    for number, (asked, output) in enumerate(turns):
        call = {"toolCallId": number, "toolName": "bash", "arguments": {"command": READ}}
        end = {"toolCallId": number, "success": True, "result": {"content": output}}
        yield {"type": "user.message", "data": {"content": asked}}
        yield {"type": "tool.execution_start", "data": call}
        yield {"type": "tool.execution_complete", "data": end}


def save_lines(lines_of, folder, conversations):
    for number, turns in enumerate(conversations):
        with (folder / f"{number}.jsonl").open("w") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines_of(turns))


def save_database(folder, conversations):
    with closing(sqlite3.connect(folder / "opencode.db")) as database, database:
        database.executescript(
            "CREATE TABLE session (id, parent_id, directory, time_created);"
            "CREATE TABLE message (id, session_id, time_created, data);"
            "CREATE TABLE part (id, message_id, data);"
            "CREATE INDEX a ON message (session_id); CREATE INDEX b ON part (message_id);"
        )
        for session, turns in enumerate(conversations):
            database.execute("INSERT INTO session VALUES (?, NULL, '/shop', 0)", [session])
            for number, (asked, output) in enumerate(turns):
                name, state = f"{session}-{number}", {"input": {"command": READ}, "output": output}
                message = name, session, number, '{"role": "user"}'
                parts = {"type": "text", "text": asked}, {"type": "tool", "state": state}
                database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", message)
                rows = [(n, name, json.dumps(part)) for n, part in enumerate(parts)]
                database.executemany("INSERT INTO part VALUES (?, ?, ?)", rows)


def scan(client, megabytes, conversations):
    length = megabytes * 1_000_000 // len(OUTPUT) // conversations
    talks = (
        ((f"No, pot {number} needs {turn} minutes.", OUTPUT) for turn in range(length))
        for number in range(conversations)
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for each in ("tea", "history"):
            (folder / each).mkdir()
        (folder / "tea/SKILL.md").write_text(SKILL)
        (folder / "writer.json").write_text(json.dumps(WRITER))
        if lines_of := LINES.get(client):
            save_lines(lines_of, folder / "history", talks)
        else:
            save_database(folder / "history", talks)
        flags = "--from", "history", "--writer", "writer.json", "--yes"
        done = measure(folder, ["cases", "add", "tea", *flags])
    result = json.loads(done.output)
    assert (result["conversations"], result["calls"]) == (conversations, min(conversations, 10))
    return f"{done.cpu_seconds:.0f} s, {done.peak_megabytes:.0f} MB"


LINES = {"Claude Code": claude, "Codex": codex, "Gemini CLI": gemini, "Copilot CLI": copilot}

if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Client | 2,000 conversations | One conversation |\n|---|---|---|")
    for title in (*LINES, "OpenCode"):
        print(f"| {title} | {scan(title, size, 2000)} | {scan(title, size, 1)} |", flush=True)
