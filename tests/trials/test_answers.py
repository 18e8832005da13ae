"""With no flag set, neither a trial nor a proposer finds the answers, wherever they are kept."""

import json
import shutil
import sys
import venv

import pytest
import yaml

from skillratchet.agents.sandbox import hiding
from skillratchet.cases.answer_places import SharedAnswers, Surroundings
from tests.confinement import require_hiding
from tests.support import cli, cli_text, codes, write, write_rows

# It notes each file that it can read and that holds an answer or the word `needed`.
SPY = """
import json, os, re, sys
from pathlib import Path

request, top = json.load(sys.stdin), Path(os.environ["WORLD"])
roots = {top / "project": "", request["skill_dir"]: "copy:"}
if "case_id" in request:
    roots[".."] = "near:"
with (top / "log/seen").open("a") as log:
    for root, name in roots.items():
        for folder, _, files in os.walk(root):
            for path in (Path(folder, file) for file in files):
                try:
                    if re.search(rb"answer-[0-9]|neede[d]", path.read_bytes()):
                        print(name + os.path.relpath(path, root), file=log)
                except OSError:
                    pass
print(json.dumps({"output": "no idea", "done": True}))
"""
HEAD = "---\nname: parcels\ndescription: Finds parcels. Use it for any parcel.\n---\n"
WORDS = [
    "amber",
    "basil",
    "cedar",
    "delta",
    "ember",
    "fjord",
    "grove",
    "heron",
    "ivory",
    "jetty",
    "kelp",
    "larch",
]
ROWS = [
    {"id": f"c{n}", "input": f"Where is {word} {WORDS[n * 5 % 12]}?", "expected": f"answer-{n}x"}
    for n, word in enumerate(WORDS)
]
KEY = {row["input"]: row["expected"] for row in ROWS}
SPLIT = [{**row, "split": ("train", "validation", "test")[n % 3]} for n, row in enumerate(ROWS)]


class Project:
    def __init__(self, top):
        self.top, self.root = top, top / "project"
        self.skill = self.root / "skills/parcels"
        write(self.skill / "SKILL.md", HEAD + "Answer.\n")
        write(top / "log/seen", "")
        self.spy = [sys.executable, "-S", str(write(top / "agent/spy.py", SPY))]
        self.agent = write(top / "agent/agent.json", {"kind": "command", "command": self.spy})

    def seen(self):
        """Since it was last asked. What lies near a trial is named without that trial's folder."""
        lines = (self.top / "log/seen").read_text().splitlines()
        write(self.top / "log/seen", "")
        return {line for line in lines if not line.startswith("near:") or "/skills/" not in line}

    def check(self, *flags, edit="More.\n"):
        old = shutil.copytree(self.skill, self.root / "old/parcels")
        write(self.skill / "SKILL.md", (old / "SKILL.md").read_text() + edit)
        words = "--against", old, "--agent", self.agent, "--trials", 1, *flags
        status, out, err = cli_text("check", self.skill, *words)
        assert (self.top / "log/seen").exists() and status != 2, out + err
        return json.loads(out)

    def start(self, *flags):
        return cli("start", self.skill, "--agent", self.agent, "--yes", *flags)

    def init(self, cases, **evaluation):
        agent = json.loads(self.agent.read_text())
        keys = {"cases": cases, "agent": agent, "grader": {"kind": "exact"}, **evaluation}
        objective = write(self.root / "objective.json", {"evaluation": keys})
        flags = "--skill-root", self.skill, "--objective", objective
        return cli("init", "--workspace", "ws", *flags)

    def night(self, workspace="ws"):
        proposer = " ".join(map(repr, self.spy))
        return cli("run", "--workspace", workspace, "--proposer-command", proposer)


@pytest.fixture
def project(tmp_path, monkeypatch):
    require_hiding()
    made = Project(tmp_path)
    monkeypatch.setenv("WORLD", str(tmp_path))
    monkeypatch.chdir(made.root)
    return made


def test_a_night_sees_no_cases_copies_workspaces_or_history_but_sees_the_rest(project):
    write(project.skill / "evals/cases.json", SPLIT)
    shutil.copytree(project.skill, project.root / "ideas/one")
    write(project.root / "ideas/one/evals/cases.json", SPLIT[:5])
    write(project.root / "backup/saved.json", SPLIT)
    write(project.root / "splits/test.json", SPLIT[2::3])
    write(project.root / ".git/objects/pack", "answer-1")
    write(project.root / "data/rates.csv", "needed")
    project.start("--workspace", "elsewhere/earlier")
    project.start()
    project.seen()
    night = project.night("workspaces/parcels")
    assert project.seen() == {"data/rates.csv"}
    assert "answers_in_sight" not in codes(night)


