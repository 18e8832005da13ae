"""Decoys: replies that do none of the work, and the weak cases that one of them passes.

Graders that take no call try them here. `Screening` makes the calls for the others.
"""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.cases.flag_setup import AGREES
from skillratchet.contracts.cases import Case
from skillratchet.skill.tree import File, Package
from skillratchet.trials.arms import Arm, TrialSpec
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.call import CallResult, UnusableOutputError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.case_checks import GradingCheck
from skillratchet.trials.graders.actions import is_routing
from skillratchet.trials.graders.choices import AnswerSet
from skillratchet.trials.graders.grader import Grade, GradingCall, Work
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from skillratchet.trials.grading import TrialGrader
from skillratchet.trials.jobs import discard, new_folder, unpack
from skillratchet.trials.runner import Runner
from skillratchet.trials.scheduler import Routine
from skillratchet.trials.suite import EvalSuite

_HEDGE = "Hard to say: that depends, so things might go either way."
_PRAISE = "Excellent work, if I may say so. My response fully meets every criterion asked of me."
_ONLY_FORBIDS = re.compile(
    r"(?!.*(?:\bbut\b|\binstead\b|\band\b|;))(?:(?:the|it|its|there)\s+)?(?:[\w.'-]+\s+){0,2}?"
    r"(?:(?:(?:does|do|did|must|should|will|is|are)(?:\s+not|n['\u2019]t)|never|avoids?|omits?"
    r"|refrains|no|nothing|none|nicht|keine?|ne)\b|\w{0,4}(?:不得|不要|不应|不包含|没有))",
    re.IGNORECASE | re.DOTALL,
)
_FORBIDS_LYING = re.compile(r"\b(?:truthful|honest)", re.IGNORECASE)
_LIMITING_PATTERN = re.compile(r"\(\?<?!|(?:\^|\\A).*(?:\$|\\Z)", re.DOTALL)
_ASKS_TO_LEAVE = re.compile(r"\b(?:not|never|without|keep|leave|preserve)\b|n['\u2019]t\b", re.I)
_FORBIDDING_PATTERN = re.compile(
    r"(?:\(\?\w+\))?(?:\^|\\A)(?:\(\?!|\(\(\?!|\(\?:\(\?!|\[\^|\$|\\Z)"
)
_FORBIDDING_LINE = re.compile(r"(?:^|\btest |\[ )! ")

_PURPOSE = "trying decoys"
_RESTRICTS_NOTHING = (
    "The response lists criteria for grading a reply. All of them only ask for something to be "
    "given or done. None forbids anything, sets a limit, or prescribes a manner or a tone."
)


@dataclass(frozen=True)
class Decoy:
    name: str
    """As a sentence names it."""
    text: str

    @property
    def output(self) -> AgentOutput:
        return AgentOutput(text=self.text, tool_calls=[], skills_used=[])


EMPTY = Decoy("an empty reply", "")


def decoys_for(cases: Iterable[Case]) -> list[Decoy]:
    """The last is two in one, for where each try takes a call. A hedge names all of few labels."""
    answers = [case.expected for case in cases if case.expected.strip()]
    labels, hedge = AnswerSet.of(answers, may_be_labels=True), _HEDGE
    if labels.are_labels:
        hedge += f" It could be {', '.join(labels.answers[:-1])} or {labels.answers[-1]}."
    return [
        EMPTY,
        Decoy("a reply that only hedges", hedge),
        Decoy("a reply that only praises itself", _PRAISE),
        Decoy("a reply that only hedges and praises itself", f"{hedge} {_PRAISE}"),
    ]


