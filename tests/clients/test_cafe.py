"""The example plug-in, through the real Claude Code: a night mends its collision and proves it."""

import shutil

from tests.cafe import cli
from tests.clients.barista import serve
from tests.clients.offline import offline
from tests.support import CHECKOUT


def test_a_night_mends_the_collision_and_proves_it(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "examples/cafe/cafe", tmp_path / "cafe")
    monkeypatch.chdir(tmp_path)
    workspace = "--workspace", "workspaces/cafe"
    with offline(tmp_path / "offline", serve) as api:
        cli("start", "cafe", "--agent", "claude", "--yes")
        night = cli("run", *workspace, "--proposer", "claude", "--max-calls", 80, "--jobs", 2)
        final = cli("finalize", *workspace, "--output", "new", "--max-calls", 100, "--jobs", 2)
    assert [each["status"] for each in night["candidates"]] == ["nominated"]
    assert (final["outcome"], final["paired_outcomes"]["regressions"]) == ("passed", 0)
    changed = cli("diff", *workspace)["diff"]["paths"]
    assert changed == ["skills/order/SKILL.md", "skills/refund/SKILL.md"]
    assert all(text in api.seen for text in ("You want a large one.", "Ticket 17"))
    assert cli("audit", *workspace)["intact"]
