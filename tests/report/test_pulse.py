"""What a night publishes as it runs: its pulse, its standing, and the terminal's panel."""

import io
import subprocess
import threading

import pytest
from rich.cells import cell_len
from rich.console import Console

from skillratchet import Experiment, Listener, Options
from skillratchet.contracts.calls import Allowance, EditTrend, SearchStanding
from skillratchet.report.live import publisher
from skillratchet.report.live.publisher import read_pulse, standing_of
from skillratchet.report.terminal.progress_panel import Display
from skillratchet.workspace.handle import Workspace
from tests.nights import cases
from tests.pools import offer_topics, pool_world
from tests.report.watching import until
from tests.support import needs_git, write


@pytest.fixture(autouse=True)
def _quick_pulse(monkeypatch):
    monkeypatch.setattr(publisher, "BEAT_S", 0.01)


def evaluate(world, on_result, **caps):
    class Hook(Listener):
        def progress(self, label, done, total, calls, cost):
            on_result(done)

    return Experiment(world.workspace, options=Options(listener=Hook(), **caps)).evaluate()


@pytest.mark.parametrize(("flag", "cap"), [(5, 5), (500, 97)])
def test_the_pulse_has_the_tighter_cap_and_goes_when_the_work_is_done(make_world, flag, cap):
    """The objective allows 103 calls, of which the final test needs 6."""
    world = make_world(rows=cases()[10:13] + cases()[60:63], objective={"max_calls": 103}).begin()
    seen = []

    def look(done):
        until(lambda: (pulse := read_pulse(world.workspace)) and pulse.reading.done == done)
        reading = read_pulse(world.workspace).reading
        seen.append((reading.label, reading.total, reading.calls, reading.max_calls))

    evaluate(world, look, max_calls=flag)
    assert seen == [("validation", 3, calls, cap) for calls in (1, 2, 3)]
    assert not (world.workspace / ".live").exists()
    assert "pulse" not in [thread.name for thread in threading.enumerate()]


@needs_git
def test_a_pulse_that_is_left_behind_is_seen_by_neither_git_nor_the_audit(make_world):
    world = make_world(rows=cases()[10:13]).begin()

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(world, interrupt)
    assert read_pulse(world.workspace).failure == "interrupted"
    audit = world.do("audit")
    assert (audit["findings"], audit["leftovers"]) == ([], [])
    script = "git init -q && git add --all && git ls-files && git status --porcelain"
    listed = subprocess.check_output(script, shell=True, cwd=world.workspace, text=True)
    assert ("ledger.jsonl" in listed, ".live" in listed) == (True, False)
    world.do("evaluate")
    assert read_pulse(world.workspace) is None


@pytest.mark.parametrize("obstacle", ["file", "link"])
def test_a_pulse_that_cannot_be_written_stops_nothing(make_world, obstacle):
    world = make_world(rows=cases()[10:13]).begin()
    world.set(sleep=0.03)
    theirs = write(world.root / "elsewhere/pulse.json", "theirs")
    if obstacle == "file":
        write(world.workspace / ".live", "in the way")
    else:
        (world.workspace / ".live").symlink_to(theirs.parent)
    assert world.do("evaluate")["calls"] == 3
    assert [path.read_text() for path in theirs.parent.iterdir()] == ["theirs"]


def test_a_night_tells_its_listener_how_the_edits_move(make_world):
    world, heard = pool_world(make_world), []
    offer_topics(world, 2, 3)
    world.offer("harm", "Now forget topic0 and forget topic1.")

    class Follower(Listener):
        def note_standing(self, standing):
            heard.append(standing)

    experiment = Experiment(
        world.workspace, world.skill, Options(listener=Follower(), max_calls=280)
    )
    night = experiment.run(world.objective, candidates=world.root / "ideas")
    assert [(each.edits, each.untested) for each in heard if not each.rounds][-1] == ([], 3)
    first, second = (next(each for each in heard if each.rounds == n) for n in (1, 2))
    before = {edit.id: edit.effect for edit in first.edits}
    assert [edit.gains for edit in second.edits] == [[before[e.id], e.effect] for e in second.edits]
    assert [edit.rise for edit in second.edits] == [e.effect - before[e.id] for e in second.edits]
    latest = standing_of(Workspace(world.workspace)).edits
    assert {e.id: e.effect for e in latest} == {e.id: e.effect for e in night.edits}
    assert second.edits[-1].hypothesis == "harm"


