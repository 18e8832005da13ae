"""However `cases grow` ends early, the same command pays for no reply again."""

import errno
import os
import stat
import subprocess
import sys

import pytest

from skillratchet import Options, Refusal
from skillratchet.workspace import disk
from skillratchet.workspace.disk import cache_root
from tests.cases.grow.garden import WRITER, Garden, task, tasks
from tests.support import CHECKOUT, tree, write

BATCHES = [tasks(start, start + 10) for start in (0, 10, 20, 30)]
ONE_BY_ONE = Options(jobs=1)


def asked(garden):
    """The batches that were asked for since the last look."""
    paths = sorted(garden.root.glob("writer/prompt-*"))
    for path in paths:
        path.unlink()
    return [int(path.stem.partition("-")[2]) for path in paths]


def unfinished():
    return list(cache_root().glob("unfinished/*"))


def test_after_a_kill_the_file_is_what_an_unbroken_run_writes(garden):
    kill = "if number == 2: import os; os.kill(int((here / 'pid').read_text()), 9)\nreplies ="
    write(garden.root / "writer/writer.py", WRITER.replace("replies =", kill, 1))
    garden.replies(*BATCHES)
    flags = garden.flags("--to", "43", "--jobs", "1")
    with subprocess.Popen([sys.executable, CHECKOUT / "optimize_skill.py", *flags]) as process:
        write(garden.root / "writer/pid", str(process.pid))
    assert (process.returncode, asked(garden)) == (-9, [0, 1, 2])
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in unfinished()] == [0o700]
    write(garden.root / "writer/writer.py", WRITER)
    assert (garden.grow(*BATCHES, to=43).calls, asked(garden), unfinished()) == (2, [2, 3], [])
    garden.grow(*BATCHES, to=43, output=(unbroken := garden.root / "unbroken.yaml"))
    assert garden.output.read_bytes() == unbroken.read_bytes()


@pytest.mark.parametrize(
    ("second", "options"), [(None, ONE_BY_ONE), (BATCHES[1], Options(max_calls=1))]
)
def test_after_an_outage_or_a_cap_its_own_files_are_replaced(garden, second, options):
    first = [task(99, files={"data.csv": "1"}), *BATCHES[0][1:]]
    short = garden.grow(first, second, to=23, options=options)
    assert "The same command carries on" in short.warnings[0].message
    asked(garden)
    result = garden.grow(*BATCHES, to=23)
    assert (result.written, result.output, asked(garden)) == (20, str(garden.output), [1])
    assert sorted(tree(garden.output.parent)) == ["grown-files/001/data.csv", "grown.yaml"]
    with pytest.raises(Refusal, match="already exists"):
        garden.grow(*BATCHES, to=33)


def test_a_project_that_was_moved_keeps_its_replies(tmp_path):
    Garden(tmp_path / "old").grow(*BATCHES, to=23, options=Options(max_calls=1))
    moved = Garden((tmp_path / "old").rename(tmp_path / "new"))
    assert asked(moved) == [0]
    assert (moved.grow(*BATCHES, to=23).written, asked(moved)) == (20, [1])


def test_no_verdict_of_the_judge_is_paid_for_again(tmp_path):
    garden = Garden(tmp_path, [{"input": "Greet me.", "rubric": ["Greets"]}])
    agent = garden.judge()
    first = [task(1, rubric=["Is brief"]), task(2, rubric=["Names a price"])]
    assert garden.grow(first, to=3, judge=agent, options=Options(max_calls=4)).written == 1
    result = garden.grow(first, [task(3, rubric=["Names a day"])], to=3, judge=agent)
    assert (result.written, result.dropped, result.calls) == (2, 1, 3)


def test_a_file_that_was_edited_meanwhile_is_never_replaced(garden):
    garden.grow(*BATCHES, options=Options(max_calls=1))
    write(garden.output, edited := garden.output.read_text() + "# Checked.\n")
    with pytest.raises(Refusal, match="already exists"):
        garden.grow(*BATCHES)
    assert garden.output.read_text() == edited


def test_a_kept_draft_that_held_a_secret_is_dropped_again(garden):
    leak = task(99, expected="ghp_" + "k4Xm" * 9)
    garden.grow([leak, *BATCHES[0]], options=Options(max_calls=1))
    assert garden.grow(*BATCHES).dropped_by_reason == {"unsafe": 1}


@pytest.mark.parametrize(("is_full_at_first", "paid"), [(True, []), (False, [0, 1])])
def test_a_full_disk_loses_nothing(garden, monkeypatch, is_full_at_first, paid):
    garden.output.parent.mkdir()
    create = disk._create

    def create_if_there_is_room(path, *more):
        if path.parent == garden.output.parent and (is_full_at_first or garden.prompts()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        create(path, *more)

    with monkeypatch.context() as patch, pytest.raises(Refusal, match="No space left"):
        patch.setattr(disk, "_create", create_if_there_is_room)
        garden.grow(*BATCHES, to=23)
    assert asked(garden) == paid
    assert garden.grow(*BATCHES, to=23).calls == 2 - len(paid)


def test_with_no_cache_the_replies_are_kept_beside_the_file(garden, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(garden.seeds))
    garden.output.parent.mkdir()
    garden.grow(*BATCHES, to=23, options=Options(max_calls=1))
    assert garden.grow(*BATCHES, to=23).calls == 1
    assert os.listdir(garden.output.parent) == ["grown.yaml"]
