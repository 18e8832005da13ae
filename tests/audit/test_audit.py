import json
import shutil
import subprocess

import pytest

from tests.support import NOISE, OBJECTIVE, needs_git, reseal, tree, write


@pytest.fixture
def busy(lab):
    """An acceptance, a rejection, and c0003 still staged."""
    (lab.skill / "scripts/tool.py").chmod(0o755)
    lab.init_with_results()
    lab.attempt_with_results()
    lab.attempt_with_results(NOISE)
    lab.stage()
    return lab


def findings(lab, *flags):
    result = lab.do("audit", *flags, status=3)
    assert not result["intact"]
    return [(finding["code"], finding["place"]) for finding in result["findings"]]


@pytest.mark.parametrize(
    ("file", "code", "place"),
    [
        ("snapshots/baseline/SKILL.md", "snapshot_drift", "snapshots/baseline"),
        ("snapshots/best/extra.md", "snapshot_drift", "snapshots/best"),
        ("candidates/c0003/skill/SKILL.md", "candidate_drift", "candidates/c0003/skill"),
        ("objective.json", "objective_drift", "objective.json"),
    ],
)
def test_a_tampered_copy_is_refused_and_repair_keeps_it(busy, file, code, place):
    history, content = busy.ledger.read_bytes(), json.dumps({**OBJECTIVE, "min_delta": 0})
    write(busy.workspace / file, content)
    assert place in busy.refused(code, "decide", "--candidate-id", "c0003", *busy.results())
    assert findings(busy) == [(code, place)]
    busy.do("checkout", "best", "--output", busy.path())
    assert busy.do("audit", "--repair")["intact"]
    assert content.encode() in tree(busy.workspace / "quarantine").values()
    assert busy.ledger.read_bytes() == history
    assert busy.do("audit")["findings"] == []


def test_every_object_matters(busy):
    objects = sorted(busy.workspace.glob("objects/*/*"))
    assert len(objects) > 15
    for path in objects:
        content, place = path.read_bytes(), path.relative_to(busy.workspace).as_posix()
        write(path, content + b" ")
        assert place in [found for _, found in findings(busy)]
        path.unlink()
        assert place in [found for _, found in findings(busy)]
        write(path, content)


def test_every_ledger_line_matters(busy):
    head, lines = busy.do("audit")["head"], busy.ledger.read_bytes().splitlines(keepends=True)
    flags = busy.stage_flags()
    for n, line in enumerate(lines):
        edits = [[line.replace(b'"time":"2', b'"time":"1')], [line, line], [b"junk\n"]]
        for edit in edits + [[]] * (n + 1 < len(lines)):
            busy.ledger.write_bytes(b"".join([*lines[:n], *edit, *lines[n + 1 :]]))
            assert [code for code, _ in findings(busy)] == ["ledger_damaged"]
            assert "ledger.jsonl, line" in busy.refused("ledger_damaged", "stage", *flags)
    busy.ledger.write_bytes(b"".join(lines[:-1]))
    assert busy.do("audit")["intact"]
    assert findings(busy, "--expect-head", head) == [("head_mismatch", "ledger.jsonl")]
    busy.ledger.unlink()
    busy.refused("ledger_damaged", "status")


def promote(lines):
    lines[4]["event"] = "candidate_accepted"
    lines[4]["data"]["decision"]["accepted"] = True
    del lines[5:]


@pytest.mark.parametrize(
    ("forge", "line"),
    [
        (promote, 5),
        (lambda lines: lines[2]["data"]["decision"]["statistics"].update(p_value=1e-30), 3),
        (lambda lines: lines[4]["data"]["decision"]["paired_outcomes"].update(repairs=30), 5),
        (lambda lines: lines[1]["data"]["diff"].update(added_lines=0), 2),
        (lambda lines: lines[5]["data"]["candidate"].update(fingerprint="0" * 64), 6),
        (lambda lines: lines[0]["data"].update(metrics={"task_success_rate": 0.1}), 1),
    ],
)
def test_a_forgery_with_a_mended_chain_is_caught(busy, forge, line):
    reseal(busy.ledger, forge)
    assert findings(busy, "--repair")[0] == ("replay_mismatch", f"ledger.jsonl, line {line}")


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines[-1].update(event="candidate_screened_twice"),
        lambda lines: lines[-1].update(format=99),
        lambda lines: lines[-1]["data"].update(novelty=1),
    ],
)
def test_a_newer_workspace_asks_for_an_upgrade(busy, change):
    reseal(busy.ledger, change)
    for command in ("status", "audit"):
        busy.refused("upgrade_required", command)


@needs_git
def test_a_zipped_or_cloned_workspace_is_whole(busy):
    expected = busy.do("status")
    unzipped, cloned = busy.neighbour("a/unzipped"), busy.neighbour("b/cloned")
    shutil.unpack_archive(
        shutil.make_archive(busy.path(), "zip", busy.workspace), unzipped.workspace
    )
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "core.autocrlf=true"]
    for step in (["init"], ["add", "."], ["commit", "-m", "w"], ["clone", ".", cloned.workspace]):
        subprocess.run([*git, *step], cwd=busy.workspace, check=True, capture_output=True)
    assert not (cloned.workspace / "snapshots").exists()
    assert not any(
        str(busy.root).encode() in content for content in tree(unzipped.workspace).values()
    )
    for moved in (unzipped, cloned):
        before = tree(moved.workspace)
        assert moved.do("audit", "--expect-head", expected["head"])["intact"]
        assert moved.state() == expected["state"]
        assert tree(moved.workspace) == before
        assert moved.do("decide", "--candidate-id", "c0003", *moved.results())["accepted"]
        assert (moved.workspace / "snapshots/baseline/scripts/tool.py").stat().st_mode & 0o100
