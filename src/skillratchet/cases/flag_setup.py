"""The `evaluation` that flags stand for in `check` and `start`, with its default grader."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from skillratchet.agents.named import FORMS, NamedAgent, agent_named
from skillratchet.base.arguments import PathLike, check_pace, optional_path
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip
from skillratchet.cases.provenance_notices import exposure_notices
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.evaluation import (
    EndpointAgent,
    Evaluation,
    Grader,
    JudgeGrader,
    NumericGrader,
    SchemaGrader,
    TextGrader,
)
from skillratchet.skill.words import word_count
from skillratchet.trials.case_checks import wants_a_judge
from skillratchet.trials.graders.choices import WORDS_IN_AN_ANSWER
from skillratchet.trials.graders.prose import as_read

GraderName = Literal["exact", "contains", "regex", "numeric", "json_schema"]
AGREES = "If a reference answer is given, the response agrees with it."
NO_USER = "has a `user` for a model to play. Name one with --user, such as `--user claude`"
_NO_EXPECTED = ("file_exists", "tool_used", "tool_calls", "skill_used", "usage", "promptfoo")


def default_grader(
    cases: Sequence[Case],
    agent: NamedAgent,
    judge: NamedAgent | None,
    folder: Path,
    chosen: GraderName | None = None,
) -> Grader | None:
    """For an objective in `folder`. None if every case is graded by its own checks.

    Criteria in words go to the judge, which is the agent's own model unless another is named.
    """
    if chosen or not (judge or agent.is_a_model):
        cases = [_taken_literally(case, is_asked=bool(chosen)) for case in cases]
    judged = [case for case in cases if wants_a_judge(case)]
    bare = [case for case in cases if has_an_answer(case)]
    if chosen and (judged or judge):
        cause = f"the criteria of case {clip(judged[0].id)}" if judged else "--judge"
        raise Refusal("usage_error", f"--grader {chosen} cannot go with {cause}. Leave it out.")
    if chosen:
        return _computed(chosen)
    if not judged and not (judge and bare):
        return _fitting(bare) if bare else None
    if judge is None and not agent.is_a_model:
        raise Refusal(
            "usage_error",
            f"Case {clip(judged[0].id)} has criteria that only a model can judge. Name one with "
            "--judge, such as `--judge claude`.",
        )
    settings = (judge or agent).seen_from(folder)
    return JudgeGrader(kind="judge", judge=settings, **({"rubric": [AGREES]} if bare else {}))


def has_an_answer(case: Case) -> bool:
    """Whether it has an `expected` that none of its own checks or criteria would look at."""
    if not case.expected.strip() or wants_a_judge(case):
        return False
    if case.format == "skill-creator":
        return not case.checks  # beside assertions, `expected_output` only describes the result
    return all("expected" in check or check.get("kind") in _NO_EXPECTED for check in case.checks)


def has_only_an_answer(case: Case) -> bool:
    return has_an_answer(case) and not case.checks


def _taken_literally(case: Case, *, is_asked: bool) -> Case:
    """With no judge, an `expected_output` of a few words is the answer, and not a description."""
    is_short = word_count(case.expected) <= WORDS_IN_AN_ANSWER
    if case.format == "skill-creator" and not case.checks and (is_asked or is_short):
        return replace(case, format=None)
    return case


def _fitting(cases: Sequence[Case]) -> Grader:
    """An agent wraps its answer in sentences, so text is looked for and not compared whole."""
    if any(isinstance(case.wanted, dict) for case in cases):
        return _computed("exact")
    if all(re.fullmatch(r"-?[0-9]*\.?[0-9]+", as_read(case.expected).strip()) for case in cases):
        return _computed("numeric")
    return TextGrader(kind="contains", whole_words=True)


def _computed(kind: GraderName) -> Grader:
    if kind == "numeric":
        return NumericGrader(kind=kind)
    if kind == "json_schema":
        return SchemaGrader.model_validate({"kind": kind})
    return TextGrader(kind=kind)


@dataclass(frozen=True, kw_only=True)
class FlagSetup:
    """The flags that stand in for an objective's `evaluation`."""

    agent: NamedAgent
    judge: NamedAgent | None
    user: NamedAgent | None = None
    grader: GraderName | None
    siblings: Path | None
    sandbox: Literal["answers", "bubblewrap", "none"]
    timeout: float | None

    @staticmethod
    def of(
        agent: PathLike | None,
        *,
        judge: PathLike | None = None,
        user: PathLike | None = None,
        grader: GraderName | None = None,
        siblings: PathLike | None = None,
        sandbox: bool = False,
        no_sandbox: bool = False,
        timeout: float | None = None,
    ) -> "FlagSetup":
        if agent is None:
            raise no_agent()
        if sandbox and no_sandbox:
            raise Refusal("usage_error", "Give --sandbox or --no-sandbox, and not both.")
        check_pace(None, timeout)
        if (others := optional_path(siblings)) and not others.is_dir():
            raise Refusal(
                "file_not_found",
                f"--siblings {others} is not a folder. Give one that holds skills.",
            )
        return FlagSetup(
            agent=agent_named(agent),
            judge=None if judge is None else agent_named(judge, "--judge"),
            user=None if user is None else agent_named(user, "--user"),
            grader=grader,
            siblings=others,
            sandbox="bubblewrap" if sandbox else "none" if no_sandbox else "answers",
            timeout=timeout,
        )

    @property
    def plays_the_user(self) -> NamedAgent | None:
        models = (each for each in (self.judge, self.agent) if each and each.is_a_model)
        return self.user or next(models, None)

    def require_installed(self) -> None:
        for each in filter(None, (self.agent, self.judge, self.user)):
            each.require_installed()

    def evaluation(self, cases: Sequence[Case], case_file: Path, folder: Path) -> Evaluation:
        """For an objective in `folder`. Only the keys that a flag or the cases call for are set."""
        user = self.plays_the_user
        if (talker := next((case for case in cases if case.user), None)) and not user:
            raise Refusal("usage_error", f"Case {clip(talker.id)} {NO_USER}.")
        keys = {
            "cases": _from(folder, case_file),
            "agent": self.agent.seen_from(folder),
            "grader": default_grader(cases, self.agent, self.judge, folder, self.grader),
            "user": talker and user and user.seen_from(folder),
            "skip_near_misses": self._cannot_run_grown_near_misses(cases),
            "skills": self.siblings and [_from(folder, self.siblings)],
            "sandbox": None if self.sandbox == "answers" else self.sandbox,
            "timeout_s": float(self.timeout) if self.timeout else _longest_timeout(cases),
        }
        return Evaluation.model_validate({key: value for key, value in keys.items() if value})

    def _cannot_run_grown_near_misses(self, cases: Sequence[Case]) -> bool:
        """An author's own are never left out unasked, so those are still refused."""
        misses = [case for case in cases if case.should_trigger is False]
        are_grown = bool(misses) and all(is_model_labelled(case.tags) for case in misses)
        return are_grown and isinstance(self.agent.settings, EndpointAgent)

    def notices(self, evaluation: Evaluation) -> Iterator[Notice]:
        if self.sandbox == "none":
            yield from exposure_notices(evaluation, hides_answers=False)
        if evaluation.skip_near_misses:
            message = (
                f"{self.agent.name} always has the skill in its prompt, so the near misses "
                "(`should_trigger: false`) are left out."
            )
            yield Notice(code="near_misses_left_out", message=message)
        if not self.judge and isinstance(evaluation.grader, JudgeGrader):
            message = (
                f"{self.agent.name} judges its own work, and a model tends to favour itself. "
                "--judge names another."
            )
            yield Notice(code="self_judged", message=message)


def no_agent() -> Refusal:
    return Refusal("usage_error", f"No agent is named. Give --agent: {FORMS}.")


def _longest_timeout(cases: Sequence[Case]) -> float | None:
    """Never less than the usual, since a case's own limit was set for another agent."""
    longest = max((case.timeout_s or 0 for case in cases), default=0)
    return float(longest) if longest > Evaluation.model_fields["timeout_s"].default else None


def _from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