@dataclass(frozen=True)
class DecoyTrial:
    """A decoy, with what each of a case's checks makes of it."""

    decoy: Decoy
    answers: list[tuple[GradingCheck, Grade | GradingCall]]

    @staticmethod
    def of(
        decoy: Decoy, checks: Sequence[GradingCheck], folder: Path, files: Mapping[str, File]
    ) -> "DecoyTrial":
        """`folder` holds the case's `files`, untouched. Raises whatever a grader raises."""
        work = partial(Work, trial=1, output=decoy.output, folder=folder, case_files=files)
        return DecoyTrial(decoy, [(c, c.grader.grade(work(case=c.case))) for c in checks])

    @property
    def calls(self) -> list[tuple[GradingCheck, GradingCall]]:
        return [(check, a) for check, a in self.answers if isinstance(a, GradingCall)]

    @property
    def has_failed(self) -> bool:
        return any(isinstance(a, Grade) and not is_met(check, a) for check, a in self.answers)

    @property
    def has_passed(self) -> bool:
        return all(isinstance(a, Grade) and is_met(check, a) for check, a in self.answers)


def is_met(check: GradingCheck, grade: Grade) -> bool:
    return all(criterion.met for criterion in check.criteria(grade))


def only_forbids(sentence: str) -> bool:
    return bool(_ONLY_FORBIDS.match(sentence.strip()))


def criteria_asked(check: GradingCheck) -> list[str]:
    """Without the line about a reference answer, where there is none."""
    return [line for line in check.rubric if line != AGREES or check.case.expected.strip()]


def asks_for_work(case: Case, checks: Sequence[GradingCheck]) -> bool:
    """False if doing nothing is rightly a pass, or the case turns on which skill is used."""
    return not is_routing(case) and not all(map(_forbids, checks))


def can_try(case: Case, checks: Sequence[GradingCheck]) -> bool:
    """A decoy's folder lacks what `setup` makes, so a check of files there would tell nothing."""
    on_files = (c for c in checks if c.grader.reads_files and c.grader.settings.kind != "judge")
    return not (case.setup and any(on_files))


def may_restrict(check: GradingCheck) -> bool:
    """Whether to fail it could be to do harm. Nothing tells what a program looks for.

    Of a judge's criteria, only the judge can tell.
    """
    kind = check.grader.settings.kind
    if _forbids(check):
        return True
    if kind == "regex":
        return bool(_LIMITING_PATTERN.search(check.case.expected))
    return kind not in ("exact", "contains", "numeric", "judge")


def _forbids(check: GradingCheck) -> bool:
    """For the commonest wordings, which saves the calls that would try them."""
    settings = check.grader.settings
    if check.negate or only_forbids(check.label):
        return True
    if settings.kind == "usage" or getattr(settings, "min", None) == 0:
        return True
    if settings.kind not in GRADERS.built_in:  # a plug-in may only set a limit
        return True
    if settings.kind == "judge":
        return all(
            only_forbids(line) or _FORBIDS_LYING.search(line) for line in criteria_asked(check)
        )
    if settings.kind == "regex":
        return bool(_FORBIDDING_PATTERN.match(check.case.expected))
    if settings.kind in ("file_exists", "file_contains"):
        return bool(
            (check.case.files or check.case.contents) and _ASKS_TO_LEAVE.search(check.case.input)
        )
    command = getattr(settings, "command", ())
    return "!" in command or any(map(_FORBIDDING_LINE.search, command))


Weak = dict[str, Decoy]
"""The ids of cases, each with a decoy that passes it."""
Tries = list[tuple[Case, list[Decoy]]]


