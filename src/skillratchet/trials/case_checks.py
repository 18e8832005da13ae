"""The checks that grade one case: the objective's grader, and the case's own `checks`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.model import parse
from skillratchet.base.phrases import clip
from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import CaseCheck, JudgeGrader, Settings
from skillratchet.trials.graders.actions import forbidding, is_routing
from skillratchet.trials.graders.choices import AnswerSet
from skillratchet.trials.graders.comparing import TextSearch
from skillratchet.trials.graders.grader import Grade, Grader
from skillratchet.trials.graders.pairwise import PairwiseJudges

_RUBRIC = "rubric"
"""The kind of a check that gives one more criterion to the objective's judge."""
_NO_JUDGE = "nothing would judge {!r}. Give the objective `grader: {{kind: judge, judge: ...}}`"
GraderFor = Callable[[Settings], Grader]


@dataclass(frozen=True, slots=True)
class GradingCheck:
    grader: Grader
    case: Case
    """As this grader sees it, with the check's own `expected`."""
    label: str = ""
    """Empty for the objective's grader."""
    negate: bool = False
    weight: float = 1
    share: float | None = None
    """In a case with `pass_at`: how much of a pass it earns."""

    @property
    def rubric(self) -> tuple[str, ...]:
        """The grader's lines, then the case's."""
        return (*getattr(self.grader.settings, "rubric", ()), *self.case.rubric)

    @property
    def names_the_agents_files(self) -> bool:
        """Whether its command's words mean the trial's files, unless they name frozen ones.

        A grader that prints its verdict finds any file beside the objective.
        """
        return bool(self.label) or getattr(self.grader.settings, "verdict", "") == "exit_status"

    def criteria(self, grade: Grade) -> list[Criterion]:
        """One for each line of a rubric, or else one for the check."""
        if grade.criteria:
            prefix = "Not so: " if self.negate else ""
            share = self.share and self.share / len(grade.criteria)
            return [
                Criterion(
                    text=prefix + c.text, met=c.met != self.negate, reason=c.reason, share=share
                )
                for c in grade.criteria
            ]
        met = grade.passed != self.negate and not grade.undecided
        found = "has what is forbidden" if self.negate else "matches"
        reason = grade.feedback or f"The work {found if grade.passed else 'does not match'}."
        text = self.label or f"the {self.grader.settings.kind} grader"
        return [Criterion(text=text, met=met, reason=reason, share=self.share)]


def is_plain(checks: Sequence[GradingCheck]) -> bool:
    """Whether the objective's grader is all there is, so that its grade stands as it is."""
    return len(checks) == 1 and not checks[0].label and checks[0].share is None


def checks_of(case: Case, main: Grader | None, grader_for: GraderFor) -> list[GradingCheck]:
    """Raises ValueError, with the cause, if any part of the case could not be graded."""
    checks = _unweighted_checks(case, main, grader_for)
    if not (total := (case.pass_at or 0) * sum(check.weight for check in checks)):
        return checks
    return [replace(check, share=check.weight / total) for check in checks]


def _unweighted_checks(
    case: Case, main: Grader | None, grader_for: GraderFor
) -> list[GradingCheck]:
    if case.unsupported:
        raise ValueError(
            f"we cannot run {', '.join(case.unsupported)}. Mend or remove that, or run its own "
            "evaluator with `evaluation.suite`"
        )
    is_judged = main is not None and isinstance(main.settings, JudgeGrader)
    case = with_its_rubric(case, is_judged=is_judged)
    case = _judged_together(case) if is_judged and not case.is_judged_apart else case
    is_read = main is not None and main.reads_rubric
    own = [
        _own_check(number, written, replace(case, rubric=()) if is_read else case, main, grader_for)
        for number, written in enumerate(case.checks, 1)
    ]
    # A plain file's rubric beside a computed grader is only a note.
    is_binding = case.format or case.checks or main is None
    if case.rubric and is_binding and not is_read and not any(c.grader.reads_rubric for c in own):
        raise ValueError(_NO_JUDGE.format(clip(case.rubric[0], 60)))
    if isinstance(main, PairwiseJudges) and any(check.grader.agents() for check in own):
        raise ValueError("beside a pairwise grader, its checks may call no program or judge")
    stands_alone = bool(own) or is_routing(case)
    if main is None and not stands_alone:
        raise ValueError("it has no `checks` or `should_trigger`, and there is no `grader`")
    if main is None or (stands_alone and not main.applies_to(case)):
        return own
    main.check_case(case)
    return [GradingCheck(main, case), *own]


def _judged_together(case: Case) -> Case:
    """Criteria that were written as checks join the rubric, so that one call judges them all."""
    plain = [c for c in case.checks if c.keys() == {"kind", "expected"} and c["kind"] == _RUBRIC]
    lines = [line for check in plain for line in _lines_of(check["expected"])]
    others = tuple(check for check in case.checks if check not in plain)
    if plain and case.pass_at:  # the rubric counts as one check, and each of these did
        together = {"kind": _RUBRIC, "expected": lines, "weight": len(plain)}
        return replace(case, checks=(*others, together))
    rubric = tuple(dict.fromkeys([*case.rubric, *lines])) if plain else case.rubric
    return replace(case, rubric=rubric, checks=others)


