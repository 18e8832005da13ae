"""The flags that stand in for an objective's `evaluation`, in `check` and `start`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skillratchet.api.arguments import PathLike, check_pace, optional_path
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import Evaluation, JudgeGrader
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.default_grader import GraderName, default_grader
from skillratchet.evaluation.named_agents import FORMS, NamedAgent, agent_named


@dataclass(frozen=True, kw_only=True)
class Setup:
    agent: NamedAgent
    judge: NamedAgent | None
    grader: GraderName | None
    siblings: Path | None
    sandbox: bool
    timeout: float | None

    @staticmethod
    def of(
        agent: PathLike | None,
        *,
        judge: PathLike | None = None,
        grader: GraderName | None = None,
        siblings: PathLike | None = None,
        sandbox: bool = False,
        timeout: float | None = None,
    ) -> "Setup":
        if agent is None:
            raise Refusal("usage_error", f"No agent is named. Give --agent: {FORMS}.")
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
            sandbox=sandbox,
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
            "skills": self.siblings and [_from(folder, self.siblings)],
            "sandbox": "bubblewrap" if self.sandbox else None,
            "timeout_s": self.timeout and float(self.timeout),
        }
        return Evaluation.model_validate({key: value for key, value in keys.items() if value})

    def notices(self, evaluation: Evaluation) -> list[Notice]:
        if self.judge or not isinstance(evaluation.grader, JudgeGrader):
            return []
        message = (
            f"{self.agent.name} judges its own work, and a model tends to favour itself. "
            "--judge names another."
        )
        return [Notice(code="self_judged", message=message)]


def _from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
