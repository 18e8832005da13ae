"""Running a cut whole before it is staged, since small losses add up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from skillratchet.contracts.ablation import Cut, Part, PartWorth
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import AblationBegun
from skillratchet.contracts.model import Notice
from skillratchet.controller import ablation
from skillratchet.evaluation.budget import OutOfBudgetError
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.rules.ablation import is_safe_cut, tolerated_loss
from skillratchet.rules.verdicts import size_of
from skillratchet.search.ablating import Ablating

_MORE_CALLS = "Run it again with a larger cap; the calls so far are used again."


@dataclass(frozen=True)
class CutSearch:
    evaluator: Evaluator
    begun: AblationBegun
    """The ablation that measured each part."""
    cuts: list[Cut] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def safe_cut(self, parts: Sequence[PartWorth]) -> list[PartWorth]:
        """The parts that can go together.

        The idle ones run first and by themselves, or a harmful part's gain would hide their loss.
        """
        spare, kept = ablation.spare_parts(self.evaluator.workspace, parts)
        self.notices.extend(kept)
        harmful = [part for part in spare if part.verdict == "harms"]
        idle = [part for part in spare if part.verdict != "harms"]
        if idle and not self._is_safe(idle, share=0.7 if harmful else 1):
            idle = []
        return harmful + idle if harmful and self._is_safe(harmful + idle, share=1) else idle

    def _is_safe(self, parts: Sequence[PartWorth], share: float) -> bool:
        objective = self.evaluator.workspace.objective
        cut, without = self._measured(parts, share), f"without {count(len(parts), 'part')}"
        if cut is None:
            code, why = "cut_unclear", f"The caps leave too few calls to run the skill {without}."
        elif is_safe_cut(objective, cut):
            return True
        elif cut.verdict == "helps":
            loss = size_of(cut.effect, objective.primary_metric)
            code, why = "cut_loses", f"Run {without}, the skill was worse by {loss}."
        else:
            loss = size_of(tolerated_loss(objective), objective.primary_metric)
            code, why = "cut_unclear", f"Run {without}, the skill may lose more than {loss}."
        advice = _MORE_CALLS if code == "cut_unclear" else "Try taking out fewer by hand."
        self.notices.append(Notice(code=code, message=f"{why} That cut was not staged. {advice}"))
        return False

    def _measured(self, parts: Sequence[PartWorth], share: float) -> Cut | None:
        """None if a cap leaves no room to begin."""
        begun, fields = self.begun, set(Part.model_fields)
        bare = [Part(**part.model_dump(include=fields)) for part in parts]
        own = ablation.begin(self.evaluator.workspace, begun.version, begun.by, bare, begun.number)
        try:
            _, pairs, [worth] = Ablating(self.evaluator, own, share).run()
        except OutOfBudgetError:
            return None
        except Refusal as refusal:
            if refusal.code != "budget_exhausted":
                raise
            return None
        self.cuts.append(Cut(parts=[part.name for part in parts], pairs=pairs, **dict(worth)))
        return self.cuts[-1]