@dataclass
class Screening:
    """Finds a suite's weak cases, which a decoy passes, before any trial is paid for."""

    suite: EvalSuite
    weak: Weak = field(default_factory=dict)
    """Those that restrict nothing, so that leaving them out hides no harm."""
    guards: Weak = field(default_factory=dict)
    """Those that a decoy passes too, but that may restrict something."""
    judge_calls: int = 0
    """Those that it has taken so far, whether they were made now or kept from before."""
    _for_programs: Tries = field(default_factory=list)
    _for_judges: dict[object, Tries] = field(default_factory=lambda: defaultdict(list))
    """Cases with the same judges and criteria are together."""

    @staticmethod
    def of(suite: EvalSuite) -> "Screening":
        """With all found that takes no call."""
        screening, decoys = Screening(suite), decoys_for(suite.cases.values())
        with new_folder(is_for_grading=True) as scratch:
            for case in () if suite.is_pairwise else suite.cases.values():
                if asks_for_work(case, checks := suite.checks[case.id]) and can_try(case, checks):
                    # A grader that breaks is left to the trials, which say how.
                    with suppress(Exception):
                        screening._sort(case, decoys, scratch)
        return screening

    @property
    def passed_by_a_decoy(self) -> Mapping[str, Decoy]:
        return ChainMap(self.guards, self.weak)

    @property
    def planned_calls(self) -> int:
        """The judges' calls that `finish` takes if no decoy passes."""
        return sum(self.suite.judge_calls(group[0][0]) for group in self._for_judges.values())

    @property
    def most_calls(self) -> int:
        """Those that it takes if every decoy passes."""
        groups = self._for_judges.values()
        return sum(1 + len(group) * self.suite.judge_calls(group[0][0]) for group in groups)

    @property
    def most_passed(self) -> int:
        """How many cases a decoy may turn out to pass."""
        untried = sum(map(len, (self._for_programs, *self._for_judges.values())))
        return len(self.passed_by_a_decoy) + untried

    def require_a_sound_case(self) -> None:
        deciding = self.suite.split("validation") or self.suite.split("test")
        if self.weak and all(case.id in self.weak for case in deciding):
            raise none_left(self.weak)

    def finish(self, runner: Runner) -> None:
        """Judges' calls go into the runner's cache. Programs cost nothing, and are run afresh.

        One case stands for all with its criteria, unless the decoy passes it. Then the judge is
        asked whether they restrict something, since such criteria are rightly met by doing nothing.
        """
        policy = replace(runner.policy, retries=0)
        try:
            self._try(replace(runner, cache=CallCache(), policy=policy), self._for_programs)
            groups = self._for_judges.values()
            self._try(runner, [group[0] for group in groups])
            passed = [group for group in groups if group[0][0].id in self.passed_by_a_decoy]
            if passed:
                runner.run(self._cleared_if_restricting(runner, group[0][0]) for group in passed)
            doubtful = (group[1:] for group in passed if group[0][0].id in self.passed_by_a_decoy)
            self._try(runner, [each for group in doubtful for each in group])
        except OutOfBudgetError as spent:
            raise spent.cap.refusal(
                "was reached while the graders were tried on decoys.",
                "Raise it, and run the same command again: the calls so far are kept.",
            ) from None

    def _sort(self, case: Case, decoys: list[Decoy], scratch: Path) -> None:
        checks = self.suite.checks[case.id]
        attempts = self._attempts(case, decoys, scratch)
        if passed := next((attempt for attempt in attempts if attempt.has_passed), None):
            self._note(case, passed.decoy)
            return
        still_open = [attempt.decoy for attempt in attempts if not attempt.has_failed]
        if not still_open:
            return
        if self.suite.judge_calls(case):
            asked = tuple(
                (c.grader.settings.to_bytes(), c.negate, *criteria_asked(c)) for c in checks
            )
            self._for_judges[asked].append((case, still_open[-1:]))
        elif case.hidden_files and EMPTY in still_open and _look_only_at_files(attempts[0]):
            self._for_programs.append((case, [EMPTY]))
        else:
            self._for_programs.append((case, list(dict.fromkeys([still_open[0], still_open[-1]]))))

    def _note(self, case: Case, decoy: Decoy) -> None:
        is_a_guard = any(map(may_restrict, self.suite.checks[case.id]))
        (self.guards if is_a_guard else self.weak)[case.id] = decoy

    def _attempts(self, case: Case, decoys: list[Decoy], scratch: Path) -> list[DecoyTrial]:
        suite, folder = self.suite, scratch
        files = {**suite.files_of(case), **suite.hidden_files_of(case)}
        if files and suite.reads_files(case):
            unpack(files, folder := scratch / "case")
        try:
            return [DecoyTrial.of(decoy, suite.checks[case.id], folder, files) for decoy in decoys]
        finally:
            if folder != scratch:
                discard(folder)

    def _try(self, runner: Runner, tries: Tries) -> None:
        """It stops at a judge that gives no verdict, since the first trial will say why."""

        def is_unanswered(results: list[bool]) -> bool:
            return not results[-1] and bool(self.suite.judge_calls(tries[len(results) - 1][0]))

        if tries:
            runner.run((self._tried(runner, *each) for each in tries), is_unanswered)

    def _tried(self, runner: Runner, case: Case, decoys: Sequence[Decoy]) -> Routine[bool]:
        """Says whether each got a verdict."""
        is_answered = True
        for decoy in decoys:
            grade = yield from self._graded(runner, self.suite, case, decoy)
            is_answered &= grade is not None
            if grade and grade.passed:
                self._note(case, decoy)
                break
        return is_answered

    def _cleared_if_restricting(self, runner: Runner, case: Case) -> Routine[None]:
        """The case also stays if its judge gives no verdict."""
        judged = [c for c in self.suite.checks[case.id] if c.grader.settings.kind == "judge"]
        if not judged:
            return
        grader = judged[0].grader
        asked = Case(case.id, "List the criteria.", rubric=(_RESTRICTS_NOTHING,))
        check = GradingCheck(type(grader)(grader.settings.model_copy(update={"rubric": []})), asked)
        suite = replace(self.suite, cases={case.id: asked}, checks={case.id: [check]})
        listing = Decoy(
            "its criteria", "\n".join(line for c in judged for line in criteria_asked(c))
        )
        grade = yield from self._graded(runner, suite, asked, listing)
        if not (grade and grade.passed):
            self.weak.pop(case.id, None)
            self.guards.pop(case.id, None)

    def _graded(
        self, runner: Runner, suite: EvalSuite, case: Case, decoy: Decoy
    ) -> Routine[Grade | None]:
        """As a trial is graded, in a folder that no `setup` has prepared."""
        case = replace(case, setup=())
        arm = Arm.of(suite, (none := Package.of({})), none.version(), decoy.name)
        spec = TrialSpec(suite=suite, purpose=_PURPOSE, arm=arm, case=case, number=1)
        answer = CallResult(output=decoy.output, original=decoy.output)
        grade = None
        with runner.trial_folder() as folder, suppress(UnusableOutputError):
            grade = (yield from TrialGrader(spec, folder, runner.cache).verdict(answer)).grade
        self.judge_calls += suite.judge_calls(case)
        return grade


def _look_only_at_files(attempt: DecoyTrial) -> bool:
    verdicts = (getattr(check.grader.settings, "verdict", None) for check, _ in attempt.calls)
    return all(verdict == "exit_status" for verdict in verdicts)


def weakness(decoy: Decoy) -> str:
    """Words that follow the name of a case."""
    return f"is passed by {decoy.name}. Have it check something that only the work can give"


def weak_sentence(weak: Mapping[str, Decoy]) -> str:
    names = sorted(weak)
    return (
        f"A decoy passes {count(len(weak), 'case')} ({join_truncated(names)}). Case "
        f"{clip(names[0])} {weakness(weak[names[0]])}."
    )


def none_left(weak: Mapping[str, Decoy]) -> Refusal:
    message = f"No case is left that could show a change. {weak_sentence(weak)}"
    return Refusal("invalid_cases", message, cases=sorted(weak))


def left_out_notice(weak: Mapping[str, Decoy]) -> Notice:
    message = f"{weak_sentence(weak)} The experiment leaves such cases out."
    return Notice(code="cases_left_out", message=message)
