"""The example's whole night, through each real client, judged by the files alone."""

import json
import shutil
import subprocess
import sys
import time

from tests.clients.mock_api import Fail
from tests.clients.offline import offline, require_clients
from tests.clients.reader import follow_the_skill
from tests.clients.trials import both_clients
from tests.support import CHECKOUT, cli, cli_text, write

DECIDED = [("accepted", 0.8), ("rejected", -1.0)]


def night(tmp_path, kind, more=""):
    example = shutil.copytree(CHECKOUT / "examples/expenses", tmp_path / "expenses")
    objective = example / "objective.yaml"
    write(objective, objective.read_text().replace("kind: claude", f"kind: {kind}") + more)
    return [
        *("run", "--workspace", tmp_path / "ws", "--skill-root", example / "expense-report"),
        *("--objective", objective, "--candidates", example / "edits"),
    ]


def decisions(printed):
    return [(each["status"], each["gain"]) for each in json.loads(printed)["candidates"]]


@both_clients
def test_the_good_edit_is_accepted_and_the_bad_one_rejected(tmp_path, kind):
    require_clients()
    command = [sys.executable, "-m", "tests.clients", "optimize-skill", *night(tmp_path, kind)]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert decisions(done.stdout) == DECIDED
    audit = cli("audit", "--workspace", tmp_path / "ws")
    assert (audit["intact"], audit["warnings"]) == (True, [])
    cli("checkout", "best", "--workspace", tmp_path / "ws", "--output", tmp_path / "best")
    best = (tmp_path / "best/SKILL.md").read_text()
    assert ("--european" in best, "--whole" in best) == (True, False)


def test_a_confined_night_that_meets_a_usage_limit_ends_and_resumes(tmp_path):
    arguments = [*night(tmp_path, "codex", "  sandbox: bubblewrap\n"), "--max-minutes", "30"]
    limit = Fail(429, {"type": "usage_limit_reached", "resets_at": int(time.time()) + 86400})

    def model(request):
        return limit if len(api.requests) > 12 else follow_the_skill(request)

    with offline(tmp_path / "offline", model) as api:
        _, out, err = cli_text(*arguments)
        assert "usage limit" in out + err
        assert "rejected" not in err
        api.model = follow_the_skill
        status, out, err = cli_text(*arguments)
    assert (status, decisions(out)) == (0, DECIDED), err
    assert cli("audit", "--workspace", tmp_path / "ws")["intact"]
