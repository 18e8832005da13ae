"""A conversation that each real client saved becomes a case that runs."""

import json
import os
import subprocess

import skillratchet
from tests.cases.runners.grading import AGENT, skill_at
from tests.cases.test_from_history import WRITER
from tests.clients.mock_api import Say, Shell
from tests.clients.offline import offline
from tests.clients.trials import SKILLS_FOLDER, all_clients, load, view
from tests.support import write

ASKED, CORRECTION = "Correct the time in notes.txt.", "No, green tea needs 80 C."
COMMANDS = {
    "claude": ("claude --allowedTools Bash,Skill,Read", "--continue", "-p"),
    "codex": (
        "codex exec",
        "resume --last",
        "--skip-git-repo-check -c sandbox_mode=workspace-write",
    ),
    "gemini": ("gemini --approval-mode yolo", "--resume latest", "-p"),
    "opencode": ("opencode run --pure --auto", "--continue", ""),
    "copilot": ("copilot --allow-all-tools --no-auto-update", "--continue", "-p"),
}
"""The start, what goes on with the last conversation, and what comes before the user's words."""
QUIET = {
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    **{
        f"OPENCODE_DISABLE_{name}": "1"
        for name in ("AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    },
}
HISTORY = {"claude": ".claude/projects", "opencode": ".local/share/opencode"}


@all_clients
def test_a_saved_conversation_becomes_a_case_that_runs(tmp_path, kind):
    project = tmp_path / "client/home/shop"

    def model(request):
        if CORRECTION in request.text or not (request.tools or kind == "codex"):
            return Say("You are right.")
        steps = [
            load(kind, "tea"),
            view(kind, project / "notes.txt"),
            Shell("echo Boil. >notes.txt"),
        ]
        return [*steps, Say("Boil it.")][min(len(request.results), 3)]

    write(tmp_path / "writer/writer.py", AGENT.replace("def answer", "def judge") + WRITER)
    writer = write(tmp_path / "writer/a.json", {"kind": "python", "callable": "writer.py:answer"})
    with offline(tmp_path / "client", model):
        skill = skill_at(project / SKILLS_FOLDER[kind] / "tea")
        write(project / "notes.txt", "Steep for an hour.\n")
        start, again, last = COMMANDS[kind]
        for words, text in ((f"{start} {last}", ASKED), (f"{start} {again} {last}", CORRECTION)):
            subprocess.run(
                [*words.split(), text],
                cwd=project,
                env={**os.environ, **QUIET, "PWD": str(project)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=120,
            )
        os.environ["TEA_LOG"] = str(tmp_path / "trials.log")
        history = project.parent / HISTORY.get(kind, f".{kind}")
        result = skillratchet.add_cases(
            skill, history=history, writer=writer, agent=writer, yes=True
        )

    [case] = result.cases
    trial = json.loads((tmp_path / "trials.log").read_text())
    assert (case.input, case.fails_today, result.conversations) == (ASKED, False, 1)
    assert trial["files"] == {"notes.txt": "Steep for an hour.\n"}
    assert f"User: {CORRECTION}" in (tmp_path / "writer/sent.log").read_text()
