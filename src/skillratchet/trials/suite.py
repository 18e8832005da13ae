"""An objective's `evaluation`, loaded: the cases and their files, the agent and the graders."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from skillratchet.agents.interface import Agent
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.base.model import Notice
from skillratchet.contracts.cases import Case, skills_in_tags
from skillratchet.contracts.evaluation import CommandGrader, Evaluation, Settings
from skillratchet.contracts.runs import Split
from skillratchet.skill.invocation import restrictions_of
from skillratchet.skill.target import Setting, Target
from skillratchet.skill.tree import File, Package
from skillratchet.trials.attachments import Attachment, given_files, placed
from skillratchet.trials.case_checks import GradingCheck
from skillratchet.trials.graders.grader import Grader
from skillratchet.trials.graders.pairwise import PairwiseJudges
from skillratchet.trials.jobs import Files, Job
from skillratchet.trials.length_control import LOOKS

_TELLING_ANSWER = 12


@dataclass(frozen=True, kw_only=True)
class EvalSuite:
    evaluation: Evaluation
    objective_file: Path
    skill_name: str
    cases: dict[str, Case]
    checks: dict[str, list[GradingCheck]]
    """What each case is graded on, by its id."""
    attachments: dict[str, Attachment]
    siblings: dict[str, dict[str, File]]
    setting: Setting = field(default_factory=Setting)
    """In an experiment: the plug-in, neighbours and linked files that every version runs with."""
    restrictions: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """What keeps each of the baseline's skills from being offered to a model, if anything does."""
    baseline_skills: frozenset[str] = frozenset()
    user: Settings | None = None
    """What plays the user, if some case has one."""
    grader: Grader | None
    """The objective's own."""
    agents: list[Agent]
    """The agent, and then every judge and program that the graders call, and any user."""
    scripts: dict[str, File]
    """The programs that those name, and the files in `watch`."""
    plugins: dict[str, bytes]
    """The source of each plug-in that they use, under a name for messages."""
    counts_collisions: bool
    """On every case, and not only on those that name skills."""
    case_files: tuple[Path, ...]
    hiding: Hiding | None
    """What no trial or proposer may read. None under `sandbox: none`."""
    sandbox: Sandbox | None
    """Under `sandbox: bubblewrap`, what confines a trial."""
    credentials: Files = field(default_factory=dict, repr=False)
    """The live skill's `.env` and the like, which every version gets in a trial."""
    notices: tuple[Notice, ...] = ()
    """What to say of the files that are hidden."""
    ignored: tuple[str, ...] = ()
    """The keys in its cases that the release which froze them did not read."""
    drawn_test: bool = False
    """Whether a manifest alone chose the test cases or their families, as it did validation's."""
    grades_as_released: bool = False
    """Whether its experiment began under rules 1 or 2, and so keeps the grading that those had."""

    @property
    def is_pairwise(self) -> bool:
        return isinstance(self.grader, PairwiseJudges)

    def judge_calls(self, case: Case) -> int:
        """The most calls to a judge that one trial of it can take."""
        return sum(check.grader.judge_calls() for check in self.checks[case.id])

    def reads_files(self, case: Case) -> bool:
        return any(check.grader.reads_files for check in self.checks[case.id])

    @cached_property
    def _most_judge_calls(self) -> int:
        return max(map(self.judge_calls, self.cases.values()))

    @cached_property
    def _most_user_calls(self) -> int:
        return max(int(case.user["max_turns"]) if case.user else 0 for case in self.cases.values())

    @cached_property
    def held_out_answers(self) -> set[str]:
        """Those that no train case shares, and that are too long to turn up by chance."""
        answers = {split: set[str]() for split in (True, False)}
        for case in self.cases.values():
            own = (case.expected, *(check.case.expected for check in self.checks[case.id]))
            answers[case.split == "train"].update(map(str.strip, own))
        return {text for text in answers[False] - answers[True] if len(text) >= _TELLING_ANSWER}

    @cached_property
    def grading_scripts(self) -> list[Path]:
        """The frozen scripts that its `command` graders run."""
        graders = {id(check.grader): check.grader for own in self.checks.values() for check in own}
        programs = (
            program
            for grader in graders.values()
            if isinstance(grader.settings, CommandGrader)
            for program in grader.agents()
        )
        names = {name for each in programs for name in AGENTS.create(each).scripts(self.folder)}
        return [(self.folder / name).resolve() for name in sorted(names & self.scripts.keys())]

    def calls_for(self, cases: int) -> int:
        """The calls that comparing two versions on this many cases takes, each judged once."""
        return cases * self.evaluation.trials * self.calls_per_pair

    @property
    def calls_per_pair(self) -> int:
        """The calls that one trial of one case takes on both sides, each judged once."""
        return 2 * (1 + self._most_judge_calls + self._most_user_calls)

    def most_calls_for(self, cases: int, trials: int | None = None) -> int:
        """As `calls_for`, if every pair also needs all that the control for length can ask."""
        looks = 0 if self.grades_as_released else 2 if self.is_pairwise else len(LOOKS)
        pairs = cases * (trials or self.evaluation.trials)
        return pairs * (self.calls_per_pair + looks * self._most_judge_calls)

    def job(self, agent: Settings, request: dict[str, Any]) -> Job:
        return Job(
            agent=agent,
            request=request,
            timeout_s=self.evaluation.timeout_s,
            base=self.folder,
            scripts=self.scripts,
        )

    @property
    def folder(self) -> Path:
        return self.objective_file.parent

    def for_baseline(self, files: Files) -> "EvalSuite":
        baseline = Target(self.skill_name, files, Package.of({}).version())
        skills = frozenset(baseline.skills)
        return replace(self, restrictions=restrictions_of(baseline), baseline_skills=skills)

    @cached_property
    def skills_with_work(self) -> set[str | None]:
        """Those for which some case checks the work, and not only which skill is used."""
        graded = [case for case in self.cases.values() if self.checks[case.id]]
        tagged = {skill for case in graded for skill in skills_in_tags(case.tags)}
        return {*tagged, *(case.expected_skill for case in graded)}

    @property
    def mocked_servers(self) -> set[str]:
        return {server for case in self.cases.values() for server in case.mocks or ()}

    def hiding_too(self, places: Iterable[Path]) -> "EvalSuite":
        if self.hiding is None:
            return self
        hiding, sandbox = self.hiding | places, self.sandbox
        if sandbox:
            sandbox = replace(sandbox, hidden=(*sandbox.hidden, *hiding.present()))
        return replace(self, hiding=hiding, sandbox=sandbox)

    def check_sandbox(self) -> None:
        """Refuses if its trials run programs, and those cannot be confined as it asks."""
        if self.sandbox:
            self.sandbox.check()
        elif self.hiding and not self.evaluation.suite:
            self.agents[0].check_hiding(self.hiding, self.folder)

    def split(self, name: Split) -> list[Case]:
        return [case for case in self.cases.values() if case.split == name]

    def files_of(self, case: Case) -> Files:
        """What the agent gets. A hidden file stays hidden, even inside a folder that it gets."""
        hidden = self.hidden_files_of(case)
        shown = given_files(case, self.attachments)
        return {path: file for path, file in shown.items() if hidden.get(path) != file}

    def hidden_files_of(self, case: Case) -> Files:
        return placed(case.hidden_files, self.attachments)
