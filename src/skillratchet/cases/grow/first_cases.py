"""The first cases of a skill that has none, which `check` and `start` offer to have drafted."""

import math
from dataclasses import dataclass
from pathlib import Path

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.grow.growing import GrowRequest, grow_suite
from skillratchet.cases.grow.seeds import first_file
from skillratchet.cases.grow.writer import BATCH_WITH_FILES
from skillratchet.contracts.calls import Options
from skillratchet.trials.budget import Budget, Cap


@dataclass(frozen=True)
class FirstCases:
    skill: Path
    writer: NamedAgent
    vetter: NamedAgent
    size: int

    @staticmethod
    def of(skill: Path, setup: FlagSetup, size: int) -> "FirstCases | None":
        """None if no model is named. A user's own program may know only its task."""
        writer = setup.agent if setup.agent.is_a_model else setup.judge
        return FirstCases(skill, writer, setup.judge or writer, size) if writer else None

    @property
    def calls(self) -> int:
        """One to write each batch and one to vet it, if few drafts are dropped."""
        return 2 * (1 + math.ceil(self.size / BATCH_WITH_FILES))

    @property
    def offer(self) -> str:
        has = "only some of its first" if first_file(self.skill).exists() else "no"
        return (
            f"{self.skill} has {has} cases. {self.writer.name} can draft {self.size} in about "
            f"{count(self.calls, 'call')}, to be saved as {first_file(self.skill)}."
        )

    def draft(
        self, options: Options, budget: Budget, change: str = "", *, needs_all: bool = False
    ) -> list[Notice]:
        """Some are aimed at the `change`, which is a patch."""
        request = GrowRequest(
            skill=self.skill, writer=self.writer, vetter=self.vetter, to=self.size, change=change
        )
        result = grow_suite(request, options, budget)
        if needs_all and (why := result.stop_reason) not in ("reached", "writer_stalled"):
            is_down = why == "writer_unavailable"
            cause = "The writer failed" if is_down else f"{Cap(why, 0).flag} was reached"
            raise Refusal(
                "agent_unavailable" if is_down else "budget_exhausted",
                f"{cause} before all {self.size} cases were drafted. {result.summary}",
                f"{'Mend that' if is_down else 'Raise it'}, and run the same command again.",
            )
        message = f"{result.summary} Read them, and mend or delete any that are wrong."
        others = (each for each in result.warnings if each.code in ("fell_short", "not_vetted"))
        return [Notice(code="cases_drafted", message=message), *others]
