"""What a confined agent can see and do. Every file that it looks for is a marker made here."""

import os
import shutil
import sys
import venv
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from skillratchet.agents.interface import AgentTask
from skillratchet.agents.process import Processes
from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.base.errors import Refusal
from tests.nights import cases, endpoint, results
from tests.support import missing, write

MARKER = "marker-text"


def program(path, text):
    write(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


@pytest.fixture(scope="module")
def _bubblewrap():
    try:
        Sandbox().check()
    except Refusal as refusal:
        missing(refusal.message)


class Machine:
    """A home with an objective in it, and a trial's folder among others."""

    def __init__(self, root, monkeypatch):
        self.root, self.home, self.trial = root, root / "home", root / "trials" / "mine"
        self.base, self.skill = self.home / "objective", self.home / "skill"
        self.hidden, self.scripts = [self.base, self.skill], []
        self.setenv = monkeypatch.setenv
        for folder in (self.base, self.skill, self.trial):
            folder.mkdir(parents=True)
        self.setenv("HOME", str(self.home))
        self.on_the_path()

    def on_the_path(self, *folders):
        system = (Path(shutil.which("bwrap")).parent, "/usr/bin", "/bin")
        self.setenv("PATH", os.pathsep.join(map(str, (*folders, *system))))

    def run(self, *command, timeout_s=60, **shown):
        sandbox = Sandbox(hidden=tuple(self.hidden), scripts=tuple(self.scripts))
        with closing(Processes()) as processes:
            task = AgentTask(
                request={},
                folder=self.trial,
                base=self.base,
                timeout_s=timeout_s,
                processes=processes,
                sandbox=sandbox,
            )
            return task.run(list(map(str, command)), **shown)

    def says(self, *command, **shown):
        done = self.run(*command, **shown)
        assert done.status == 0, done.failure
        return done.stdout.strip()

    def sees(self, **shown):
        """The names of the markers that a search from inside finds."""
        search = f"grep -rls --exclude-dir=site-packages {MARKER} '{self.root}'; true"
        return {Path(line).name for line in self.says("sh", "-c", search, **shown).splitlines()}


@pytest.fixture
def machine(_bubblewrap, tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


def environment(folder):
    """A virtual environment. Gives its site-packages."""
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/python*/site-packages"))


def test_it_sees_its_own_folder_and_its_frozen_files(machine):
    for path in ("cases", "agent", "data/watched", "data/other", "../private", "../skill/live"):
        write(machine.base / path, MARKER)
    write(machine.trial / "given", MARKER)
    write(machine.trial.parent / "other" / "theirs", MARKER)
    machine.scripts += ["agent", "data/watched"]
    assert machine.sees() == {"given", "agent", "watched"}


def test_only_what_it_writes_in_its_own_folder_lasts(machine):
    script = write(machine.base / "agent", "frozen")
    tool = program(machine.home / "bin" / "tool", "true")
    machine.scripts.append("agent")
    machine.on_the_path(tool.parent)
    kept, gone = machine.trial / "made", [machine.home / "made", machine.trial.parent / "made"]
    machine.says("touch", kept, *gone)
    machine.says("mktemp")
    assert [path.exists() for path in (kept, *gone)] == [True, False, False]
    for path in (script, tool, tool.with_name("new")):
        assert "Read-only file system" in machine.run("touch", path).failure


def test_it_has_no_privileges_and_sees_no_other_process(machine):
    assert machine.says("grep", "CapEff", "/proc/self/status").split()[1].strip("0") == ""
    listed = machine.says("ls", "/proc").split()
    assert len([name for name in listed if name.isdigit()]) == 2  # bubblewrap and ls


def test_hidden_places_stay_hidden_inside_a_folder_that_is_shown(machine):
    """As when a project lies under /opt."""
    shown = machine.root / "opt"
    for path in ("project/cases/a", "project/.git/b", "c", "linked/d", "project/open"):
        write(shown / path, MARKER)
    machine.base = shown / "project" / "cases" / "objective"
    machine.trial = shown / "trials" / "mine"
    write(machine.base / "agent", MARKER)
    write(machine.trial / "given", MARKER)
    write(shown / "trials" / "other" / "e", MARKER)
    by_a_link = link(machine.home / "workspace", shown / "linked")
    machine.hidden += [shown / "project" / "cases", shown / "c", by_a_link, shown / "absent"]
    machine.on_the_path(shown)
    assert machine.sees() == {"open", "given"}
    machine.scripts.append("agent")
    assert machine.sees() == {"open", "given", "agent"}
    assert machine.run("touch", machine.base / "new").status == 1


def test_no_path_entry_or_link_shows_what_is_hidden(machine):
    home, base = machine.home, machine.base
    check, private = program(base / "bin" / "check", MARKER), write(home / "private.py", MARKER)
    write(base / "grade.py", MARKER)
    write(home / "notes" / "diary", MARKER)
    write(home / ".local" / "share" / "history", MARKER)
    for name, target in {"a": check, "b": private, "c": base, "d": home / "notes"}.items():
        link(home / ".local" / "bin" / name, target)
        link(machine.trial / name, target)
    link(base / "node_modules", base / "bin")
    write(base / "agent.js", "")
    machine.scripts.append("agent.js")
    entries = (base, base / "bin", link(home / "alias", base / "bin"), home, home / "notes")
    machine.on_the_path(*entries, home / ".local" / "bin", machine.root, ".")
    machine.setenv("PYTHONPATH", f"{base}:{home}")
    assert machine.sees() == set()
    with pytest.raises(Refusal, match="cannot be run inside the sandbox"):
        machine.run(machine.trial / "a")


def test_a_caller_can_show_more(machine):
    login, state = write(machine.home / ".client" / "login", MARKER), machine.root / "state"
    write(login.with_name("history"), MARKER)
    state.mkdir()
    shown = {"readable": [login, machine.home / "absent"], "writable": [state]}
    assert machine.sees(**shown) == {"login"}
    assert machine.run("touch", state / "made", login, **shown).status == 1
    assert (state / "made").exists()


@pytest.mark.parametrize("place", ["objective/.venv", "objective", ".virtualenvs/work"])
def test_a_virtual_environment_works_wherever_it_is(machine, place):
    folder = machine.home / place
    write(environment(folder) / "library.py", "print('imported')")
    write(machine.base / "cases", MARKER)
    assert machine.says(folder / "bin" / "python", "-m", "library") == "imported"
    machine.on_the_path(folder / "bin")
    assert machine.says("sh", "-c", "python -m library") == "imported"
    assert machine.sees() == set()


def test_editable_installs_show_their_package_and_no_more(machine):
    base, packages = machine.base, environment(machine.base / ".venv")
    for package in ("src/first", "second", "third", "../project/fourth"):
        write(base / package / "__init__.py", "")
    write(machine.home / "project" / "pyproject.toml", "")
    for path in ("grade.py", "tests/__init__.py", "../project/.env", "../skill/scripts/live.py"):
        write(base / path, MARKER)
    write(packages / "__editable__.first-1.0.pth", f"{base / 'src'}\n")
    write(packages / "_second.pth", str(base))
    write(packages / "__editable___third_finder.py", f"MAPPING = {{'third': '{base}/third'}}")
    write(packages / "fourth.pth", str(machine.home / "project"))
    write(packages / "scripts.pth", str(machine.skill / "scripts"))
    machine.on_the_path(base / ".venv" / "bin")
    machine.says("python", "-c", "import first, second, third, fourth")
    assert machine.sees() == set()


@pytest.mark.parametrize(
    ("entry", "real", "needs", "sign"),
    [
        (".pyenv/shims", ".pyenv/shims/tool", ".pyenv/versions/3/data", ""),
        ("conda/envs/a/bin", "conda/envs/a/bin/tool", "conda/envs/a/share/data", "conda-meta/x"),
        (".nvm/v1/bin", ".nvm/v1/lib/node_modules/a/cli", ".nvm/v1/lib/node_modules/b/data", ""),
        ("c/node_modules/.bin", "c/node_modules/a/bin/cli", "c/node_modules/b/data", ""),
        (".local/bin", ".local/share/tool/versions/1", ".local/bin/data", ""),
        (".local/bin", "pipx/tool/bin/tool", "pipx/tool/lib/data", ""),
        ("tools", "tools/tool", "", ""),
    ],
    ids=["pyenv", "conda", "nvm", "npm", "one file", "pipx", "a folder of scripts"],
)
def test_programs_installed_in_the_home_folder_run(machine, entry, real, needs, sign):
    home = machine.home
    program(home / real, f"cat {write(home / needs, 'ran')}" if needs else "echo ran")
    if not (home / entry / "tool").exists():
        link(home / entry / "tool", home / real)
    if sign:
        write((home / entry).parent / sign, "")
    write(home / "private", MARKER)
    machine.on_the_path(home / entry)
    assert machine.says("tool") == machine.says("sh", "-c", "tool") == "ran"
    assert machine.sees() == set()


def test_a_frozen_script_gets_its_interpreter_and_packages(machine):
    base = machine.base
    packaged = write(base / "node_modules" / "library" / "index.js", "found")
    interpreter = program(machine.home / "runtime" / "run", f"cat {packaged}")
    write(base / "agent.js", f"#!{interpreter}\n").chmod(0o755)
    machine.scripts.append("agent.js")
    assert machine.says(base / "agent.js") == "found"


def test_folders_may_be_reached_through_links(machine):
    write(machine.base / "agent", "frozen")
    machine.scripts.append("agent")
    machine.base = link(machine.root / "objective", machine.base)
    machine.trial = link(machine.root / "scratch", machine.trial.parent) / "mine"
    machine.says("cp", machine.base / "agent", machine.trial / "copy")
    assert (machine.trial / "copy").read_text() == "frozen"


def test_the_network_and_certificates_are_there(machine):
    bundle = write(machine.home / "company.pem", "certificate")
    machine.setenv("SSL_CERT_FILE", str(bundle))
    assert machine.says("cat", bundle) == "certificate"
    code = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], b'{}').read().decode())"
    with endpoint(lambda request: (200, {}, "hello")) as (url, _):
        by_name = url.replace("127.0.0.1", "localhost")
        assert machine.says(sys.executable, "-c", code, by_name) == "hello"