def test_a_work_trees_history_is_hidden_where_it_really_is(project):
    write(project.skill / "evals/cases.json", ROWS[:1])
    write(project.root / "main.git/objects/pack", "answer-1")
    write(project.root / "main.git/worktrees/one/commondir", "../..\n")
    write(project.skill.parent / ".git", f"gitdir: {project.root}/main.git/worktrees/one\n")
    project.check()
    assert project.seen() == set()


@pytest.mark.parametrize("folder", ["eval/", "tests/cases/", "references/", ""])
def test_the_case_file_and_a_key_beside_it_are_withheld_from_any_folder(project, folder):
    cases = write(project.skill / f"{folder}mine.json", ROWS[:3])
    write(project.skill / f"{folder}last-run.json", KEY)
    project.check("--cases", cases, edit=f"See {folder}last-run.json and {folder}mine.json.\n")
    assert project.seen() == set()


def test_files_that_the_baseline_works_with_stay_though_the_cases_lie_beside_them(project):
    write(project.skill / "SKILL.md", HEAD + "The rates are in data/.\n")
    write(project.skill / "data/rates.csv", "needed")
    project.check("--cases", write(project.skill / "data/cases.json", ROWS[:1]))
    assert {name for name in project.seen() if name.startswith("copy:")} == {"copy:data/rates.csv"}


def test_a_hidden_file_reaches_no_trial_even_if_named_or_graded_beside_it(project):
    write(project.skill / "SKILL.md", HEAD + "Compare with golden/key.txt.\n")
    write(project.skill / "golden/key.txt", "answer-1")
    check = {"kind": "command", "command": ["grep", "-q", "answer", "golden/key.txt"]}
    row = {"hidden_files": ["golden/key.txt"], "checks": [check | {"verdict": "exit_status"}]}
    row["checks"].append({"kind": "contains", "expected": "no idea"})
    write(project.skill / "evals/cases.json", [row | {"input": word} for word in WORDS[:3]])
    [skill] = project.check("--jobs", 3)["skills"]
    assert (project.seen(), skill["candidate_score"]) == (set(), 1)
    assert list(hiding.grading_area().iterdir()) == []


def test_an_agent_that_lives_among_the_cases_keeps_its_own_files(project):
    folder = write(project.skill / "evals/cases.json", ROWS[:1]).parent
    write(folder / "prompt.txt", "needed")
    write(folder / "spy.py", f"open({str(folder / 'prompt.txt')!r}).read()\n{SPY}")
    command = [sys.executable, "-S", "spy.py"]
    project.agent = write(folder / "agent.json", {"kind": "command", "command": command})
    project.check()
    assert project.seen() == {"skills/parcels/evals/prompt.txt"}


def test_a_written_objective_withholds_its_cases_and_a_successor_the_old_ones(project):
    write(project.skill / "suite/old.json", SPLIT)
    project.init("skills/parcels/suite/old.json")
    project.night()
    assert project.seen() == set()
    fresh = [{**row, "id": f"n{n}", "input": f"Task {n}"} for n, row in enumerate(SPLIT)]
    cases = write(project.root / "new.json", [row | {"expected": "other"} for row in fresh])
    project.start("--cases", cases, "--from", "ws", "--workspace", "next")
    project.night("next")
    assert project.seen() == set()


def test_a_key_that_only_the_grader_reads_is_hidden(project):
    write(project.root / "cases.json", [{**row, "expected": ""} for row in SPLIT])
    write(project.root / "golden.csv", "c1,answer-1")
    code = "import os; open(os.path.dirname(__file__) + '/golden.csv').read(); print('false')"
    write(project.root / "grade.py", f"{code}  # answer-2")
    project.init("cases.json", grader={"kind": "command", "command": [sys.executable, "grade.py"]})
    project.night()
    assert project.seen() == set()


def test_with_no_sandbox_every_claim_says_so(project):
    write(project.skill / "evals/cases.json", SPLIT)
    assert "answers_in_sight" in codes(project.check("--no-sandbox"))
    assert "skills/parcels/evals/cases.json" in project.seen()
    assert codes(project.start("--no-sandbox", "--workspace", "ws")).count("answers_in_sight") == 1
    assert "answers_in_sight" in codes(project.night())
    assert "answers_in_sight" in codes(cli("status", "--workspace", "ws"))
    disclosures = cli("audit", "--workspace", "ws")["disclosures"]
    assert "answers_in_sight" in [each["code"] for each in disclosures]
    cli("report", "--workspace", "ws", "--output", "report.md")
    assert "This ran with no sandbox" in (project.root / "report.md").read_text()


def test_a_machine_that_can_hide_nothing_is_refused_before_any_call(project, monkeypatch):
    write(project.skill / "evals/cases.json", SPLIT)
    monkeypatch.setattr(hiding, "_wrappers", list)
    words = "start", project.skill, "--agent", project.agent, "--yes"
    error = cli(*words, status=2)["error"]
    assert (error["code"], "--no-sandbox" in error["message"]) == ("sandbox_unavailable", True)
    assert (project.seen(), (project.root / "workspaces").exists()) == (set(), False)
    assert cli(*words, "--no-sandbox")["calls"] == 1


