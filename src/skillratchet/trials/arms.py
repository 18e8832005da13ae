"""Arms, the trials to run on them, and their results as pairs and as runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.transcript import tool_name
from skillratchet.base.canonical import canonical, sha256
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Settings
from skillratchet.contracts.events import Version
from skillratchet.contracts.nights import Dispute
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.skill.installation import install
from skillratchet.skill.invocation import restrictions_of
from skillratchet.skill.target import Target, heirs_in, split_withheld
from skillratchet.skill.tree import Package
from skillratchet.trials.blinding import Blindfold
from skillratchet.trials.call import CallKey, CallResult, fingerprint_of
from skillratchet.trials.case_checks import GradingCheck
from skillratchet.trials.graders.actions import wanted_skill
from skillratchet.trials.graders.pairwise import Preference
from skillratchet.trials.jobs import Job, UserPart
from skillratchet.trials.suite import EvalSuite

GIVEN_UP = "It kept breaking, while other calls were answered."
"""The log of an entry that fails such a trial."""


@dataclass(frozen=True)
class GuestAgent:
    """Another agent than the suite's, as in a transfer run. Nothing froze it."""

    settings: Settings
    base: Path
    scripts: str
    """A hash of its programs, so that changing one of them makes its calls new calls."""
    script_names: tuple[str, ...]

    @staticmethod
    def of(settings: Settings, base: Path) -> "GuestAgent":
        names = tuple(AGENTS.create(settings).scripts(base))
        code = {name: (base / name).read_bytes() for name in names}
        code |= AGENTS.plugin_code(settings.kind)
        hashes = {name: sha256(content) for name, content in code.items()}
        return GuestAgent(settings, base, sha256(canonical([base.name, hashes])), names)


@dataclass(frozen=True, kw_only=True)
class Arm:
    """One side of a comparison."""

    target: Target
    label: str = ""
    """Tells two runs of one version apart. The agent never sees it."""
    guest: GuestAgent | None = None
    reused: Mapping[str, Mapping[int, Trial]] = field(default_factory=dict)
    """For a pooled parent: the cases that need no call, and their trials."""

    @staticmethod
    def of(suite: EvalSuite, package: Package, version: Version, label: str = "") -> "Arm":
        """One version of what the suite tests, without the files that the agent is not given."""
        files, _ = split_withheld(package.files(), suite.evaluation.withheld)
        return Arm(target=Target(suite.skill_name, files, version, suite.setting), label=label)

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def version(self) -> Version:
        return self.target.version


