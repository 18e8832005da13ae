"""A journal that has outgrown one file."""

import json
import shutil

import pytest

from skillratchet.base import limits
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import JournalEntry, Reply
from skillratchet.workspace import disk
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal
from tests.audit.independent_checker import check
from tests.nights import World, cases
from tests.support import CHECKOUT, cli, reseal, write

ROWS = [row for row in cases() if row["id"].endswith(("-0", "-1"))]
GOOD = "Know topic2, topic3, topic4, topic5 and topic6."
SMALL = 5000


@pytest.fixture(autouse=True)
def _small_files(monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_FILE_BYTES", SMALL)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("segments"), rows=ROWS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "JOURNAL_FILE_BYTES", SMALL)
        patch.setenv("WORLD", str(world.root))
        world.offer("a", GOOD)
        while world.run("--max-calls", 13)["stop_reason"] == "max_calls":
            pass
    return world


@pytest.fixture
def copy(original, tmp_path):
    return original.clone(tmp_path / "ws")


def files(root):
    return [root / "calls.jsonl", *sorted(root.glob("calls/*.jsonl"))]


def lines(root):
    return [line for path in files(root) for line in path.read_bytes().splitlines()]


def open_file(root):
    """The number of the file that the next call goes into."""
    return 1 + sum(b'"closes_file"' in line for line in lines(root))


def call(number, size=0):
    return JournalEntry(
        **dict.fromkeys(("purpose", "harness_fingerprint", "agent_fingerprint", "time"), ""),
        **dict.fromkeys(("case_id", "trial", "skill_fingerprint")),
        key=str(number),
        role="proposer",
        metered=True,
        attempt=1,
        reply=Reply(output=str(number).ljust(size)),
    )


def said(journal):
    return [int(entry.reply.output) for entry in journal.entries]


def finding(lab):
    [found] = lab.do("audit", status=3)["findings"]
    return found["place"], found["message"]


def test_a_night_that_pauses_across_files_makes_each_call_once(original):
    root = original.workspace
    assert len(files(root)) > 3
    assert max(path.stat().st_size for path in files(root)) < SMALL + 1000
    assert len(lines(root)) == len(original.calls()) == 40
    audit = original.do("audit")
    assert (audit["intact"], audit["leftovers"]) == (True, [])
    assert check(root) == (original.state()["best_fingerprint"], 1)


def test_a_zip_gives_the_same_audit_page_and_table(original, tmp_path):
    archive = shutil.make_archive(tmp_path / "zipped", "zip", original.workspace)
    assert cli("audit", "--workspace", archive)["intact"]
    cli("report", "--workspace", archive, "--output", tmp_path / "r.html", "--include-text")
    assert all(f"about topic{n}" in (tmp_path / "r.html").read_text() for n in range(7))
    cli("export", "observations", archive, "--output", tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_text().count(",repair,") == 10


def test_a_successor_starts_a_journal_of_its_own(original, tmp_path):
    new = tmp_path / "next"
    cli("init", "--workspace", new, "--from", original.workspace, "--objective", original.objective)
    assert not list(new.glob("calls*"))
    assert cli("audit", "--workspace", new)["intact"]


@pytest.mark.parametrize("position", [0, 1, -1])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: None,
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b'"attempt":1', b'"attempt":2', 1),
        lambda data: b'"attempt":2'.join(data.rsplit(b'"attempt":1', 1)),
        lambda data: data.replace(b'"attempt":1', b'"attempt":1,"novel":1', 1),
        lambda data: data.partition(b"\n")[2],
        lambda data: data + b"junk\n",
    ],
    ids=["gone", "empty", "torn", "crlf", "first", "last", "new key", "line gone", "junk"],
)
def test_damage_is_found_and_its_file_is_named(copy, position, damage):
    path = files(copy.workspace)[position]
    name, changed = path.relative_to(copy.workspace).as_posix(), damage(path.read_bytes())
    path.unlink() if changed is None else write(path, changed)
    place, message = finding(copy)
    assert place == name
    assert message.startswith(f"{name} {'is missing' if changed is None else 'was changed'}")
    assert name in copy.refused("ledger_damaged", "disputes")


@pytest.mark.parametrize("gap", [1, 5])
def test_a_file_that_nothing_leads_to_is_refused_and_left_alone(copy, gap):
    name = f"calls/{open_file(copy.workspace) + gap:04d}.jsonl"
    shutil.copy(copy.workspace / "calls/0002.jsonl", copy.workspace / name)
    assert finding(copy)[0] == name
    assert f"move {name} away" in copy.refused("ledger_damaged", "disputes")
    (copy.workspace / name).rename(copy.workspace / f"{name}.bak")
    write(copy.workspace / "calls/.DS_Store", "")
    assert copy.do("audit")["intact"]