def _lines_of(criteria: object) -> list[str]:
    return list(map(text_of, criteria if isinstance(criteria, list) else [criteria]))


def against_hedging(checks: dict[str, list[GradingCheck]]) -> dict[str, list[GradingCheck]]:
    """Each case's checks, with the other cases' answers known to those that look for an answer."""
    groups: dict[bool, list[tuple[str, int, TextSearch]]] = {True: [], False: []}
    for name, own in checks.items():
        graders = {place: check.grader for place, check in enumerate(own) if not check.negate}
        searches = {place: each for place, each in graders.items() if isinstance(each, TextSearch)}
        for place, grader in searches.items():
            # A case's own checks often look for keywords, of which a sound reply has several.
            if (is_main := not own[place].label) or len(searches) == 1:
                groups[is_main].append((name, place, grader))
    aware = {name: list(own) for name, own in checks.items()}
    for is_main, group in groups.items():
        sought = [grader.answers_of(checks[name][place].case) for name, place, grader in group]
        answers = AnswerSet.of(
            [answer for each in sought for answer in each],
            may_be_labels=is_main and all(len(each) == 1 for each in sought),
            may_be_keywords=not is_main,
        )
        for name, place, grader in group:
            aware[name][place] = replace(checks[name][place], grader=grader.among(answers))
    return aware


def wants_a_judge(case: Case) -> bool:
    """Whether it has criteria in words, and names no judge of its own for them."""
    kinds = [check.get("kind") for check in case.checks]
    has_rubric = bool(with_its_rubric(case, is_judged=True).rubric)
    return _RUBRIC in kinds or (has_rubric and "judge" not in kinds)


def with_its_rubric(case: Case, *, is_judged: bool) -> Case:
    """As the case's own tool would read it. `is_judged` says that the grader is a judge."""
    if case.format == "promptfoo" and any(check.get("kind") == _RUBRIC for check in case.checks):
        return replace(case, rubric=())
    if case.format != "skill-creator":
        return case
    # An assertion that became a check is in `rubric` too, by its text or else as JSON.
    labels = {check.get("label") for check in case.checks}
    rubric = (line for line in case.rubric if line not in labels and not line.startswith('{"'))
    case = replace(case, rubric=tuple(rubric))
    is_described = case.expected.strip() and not case.rubric and not case.checks
    if is_described and is_judged:
        return replace(case, rubric=(f"The result is as described here: {case.expected}",))
    return case


def judged_rubric(case: Case) -> tuple[str, ...]:
    """The case's criteria as a judge would be given them."""
    return with_its_rubric(case, is_judged=True).rubric


def why_it_failed(case: Case, output: AgentOutput, grade: Grade | None) -> str:
    unmet = [f"{c.text}: {c.reason}" for c in (grade.criteria if grade else []) if not c.met]
    reason = " ".join(unmet) or (grade.feedback if grade else "")
    mismatch = f"{clip(case.expected)!r} was expected, and the reply was {clip(output.text)!r}."
    return clip(reason or mismatch, 1000)


def _own_check(
    number: int, written: dict[str, Any], case: Case, main: Grader | None, grader_for: GraderFor
) -> GradingCheck:
    own = {key: value for key, value in written.items() if key in CaseCheck.OWN_KEYS}
    settings = {key: value for key, value in written.items() if key not in own}
    label, expected = _label(settings, own), own.get("expected")
    if settings == {"kind": _RUBRIC}:
        if main is None or not isinstance(main.settings, JudgeGrader):
            raise ValueError(_NO_JUDGE.format(clip(text_of(expected), 60)))
        rubric = _lines_of(expected)
        settings = {"kind": "judge", "judge": main.settings.judge.to_json(), "rubric": rubric}
    elif expected is not None:
        case = replace(case, expected=text_of(expected), written=(case.written[0], expected))
    try:
        check = parse(CaseCheck, {**own, "check": settings}, "", "invalid_cases")
        grader = grader_for(check.check)
        if isinstance(grader, PairwiseJudges):
            raise ValueError("only the objective's grader can be pairwise")
        grader.check_case(case)
    except (Refusal, ValueError) as problem:
        # The grader's settings are parsed under `check`, but were not written under it.
        cause = re.sub(r"`check\.(?:\w+\.)?", "`", str(problem).strip(": ."))
        raise ValueError(f"check {number}: {cause}") from None
    if check.negate:
        grader = forbidding(grader)
    return GradingCheck(grader, case, check.label or label, check.negate, check.weight)


def _label(settings: dict[str, Any], own: dict[str, Any]) -> str:
    """Such as `not file_contains notes.md: TODO`."""
    words = ["not"] if own.get("negate") is True else []
    words.append(text_of(settings.get("kind")))
    words += [text_of(settings[key]) for key in ("path", "name", "input") if key in settings]
    words += map(text_of, command if isinstance(command := settings.get("command"), list) else [])
    return clip(": ".join(filter(None, [" ".join(words), text_of(own.get("expected"))])), 200)