def trend(number, *gains, state="testing", hypothesis="An idea"):
    rise = gains[-1] - gains[-2] if gains[1:] else None
    fields = {"hypothesis": hypothesis, "state": state, "gains": gains, "rise": rise}
    return EditTrend(id=f"e000{number}", effect=gains[-1], **fields)


STANDING = SearchStanding(
    metric="task_success_rate",
    best_candidate_id="c0002",
    first_score=0.52,
    best_score=0.61,
    rounds=2,
    untested=0,
    edits=[
        trend(1, 0.03, 0.042, state="in_draft", hypothesis="[bold]\x1b[2J\n" + "長い" * 80),
        trend(2, 0.02),
        trend(3, 0.01, 0.01),
        trend(4, 0, 0),
        trend(5, 0.01, -0.005),
        trend(6, -0.02, -0.11, state="rejected"),
    ],
)


def night_on(stream, **screen):
    now = [0]
    console = Console(file=stream, **screen)
    display = Display(console, lambda: now[0])
    display.note_allowance(Allowance(calls=2000, cost=50))
    display.note_standing(STANDING)
    display.note_step("pool 3", 32)
    now[0] = 60
    display.progress("pool 3", 1, 4, 100, 1.5)
    return console, display


def drawn(stream=None, **screen):
    console, display = night_on(stream or io.StringIO(), **screen)
    with console.capture() as capture:
        console.print(display.drawing())
    return [line.rstrip() for line in capture.get().splitlines()]


def test_the_panel_has_the_step_the_caps_the_best_and_the_edits():
    step, *lines = drawn(width=80, height=24)
    assert "Testing the pool's edits, round 3" in step
    assert step.endswith("1/4  about 3 min left")
    assert lines.pop(3).startswith("  e0001  +4.2 ▲ 1.2 (in the draft) [bold]\\x1b[2J 長い")
    assert lines == [
        "  100 of 2,000 calls, $1.50 of $50.00, about 19 min to the cap",
        "  Best so far: c0002, 52.0% to 61.0% on validation cases",
        "  Edits' estimated effects, in points (the first and last of 6):",
        "  e0002  +2.0       An idea",
        "  e0003  +1.0       An idea",
        "  e0005  -0.5 ▼ 1.5 An idea",
        "  e0006 -11.0 ▼ 9.0 (rejected) An idea",
    ]


@pytest.mark.parametrize(("width", "height"), [(20, 24), (30, 24), (45, 24), (80, 6)])
def test_the_panel_fits_a_small_terminal(width, height):
    lines = drawn(width=width, height=height)
    assert (max(map(cell_len, lines)) <= width, len(lines) < height) == (True, True)
    assert ("1/4" in lines[0], "100 of 2,000 calls" in lines[1]) == (True, True)
    assert any("e0006" in line for line in lines) == (height > 6)


def test_a_terminal_that_knows_only_ascii_gets_plain_arrows():
    lines = drawn(io.TextIOWrapper(io.BytesIO(), "ascii"), width=80, height=24)
    assert "  e0005  -0.5 v 1.5 An idea" in lines


def test_a_log_gets_the_night_in_one_plain_line():
    _, display = night_on(stream := io.StringIO(), width=40)
    display.log_if_due()
    assert stream.getvalue() == (
        "Testing the pool's edits, round 3: 1 of 4, about 3 min left. 100 of 2,000 calls, $1.50 of "
        "$50.00, about 19 min to the cap. Best so far: c0002, 52.0% to 61.0% on validation cases.\n"
    )
