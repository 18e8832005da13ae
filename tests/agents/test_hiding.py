"""Each means of hiding keeps a program from the hidden places, and from nothing else."""

import os
import shutil
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from skillratchet.agents.interface import AgentTask
from skillratchet.agents.process import Processes
from skillratchet.agents.python_callable import PythonFunction
from skillratchet.agents.sandbox import hiding
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.base.errors import Refusal
from skillratchet.contracts.evaluation import PythonAgent
from tests.confinement import require_hiding
from tests.support import missing, write

SECRET = "marker-text"


class Project:
    def __init__(self, root):
        self.root, self.trial = root / "project", root / "trials/mine"
        self.trial.mkdir(parents=True)
        self.folder = write(self.root / "skill/evals/cases.json", SECRET).parent
        self.file = write(self.root / "key.csv", SECRET)
        self.hiding = Hiding() | [self.folder, self.file, self.root / "not-there"]

    def task(self, processes, **request):
        return AgentTask(
            request=request,
            folder=self.trial,
            base=self.root,
            timeout_s=60,
            processes=processes,
            hiding=self.hiding,
        )

    def run(self, *command):
        with closing(Processes()) as processes:
            return self.task(processes).run(list(map(str, command)))

    def shell(self, script):
        return self.run("sh", "-c", f"cd '{self.root}'; {script}").stdout


@pytest.fixture(params=["_bubblewrap", "_namespace", "_landlock"])
def project(request, tmp_path, monkeypatch):
    if request.param == "_bubblewrap":
        require_hiding()
    monkeypatch.setattr(hiding, "_wrappers", lambda: [getattr(hiding, request.param)])
    try:
        Hiding().check()
    except Refusal as refusal:
        missing(refusal.message)
    return Project(tmp_path)


def test_no_path_leads_to_a_hidden_file(project):
    (project.root / "link").symlink_to(project.folder)
    cached = write(hiding.cache_root() / "checks/calls.jsonl", SECRET)
    through_us = f"/proc/{os.getpid()}/root{project.file}"
    paths = f"key.csv skill/evals/* link/* skill/../key.csv {through_us} '{cached}'"
    assert project.shell(f"cat {paths}; grep -r {SECRET} .; echo end") == "end\n"


def test_a_loaded_function_keeps_no_view_from_an_earlier_call(project):
    reader = "import subprocess\ndef read(r): return subprocess.getoutput(f'cat {r[\"input\"]}')"
    write(project.root / "agent.py", reader)
    agent = PythonFunction(PythonAgent(kind="python", callable="agent.py:read"))
    with closing(Processes()) as processes, closing(agent):
        task = project.task(processes, input=str(project.file))
        views = None, project.hiding, Hiding() | [project.folder], project.hiding, None
        seen = [SECRET in agent.run(replace(task, hiding=view)).text for view in views]
    assert seen == [True, False, True, False, True]


def test_all_else_can_be_read_and_written(project):
    for name in ("agent.py", "skill/SKILL.md", "data/rates.csv"):
        write(project.root / name, f"{name}\n")
    script = "cat agent.py skill/SKILL.md data/*; echo new >data/made; cat data/made; id -u"
    expected = ["agent.py", "skill/SKILL.md", "data/rates.csv", "new", str(os.getuid())]
    assert project.shell(script).split() == expected
    assert project.run("sh", "-c", "mkdir a; echo own >a/b; mv a/b c; cat c").stdout == "own\n"


@pytest.mark.parametrize(
    "change",
    ["mv key.csv free.csv", "ln key.csv free.csv", "mv skill/evals skill/free", "mv skill free"],
)
def test_one_trial_cannot_free_a_file_for_the_next(project, change):
    project.shell(f"{change}; rm -rf key.csv skill/evals")
    assert project.shell(f"grep -r {SECRET} .") == ""
    assert (project.file.read_text(), (project.folder / "cases.json").read_text()) == (SECRET,) * 2


def test_a_program_ends_as_it_would_with_no_sandbox(project):
    done = project.run("sh", "-c", "pwd; yes | head -1; exit 7")
    assert (done.status, done.stdout, done.stderr) == (7, f"{project.trial}\ny\n", "")
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        project.run("no-such-program")


def test_an_error_about_a_hidden_file_says_why(project):
    done = project.run(sys.executable, "-c", f"open({str(project.folder / 'cases.json')!r})")
    assert "are hidden from it" in done.failure


def test_a_sandbox_that_starts_but_hides_nothing_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(hiding, "_wrappers", lambda: [lambda places: []])
    with pytest.raises(Refusal, match=r"can be read.*--no-sandbox") as refused:
        Project(tmp_path).hiding.check()
    assert refused.value.code == "sandbox_unavailable"


def test_the_next_means_is_tried_when_one_cannot_start(project, monkeypatch):
    [working] = hiding._wrappers()
    monkeypatch.setattr(hiding, "_wrappers", lambda: [lambda places: ["/no/bwrap"], working])
    assert project.shell("cat key.csv; echo end") == "end\n"


def test_seatbelt_is_given_each_path_as_a_parameter(tmp_path, monkeypatch):
    """The stand-in for `sandbox-exec` hides nothing, so the canary must refuse it too."""
    script = f'printf "%s\\n" "$@" >{tmp_path}/words; until [ "$1" = -- ]; do shift; done; shift'
    program = write(tmp_path / "sandbox-exec", f'#!{shutil.which("sh")}\n{script}; exec "$@"')
    program.chmod(0o755)
    monkeypatch.setattr(hiding, "_SEATBELT", str(program))
    monkeypatch.setattr(hiding.platform, "system", lambda: "Darwin")
    awkward = write(tmp_path / 'a ") (allow default/key', SECRET)
    with pytest.raises(Refusal, match="can be read"):
        (Hiding() | [awkward]).check()
    words = (tmp_path / "words").read_text().splitlines()
    [name] = (word.partition("=")[0] for word in words if word.endswith(f"={awkward}"))
    profile = words[words.index("-p") + 1]
    assert f'(deny file-read-data file-write* file-link (subpath (param "{name}")))' in profile
    assert str(tmp_path) not in profile