def test_files_that_were_joined_are_refused(copy):
    write(copy.workspace / "calls.jsonl", b"\n".join([*lines(copy.workspace), b""]))
    shutil.rmtree(copy.workspace / "calls")
    assert "goes on after its closing line" in finding(copy)[1]


def test_a_charge_says_that_there_are_more_files_and_the_audit_checks_it(copy):
    def forget(events):
        charges = [event["data"] for event in events if event["event"] == "calls_charged"]
        assert charges[-1]["journal_file"] == open_file(copy.workspace)
        del charges[0]["journal_file"]

    reseal(copy.ledger, forget)
    assert "other calls than it counts" in finding(copy)[1]


def test_a_call_at_fault_is_named_by_its_own_file_and_line(copy):
    journal, last = Workspace(copy.workspace).journal(), lines(copy.workspace)[-1]
    again = JournalEntry.model_validate_json(last).model_copy(update={"closes_file": None})
    journal.append(again.model_copy(update={"purpose": "c0009 validation", "key": "new"}))
    path = files(copy.workspace)[-1]
    assert finding(copy)[0] == f"calls/{path.name}, line {len(path.read_bytes().splitlines())}"


def test_a_kill_anywhere_near_the_edge_loses_only_the_unfinished_line(tmp_path):
    whole = tmp_path / "whole"
    whole.mkdir()
    journal = Journal(whole, None)
    for number in range(5):
        journal.append(call(number, SMALL // 2))
    parts = {path.relative_to(whole): path.read_bytes() for path in files(whole)}
    assert [data.count(b"\n") for data in parts.values()] == [2, 2, 1]
    ends = [entry.place for entry in journal.entries]
    for number, place in enumerate(ends):
        for written in (None, 0, 1, place.size - 1):
            root = tmp_path / f"{number}-{written}"
            root.mkdir()
            for name, data in list(parts.items())[: place.segment.number - 1]:
                write(root / name, data)
            if written is not None or place.offset:
                data = place.segment.path.read_bytes()[: place.offset + (written or 0)]
                write(root / place.segment.name, data)
            resumed = Journal(root, None)
            assert said(resumed) == list(range(number))
            for later in range(number, 5):
                resumed.append(call(later, SMALL // 2))
            assert {name: (root / name).read_bytes() for name in parts} == parts
            assert resumed.charge() == journal.charge()


def test_a_night_killed_after_a_roll_over_is_charged_by_the_next(make_world):
    world = make_world(rows=ROWS)
    world.offer("a", GOOD)
    world.run("--max-calls", 25)
    reseal(world.ledger, lambda events: events.pop())
    [leftover] = world.do("audit")["leftovers"]
    assert (leftover["code"], leftover["place"][:6]) == ("calls_uncharged", "calls/")
    world.run()
    assert len(world.calls()) == Workspace(world.workspace).state.progress.calls == 40
    assert world.do("audit")["leftovers"] == []


def test_a_line_written_just_before_an_interrupt_is_charged(world, monkeypatch):
    workspace, append = Workspace(world.begin().workspace), disk.append

    def interrupted(*arguments):
        append(*arguments)
        raise KeyboardInterrupt

    journal = workspace.journal()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(disk, "append", interrupted)
        journal.append(call(0, SMALL))
    for _ in range(2):
        workspace.charge(journal)
    assert (workspace.state.progress.calls, len(workspace.records)) == (1, 2)
    assert world.do("audit")["leftovers"] == []


def test_a_reply_that_changes_under_an_open_journal_is_not_given_back(tmp_path):
    journal = Journal(tmp_path, None)
    journal.append(call(7))
    write(tmp_path / "calls.jsonl", call(8).to_bytes() + b"\n")
    with pytest.raises(Refusal, match="changed while this command ran"):
        said(journal)


def test_a_call_from_a_newer_version_is_no_damage(world):
    line = canonical({**call(0).to_json(), "novel": 1}) + b"\n"
    write(world.begin().workspace / "calls.jsonl", line)
    assert "'novel'" in world.refused("upgrade_required", "audit")


def test_a_released_journal_past_the_limit_is_closed_by_its_next_call(make_world, tmp_path):
    world = make_world("exact")
    shutil.unpack_archive(min(CHECKOUT.glob("tests/fixtures/nights/*.zip")), tmp_path)
    first = world.workspace / "calls.jsonl"
    paid = first.read_bytes()
    assert len(paid) > 2 * SMALL
    assert world.do("audit")["intact"]
    world.run()
    assert first.read_bytes().removeprefix(paid).count(b"\n") == 1
    keys = [json.loads(line)["key"] for line in lines(world.workspace)]
    assert len(keys) == len(set(keys)) == paid.count(b"\n") + len(world.calls())
    assert world.do("audit")["intact"]