@dataclass(frozen=True, kw_only=True)
class TrialSpec:
    """One trial to run: an arm on a case, for a purpose."""

    suite: EvalSuite
    purpose: str
    arm: Arm
    case: Case
    number: int

    @property
    def agent(self) -> Settings:
        return self.arm.guest.settings if self.arm.guest else self.suite.evaluation.agent_or_suite

    @property
    def checks(self) -> list[GradingCheck]:
        return self.suite.checks[self.case.id]

    @cached_property
    def key(self) -> CallKey:
        scripts = self.arm.guest.scripts if self.arm.guest else ""
        return CallKey(
            role="agent",
            purpose=self.purpose,
            agent_fingerprint=fingerprint_of(self.agent, scripts),
            slot=(self.arm.version.manifest, self.arm.label),
            case_id=self.case.id,
            trial=self.number,
            skill_fingerprint=self.arm.version.fingerprint,
            scripts=scripts,
        )

    @cached_property
    def blindfold(self) -> Blindfold:
        conventions = AGENTS.load(self.agent.kind).conventions()
        installation = install(self.arm.target, self.suite.siblings, conventions)
        files = self.suite.files_of(self.case)
        return Blindfold.of(installation, files, self.case.input, self.criteria)

    def case_for(self, output: AgentOutput) -> Case:
        """The case, expecting the skill that took over from its own in a split or a merge.

        That needs cases which check the old skill's work, or one skill for all would be a gain.
        """
        case, suite, target = self.case, self.suite, self.arm.target
        old = case.expected_skill
        if not old or old in output.skills or old not in suite.skills_with_work:
            return case
        for heir in heirs_in(target).get(old, set()).intersection(output.skills):
            if heir not in suite.baseline_skills or old not in target.skills:
                forbidden = tuple(name for name in case.forbidden_skills if name != heir)
                return replace(case, expected_skill=heir, forbidden_skills=forbidden)
        return case

    def can_grade_later(self, answer: CallResult) -> bool:
        """Whether all that its graders see was stored, so that a pause loses nothing."""
        if answer.original is None:
            return False
        changes = answer.original.files or []
        can_be_rebuilt = not self.case.setup and all(change.whole for change in changes)
        return can_be_rebuilt or not self.suite.reads_files(self.case)

    @cached_property
    def criteria(self) -> list[str]:
        """Of all its checks' rubrics."""
        return [line for check in self.checks for line in check.rubric]

    def job(self, folder: Path) -> Job:
        suite, arm, case = self.suite, self.arm, self.case
        request = {"case_id": case.id, "trial": self.number, "input": case.given}
        job = replace(
            suite.job(self.agent, request),
            target=arm.target.with_credentials(suite.credentials),
            files=suite.files_of(case),
            siblings=suite.siblings,
            setup=case.setup,
            mocks=case.mocks or {},
            turns=case.turns,
            user=self._user(),
            wanted_skill=self._wanted_skill(),
            asks_for_a_skill=bool(case.should_trigger) or case.expected_skill == arm.name,
            sandbox=suite.sandbox,
            hiding=None if suite.sandbox else suite.hiding,
            folder=folder,
            sends_folder_back=suite.reads_files(case),
        )
        if guest := arm.guest:
            sandbox = job.sandbox and replace(job.sandbox, scripts=guest.script_names)
            return replace(job, base=guest.base, scripts=None, sandbox=sandbox)
        return job

    def _wanted_skill(self) -> str | None:
        """An edit gains nothing by a restriction of its own, which would have the skill invoked."""
        name = wanted_skill(self.case, self.arm.name) if self.checks else None
        if not (name and (allowed := self.suite.restrictions.get(name))):
            return None
        return name if restrictions_of(self.arm.target).get(name, frozenset()) <= allowed else None

    def _user(self) -> UserPart | None:
        suite, role = self.suite, self.case.user
        if not (role and suite.user):
            return None
        return UserPart(suite.user, role, base=suite.folder if self.arm.guest else None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Remarks:
    """What there is to say about how a call went, without its bulky output."""

    timed_out: bool
    truncated: bool
    refused: bool
    crashed: bool
    given_up: bool
    """It was failed because it kept breaking the agent or a grader."""
    denied: tuple[str, ...]
    """The tools that it asked for and was not allowed."""
    answered: bool
    """Whether the agent gave an answer. If its trial has no verdict, then grading broke."""
    rejected_key: str | None
    unknown_model: bool
    """This and `rejected_key` are of the call that broke, which is the agent's or a judge's."""
    loaded_skill: bool | None
    passed_unaided: bool
    """It passed without the skill, and with no call to a grader."""

    @staticmethod
    def of(answer: CallResult, verdict: CallResult) -> "Remarks":
        output = answer.output
        return Remarks(
            timed_out=output.timed_out and not (verdict.grade and verdict.grade.passed),
            truncated=output.truncated,
            refused=bool(output.refused),
            crashed=bool(output.crashed),
            given_up=verdict.output.log == GIVEN_UP,
            denied=tuple(dict.fromkeys(map(tool_name, output.denials or []))),
            answered=output.error is None and not output.timed_out,
            rejected_key=verdict.output.rejected_key,
            unknown_model=verdict.output.unknown_model,
            loaded_skill=output.loaded_skill,
            passed_unaided=output.loaded_skill is False
            and bool(answer.grade and answer.grade.passed),
        )


@dataclass(frozen=True, kw_only=True)
class TrialPair:
    """One case and trial, with a result for each arm. One arm is allowed."""

    case: Case
    number: int
    trials: list[Trial]
    remarks: tuple[Remarks, ...] = ()
    """For each arm that the agent was called on."""
    dispute: Dispute | None = None
    routing_known: bool = False
    """Whether the agent showed that it reports which skill it used."""
    retries: int = 0
    """The attempts that were repeated, on any arm or by a grader."""
    survived_length: bool | None = None
    """Where a judge favoured a much longer reply: whether it still did with both at one length."""

    @property
    def timed_out(self) -> bool:
        """On every arm."""
        return len(self.remarks) == len(self.trials) and all(r.timed_out for r in self.remarks)

    @property
    def is_gap(self) -> bool:
        return any(trial.passed is None for trial in self.trials)

    def won_by(self, winner: Preference) -> "TrialPair":
        """`a` is the parent and `b` the candidate. In a tie, both pass."""
        sides = zip(self.trials, (winner != "b", winner != "a"), strict=True)
        trials = [replace(trial, passed=trial.passed and won) for trial, won in sides]
        return replace(self, trials=trials, dispute=None)


def coin(suite: EvalSuite, *about: object) -> bool:
    """A toss that depends on the suite's seed and on what it is about, and on nothing else."""
    return seeded_coin(suite.evaluation.seed, *about)


def seeded_coin(seed: int, *about: object) -> bool:
    return sha256(canonical([seed, about]))[0] < "8"


def runs_of(arms: Sequence[Arm], pairs: Sequence[TrialPair]) -> list[Run]:
    """One run for each arm, with its cases in order of id."""
    in_order, runs = sorted(pairs, key=lambda pair: pair.case.id), []
    names_skills = any(pair.routing_known for pair in pairs)
    for position, arm in enumerate(arms):
        cases: dict[str, CaseResult] = {}
        for pair in in_order:
            case, trial = pair.case, pair.trials[position]
            if not names_skills:  # so the agent has not shown that it avoids the forbidden ones
                values = {name: v for name, v in trial.values.items() if name != "collision"}
                trial = replace(trial, values=values)
            if case.id not in cases:
                entry = case.entry()
                cases[case.id] = CaseResult(
                    case.id, {}, entry.input, family=case.family, tags=case.tags, files=entry.files
                )
            cases[case.id].trials[pair.number] = trial
        runs.append(Run("harness", list(cases.values()), skill_fingerprint=arm.version.fingerprint))
    return runs
