"""`view` over HTTP: what it serves and refuses, and how it stays out of a night's way."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from html import escape
from unittest.mock import Mock
from urllib.parse import urlsplit

import jsonschema
import psutil
import pytest

from skillratchet import Experiment, Refusal, view
from skillratchet.api import report_api
from skillratchet.contracts.calls import Pulse
from skillratchet.report.live import watcher
from skillratchet.report.live.publisher import write_pulse
from skillratchet.report.live.watcher import Rebuilder
from skillratchet.report.sentences.activity import Pacer
from skillratchet.workspace.disk import locked
from skillratchet.workspace.journal import only_caller
from tests.nights import AGENT, cases
from tests.report.watching import MARKUP, ask, page_with, until
from tests.support import CHECKOUT, cli, refused, tree, write


@pytest.fixture(autouse=True)
def _short_quiet_spell(monkeypatch):
    monkeypatch.setattr(watcher, "SETTLE_S", 0.05)


@pytest.fixture
def audits(monkeypatch):
    """The audit that each rebuild of a page was given: True if intact, and None if it had none."""
    seen, build = [], watcher.build_report

    def recording(workspace, audit, **more):
        seen.append(audit and audit.intact)
        return build(workspace, audit, **more)

    monkeypatch.setattr(watcher, "build_report", recording)
    return seen


def beat(root, age=0, **changes):
    """A pulse as from this process."""
    mine = {"pid": os.getpid(), "process_started": psutil.Process().create_time()}
    reading = Pacer(time.monotonic).reading()
    write_pulse(root, Pulse(time=time.time() - age, reading=reading, **mine | changes))


def test_the_command_prints_its_address_at_once_and_ends_in_good_order(improved):
    command = [sys.executable, CHECKOUT / "optimize_skill.py", *improved.args("view")]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as child:
        try:
            result = json.loads(child.stdout.readline())
            jsonschema.validate(result, cli("schema", "view-output")["schema"])
            assert "No run is active" in page_with(result["url"], "c0001")
            process = psutil.Process(child.pid)
            listening = [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
            assert listening == [("127.0.0.1", urlsplit(result["url"]).port)]
            assert process.nice() == min(19, psutil.Process().nice() + 10)
        finally:
            child.send_signal(signal.SIGINT)
        assert (*child.communicate(), child.returncode) == (b"", b"", 0)


def test_it_answers_only_reads_of_its_own_pages_under_its_own_name(started):
    secret = write(started.root / "secret.txt", "not for the browser")
    with Experiment(started.workspace).view() as served:
        url, port = served.url, urlsplit(served.url).port
        for host in (f"127.0.0.1:{port}", f"LocalHost:{port}", "localhost:9000"):
            assert ask(url, host=host).status == 200
        for host in ("", f"example.test:{port}", "localhost.example.test", "a@localhost", ":"):
            for path in ("/", "/live"):
                answer = ask(url, path, host=host)
                assert (answer.status, "<" in answer.text) == (403, False)
        for method in ("POST", "PUT", "DELETE", "PATCH", "OPTIONS"):
            answer = ask(url, method=method)
            assert (answer.status, answer.headers["Allow"]) == (405, "GET, HEAD")
        outside = ["/../secret.txt", "/%2e%2e/secret.txt", "/..%5csecret.txt", str(secret)]
        for path in (*outside, "/ledger.jsonl", "/.live/pulse.json", "/1/", "/%00", "/%ff"):
            assert ask(url, path)[::2] == (404, "There is no such page.\n")
        assert ask(url, f"/?workspace={secret}").text == ask(url).text
        head = ask(url, method="HEAD")
        assert (head.status, head.text, head.headers["Cache-Control"]) == (200, "", "no-store")
        assert head.headers["X-Content-Type-Options"] == "nosniff"
        assert "frame-ancestors 'none'" in head.headers["Content-Security-Policy"]
        assert "Access-Control-Allow-Origin" not in head.headers
    with pytest.raises(ConnectionRefusedError):
        ask(url)


def test_nothing_answers_without_the_token(improved):
    roots = [improved.workspace, improved.clone("other").workspace]
    with view(roots) as served, view(roots[0]) as another:
        server, token = served.url.removesuffix("/").rsplit("/", 1)
        assert len(token) >= 32
        wrong = ["", f"/{token[:-1]}", f"/{token}x", "/%ff", urlsplit(another.url).path[:-1]]
        for start in wrong:
            for page in ("/", "/live", "/1/", "/1/live", f"/?token={token}", "/favicon.ico"):
                answer = ask(server, start + page)
                assert answer[::2] == (403, "Open the whole address that `view` printed.\n")
        assert ask(server, f"/{token}").headers["Location"] == f"/{token}/"
        page = ask(served.url, "/1/")
        assert (page.status, page.headers["Referrer-Policy"]) == (200, "no-referrer")
        assert (token in page.text, "Set-Cookie" in page.headers) == (False, False)


def test_it_writes_nothing_and_needs_no_lock(improved):
    root = improved.workspace

    def on_disk():
        return tree(root), {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}

    with only_caller(root), locked(root / ".lock"):
        before = on_disk()
        with view(root) as served:
            page_with(served.url, "c0001")
        assert on_disk() == before


def test_it_rebuilds_only_after_a_change_and_for_someone_who_looks(started, audits):
    with view(started.workspace) as served:
        started.attempt()
        assert audits == []
        page_with(served.url, "c0001")
        for _ in range(10):
            time.sleep(0.05)
            ask(served.url, "/live")
        assert audits == [True]
        started.stage()
        page_with(served.url, "c0002")
        assert audits == [True, True]


def test_a_large_workspace_is_shown_before_it_is_audited(improved, audits, monkeypatch):
    monkeypatch.setattr(watcher, "QUICK_AUDIT_BYTES", 0)
    with view(improved.workspace) as served:
        assert "c0001" in ask(served.url).text
        assert audits == [None]
        until(lambda: ask(served.url, "/live") and True in audits)
    assert audits == [None, True]


def test_rebuilds_go_one_at_a_time_and_rest_while_a_night_runs(started, monkeypatch):
    begun, release = [], threading.Event()

    def slow(self):
        begun.append(self)
        release.wait()
        while time.thread_time() < 0.01 * len(begun):
            pass

    monkeypatch.setattr(watcher.Watch, "refresh", slow)
    monkeypatch.setattr(watcher, "REST_PER_WORK", 10**6)
    roots = [started.workspace, started.clone("other").workspace]
    with view(roots) as served:
        try:
            answers = [ask(served.url, "/live").text for _ in range(2)]
            assert (len(begun), answers[1].count("Being read")) == (1, 2)
            for root in roots:
                beat(root)
        finally:
            release.set()
        for _ in range(3):
            ask(served.url)
        assert len(begun) == len({*begun}) == 2


def test_what_a_night_has_half_written_is_never_called_damage(improved, audits):
    root = improved.workspace
    beat(root)
    with (root / "ledger.jsonl").open("ab") as ledger:
        ledger.write(b'{"data":{"cand')
    write(root / "calls.jsonl", '{"agent_fing')
    write(root / "snapshots/best/SKILL.md", "half")
    with view(root) as served:
        assert "Running" in page_with(served.url, "c0001")
        assert audits == [None]
        shutil.rmtree(root / ".live")
        page_with(served.url, "audit --repair")
        assert audits == [None, False]


def test_a_writer_with_no_pulse_gets_time_to_finish(improved, audits, monkeypatch):
    copy, audit = improved.workspace / "snapshots/best/SKILL.md", report_api.audit
    whole = copy.read_bytes()
    write(copy, "half")

    def overtaken(root):
        found = audit(root)
        if not found.intact:
            write(copy, whole)
        return found

    monkeypatch.setattr(report_api, "audit", overtaken)
    with view(improved.workspace) as served:
        until(lambda: ask(served.url) and True in audits)
    assert audits == [None, True]


def test_damage_that_comes_later_is_shown_and_so_is_its_repair(improved):
    ledger = improved.workspace / "ledger.jsonl"
    whole = ledger.read_bytes()
    with view(improved.workspace) as served:
        page_with(served.url, "c0001")
        write(ledger, whole.replace(b"c0001", b"c0009", 1))
        page_with(served.url, "ledger.jsonl, line 2: it was changed")
        assert "line 2" in refused("ledger_damaged", *improved.args("view"))
        write(ledger, whole)
        page_with(served.url, "c0001")


@pytest.mark.parametrize(
    ("pulse", "said"),
    [
        ({}, "Running"),
        ({"process_started": 1}, "Running"),
        ({"age": 100}, "Not responding"),
        ({"age": 100, "process_started": 1}, "The last run died"),
        ({"failure": "agent_unavailable"}, "The agent stopped answering"),
        ({"failure": "<b>"}, "with the error &lt;b&gt;"),
        (b'{"pid": 1', "No run is active"),
    ],
)
def test_it_says_whether_a_run_is_alive(started, pulse, said):
    with view(started.workspace) as served:
        if isinstance(pulse, bytes):
            write(started.workspace / ".live/pulse.json", pulse)
        else:
            beat(started.workspace, **pulse)
        assert said in ask(served.url, "/live").text


def test_bad_input_is_refused_before_anything_is_served(started):
    assert "--workspace" in refused("usage_error", "view")
    assert "65,535" in refused("usage_error", *started.args("view", "--port", 70000))
    absent = [started.root / name for name in ("a", "b")]
    assert "add --wait" in refused("invalid_workspace", "view", *absent)
    broken = write(started.root / "broken.zip", "not a zip")
    assert "sound zip" in refused("invalid_workspace", "view", broken, "--wait")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in refused(
            "io_error", *started.args("view", "--port", port)
        )
    with pytest.raises(Refusal, match="at least one"), view([]):
        pass


def test_it_waits_for_a_workspace_without_creating_it(lab):
    with view(lab.workspace, wait=True) as served:
        page_with(served.url, "once it is there")
        assert not lab.workspace.exists()
        lab.init()
        lab.stage()
        page_with(served.url, "c0001")


def test_a_table_has_a_row_for_each_workspace_whatever_its_state(improved):
    named = improved.clone("a<b>&").workspace
    beat(named)
    zipped = shutil.make_archive(improved.root / "sent", "zip", named)
    damaged = improved.clone("damaged").workspace
    write(damaged / "ledger.jsonl", "garbage\n")
    broken = write(improved.root / "broken.zip", "not a zip")
    with view([named, zipped, damaged, improved.root / "absent", broken, named]) as served:
        assert [notice.code for notice in served.warnings] == ["unreadable_workspace"] * 3
        table = until(lambda: "Being read" not in (text := ask(served.url).text) and text)
        rows = table.split('<tr id="workspace-')[1:]
        said = ["Running", "No run is active", "line 1", "Not there yet", "sound zip"]
        assert [words in row for words, row in zip(said, rows, strict=True)] == [True] * 5
        assert (escape(str(named)) in rows[0], "a<b>" in table) == (True, False)
        for number in (1, 2):
            assert f'href="{number}/"' in rows[number - 1]
            assert "All experiments" in page_with(served.url, "c0001", f"/{number}/")
        assert ask(served.url, "/6/").status == 404


def test_held_out_text_needs_the_flag_and_users_text_stays_text(make_world):
    world = make_world(rows=cases()[:40] + cases()[60:70])
    world.offer("idea", "Know topic2, topic3 and topic4.")
    write(world.root / "ideas/idea.txt", MARKUP)
    write(world.root / "agent.py", AGENT.replace('"no idea"', 'request["input"]'))
    assert world.run()["accepted_candidates"] == 1
    world.do("finalize", "--output", world.path())
    for include_text in (False, True):
        with view(world.workspace, include_text=include_text) as served:
            page = page_with(served.url, "c0001")
        assert ("heldword" in page, "finalword" in page) == (include_text, False)
        assert ("&lt;img src=x" in page, "<img" in page) == (True, False)
        assert page.count('id="live"') == 1


def test_the_rest_after_a_rebuild_ends_with_the_night(monkeypatch):
    monkeypatch.setattr("skillratchet.report.live.watcher.REST_PER_WORK", 1e12)
    watch, rebuilder = Mock(), Rebuilder()
    for is_at_work, refreshes in ((True, 1), (True, 1), (False, 2)):
        watch.presence.return_value.is_at_work = is_at_work
        rebuilder.look_at([watch], 60)
        assert watch.refresh.call_count == refreshes
    rebuilder.close()