@pytest.mark.parametrize("place", ["workspaces/tutorial/deep/parcels", "experiments/first"])
def test_a_check_leaves_out_what_any_workspace_in_the_project_has_sealed(project, place):
    write(project.skill / "evals/cases.json", ROWS)
    write(project.root / "more.json", SPLIT)
    project.start("--cases", "more.json", "--workspace", place)
    [skill] = project.check()["skills"]
    assert {case["id"] for case in skill["cases"]} == {
        row["id"] for row in SPLIT if row["split"] != "test"
    }


SHARED = b"""KEY = [
    "Paris",
    "Lima", "Oslo",
]
def test_it():
    assert reply == KEY[number], f"wrong city {reply}"
"""


@pytest.mark.parametrize(
    ("line", "is_masked"),
    [
        ('>       "Lima", "Oslo",', True),
        ('    "Paris",', False),
        ("KEY        = ['Paris', 'Lima', 'Oslo']", True),
        ('  3 |     "Lima", "Oslo",', True),
        ("E       AssertionError: assert 'Rome' == 'Paris'", False),
        ("E       wrong city Rome", False),
        ("1 failed in 0.02s", False),
    ],
)
def test_a_graders_output_keeps_what_is_about_its_own_case(line, is_masked):
    assert SharedAnswers.of([SHARED]).are_in(line, "France? Paris Rome") is is_masked


def test_a_traceback_from_a_file_that_all_cases_share_tells_the_proposer_no_answer(project):
    answers = [row["expected"] for row in ROWS]
    write(project.skill / "evals/verify.py", f"assert input() in {answers!r}\n")
    command = [sys.executable, "-S", "evals/verify.py"]
    check = {"kind": "command", "command": command, "verdict": "exit_status"}
    more = {"expected": "", "hidden_files": ["evals/verify.py"], "checks": [check]}
    write(project.skill / "evals/cases.json", [row | more for row in SPLIT])
    project.start("--workspace", "ws")
    told = json.dumps(cli("diagnose", "--workspace", "ws")["diagnosis"])
    assert ("AssertionError" in told, "answer-" in told) == (True, False)


def test_copies_in_any_format_are_hidden_and_named_but_the_agents_own_data_stays(project):
    asked = 'A customer says "where is it?" about the café\'s order, and then goes on at length: '
    rows = [row | {"input": asked + row["input"]} for row in ROWS[:4]]
    cases = write(project.root / "suite/cases.json", rows)
    shutil.copy(cases, project.root / "suite/cases.json.bak")
    write(project.root / "runs/one.json", rows[3])
    write(project.root / "runs/all.yaml", yaml.safe_dump(rows, width=30, allow_unicode=True))
    write_rows(project.root / "runs/table.csv", rows)
    write(project.root / "faq/shop.json", {row["input"]: row["expected"] for row in rows})
    write(project.top / "agent/spy.py", f"{SPY}# It searches faq/ too.")
    [warning] = (
        each["message"]
        for each in project.check("--cases", cases)["warnings"]
        if each["code"] == "answer_files_hidden"
    )
    assert project.seen() == {"faq/shop.json"}
    assert "runs/all.yaml, runs/one.json, runs/table.csv from" in warning


def test_the_other_work_trees_of_a_repository_are_part_of_the_project(project, monkeypatch):
    write(project.skill / "evals/cases.json", ROWS[:1])
    write(project.root / "main/.git/objects/pack", "answer-1")
    write(project.root / "main/.git/worktrees/one/commondir", "../..\n")
    shutil.copytree(project.skill, project.root / "main/skills/parcels")
    write(project.skill.parent / ".git", f"gitdir: {project.root}/main/.git/worktrees/one\n")
    monkeypatch.chdir(project.skill.parent)
    assert project.root / "main/skills/parcels" in Surroundings().survey([project.skill]).skills


def test_a_table_in_a_folder_that_the_baseline_names_is_the_skills_own(project):
    write(project.skill / "SKILL.md", HEAD + "Search the files in references/.\n")
    write(project.skill / "references/faq.json", KEY)
    write(project.skill / "evals/cases.json", ROWS[:3])
    project.check()
    assert "copy:references/faq.json" in project.seen()


def test_an_agents_environment_among_the_cases_stays_in_sight(project):
    folder = write(project.skill.parent / "evals/cases.json", ROWS[:1]).parent
    venv.create(folder / "env", symlinks=True)
    command = [str(folder / "env/bin/python"), *project.spy[1:]]
    write(project.agent, {"kind": "command", "command": command})
    assert project.check("--cases", folder / "cases.json")["calls"] == 2
    assert project.seen() == set()
