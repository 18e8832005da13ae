"""The flags that stand in for an objective's `evaluation`, in `check` and `start`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skillratchet.api.arguments import PathLike, check_pace, optional_path
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import EndpointAgent, Evaluation, JudgeGrader
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.default_grader import GraderName, default_grader
from skillratchet.evaluation.named_agents import FORMS, NamedAgent, agent_named
from skillratchet.rules.provenance import exposure_notices


@dataclass(frozen=True, kw_only=True)
class Setup:
    agent: NamedAgent
    judge: NamedAgent | None
    grader: GraderName | None
    siblings: Path | None
    sandbox: Literal["answers", "bubblewrap", "none"]
    timeout: float | None

    @staticmethod
    def of(
        agent: PathLike | None,
        *,
        judge: PathLike | None = None,
        grader: GraderName | None = None,
        siblings: PathLike | None = None,
        sandbox: bool = False,
        no_sandbox: bool = False,
        timeout: float | None = None,
    ) -> "Setup":
        if agent is None:
            raise Refusal("usage_error", f"No agent is named. Give --agent: {FORMS}.")
        if sandbox and no_sandbox:
            raise Refusal("usage_error", "Give --sandbox or --no-sandbox, and not both.")
        check_pace(None, timeout)
        if (others := optional_path(siblings)) and not others.is_dir():
            raise Refusal(
                "file_not_found",
                f"--siblings {others} is not a folder. Give one that holds skills.",
            )
        return Setup(
            agent=agent_named(agent),
            judge=None if judge is None else agent_named(judge, "--judge"),
            grader=grader,
            siblings=others,
            sandbox="bubblewrap" if sandbox else "none" if no_sandbox else "answers",
            timeout=timeout,
        )

    def require_installed(self) -> None:
        for each in filter(None, (self.agent, self.judge)):
            each.require_installed()

    def evaluation(self, cases: Sequence[Case], case_file: Path, folder: Path) -> Evaluation:
        """For an objective in `folder`. Only the keys that a flag or the cases call for are set."""
        keys = {
            "cases": _from(folder, case_file),
            "agent": self.agent.seen_from(folder),
            "grader": default_grader(cases, self.agent, self.judge, folder, self.grader),
            "skip_near_misses": self._cannot_run_grown_near_misses(cases),
            "skills": self.siblings and [_from(folder, self.siblings)],
            "sandbox": None if self.sandbox == "answers" else self.sandbox,
            "timeout_s": self.timeout and float(self.timeout),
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


def _from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