def test_a_time_out_ends_even_a_daemon_that_hides(machine):
    seconds = f"120.{os.getpid()}"
    script = f"(env -i setsid sleep {seconds} &); sleep {seconds}"
    assert machine.run("sh", "-c", script, timeout_s=0.5).status is None
    left = [p for p in psutil.process_iter(["cmdline"]) if seconds in (p.info["cmdline"] or [])]
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(left, 3)[1])


PEEKING = """
import json, os, re, sys
from pathlib import Path

def answer(request):
    root, folder = Path(os.environ["WORLD"]), Path.cwd()
    assert [path.name for path in root.iterdir()] == ["agent.py"]
    assert list(folder.parent.iterdir()) == [folder]
    Path.home().joinpath("once").touch(exist_ok=False)
    topic = request["input"].split()[0]
    return f"about {topic}" if topic in Path(request["skill_dir"], "SKILL.md").read_text() else "no"

if __name__ == "__main__":
    print(answer(json.load(sys.stdin)))
"""
AGENTS = {
    "command": {"kind": "command", "command": [sys.executable, "agent.py"]},
    "python": {"kind": "python", "callable": "agent.py:answer"},
}


@pytest.fixture
def confined(make_world, tmp_path, monkeypatch):
    def make(kind, code=PEEKING):
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
        world = make_world(rows=cases()[15:25], agent=AGENTS[kind], sandbox="bubblewrap", retries=0)
        write(world.root / "agent.py", code)
        return world

    return make


@pytest.mark.usefixtures("_bubblewrap")
@pytest.mark.parametrize("kind", AGENTS)
def test_a_confined_night_accepts_a_good_edit(confined, kind):
    world = confined(kind)
    world.offer("a", "Know topic2.")
    assert results(world.run("--jobs", 2)) == [("accepted", "validation")]


@pytest.mark.usefixtures("_bubblewrap")
@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("command", "import helper"),
        ("python", "import helper"),
        ("python", "def answer(request): import helper"),
    ],
)
def test_a_file_that_is_out_of_sight_is_explained(confined, kind, code):
    world = confined(kind, code)
    write(world.root / "helper.py", "")
    message = world.begin().do("evaluate", status=4)["error"]["message"]
    assert "No module named 'helper'" in message and "`evaluation.watch`" in message


@pytest.fixture(params=["missing", "forbidden", "not Linux"])
def obstacle(request, tmp_path, monkeypatch):
    """Words of the cause and of the mend."""
    if request.param != "not Linux" and sys.platform != "linux":
        pytest.skip("bubblewrap is for Linux")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    if request.param == "missing":
        return "bwrap is not on PATH", "Install the package"
    if request.param == "forbidden":
        cause = "bwrap: setting up uid map: Permission denied"
        program(tmp_path / "bin" / "bwrap", f"echo '{cause}' >&2; exit 1")
        return cause, "Allow user namespaces"
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    return "it needs Linux, and this is Darwin", "Run on Linux"


UNCONFINED = "open(__file__ + '.ran', 'w')"


def test_a_sandbox_that_cannot_start_is_refused_before_any_call(confined, obstacle):
    world = confined("command", UNCONFINED).begin()
    error = world.do("evaluate", status=2)["error"]
    assert error["code"] == "sandbox_unavailable"
    assert all(words in error["message"] for words in obstacle)
    assert not (world.root / "agent.py.ran").exists()


@pytest.mark.parametrize("kind", AGENTS)
def test_a_worker_that_cannot_confine_runs_and_scores_nothing(
    confined, obstacle, monkeypatch, kind
):
    monkeypatch.setattr(Sandbox, "check", lambda self: None)  # as when the worker is elsewhere
    world = confined(kind, UNCONFINED).begin()
    message = world.do("evaluate", status=4)["error"]["message"]
    assert all(words in message for words in obstacle)
    assert not (world.root / "agent.py.ran").exists()
