"""What one night of one method came to. Gains are true ones, in points over the baseline."""

from dataclasses import dataclass, field

from benchmarks.search.worlds import Skill, World


@dataclass
class Outcome:
    curve: list[tuple[int, float]] = field(default_factory=lambda: [(0, 0)])
    """Calls spent, and the best version's gain from then on."""
    drafts: list[tuple[int, float]] = field(default_factory=list)
    """The same for the draft, where the method has one."""
    false_promotions: int = 0
    """New bests that are truly no better than the best before."""
    draft_gain: float = 0
    """The best's, where there is no draft."""
    estimate: float | None = None
    """What the night said that its last draft gains over its best."""
    covered: bool | None = None
    """Whether the interval for that held the true figure."""
    kept: int = 0
    useless: int = 0
    """Edits in the best that could each be left out at no loss."""
    proposed: int = 0
    calls: int = 0
    shipped: bool = False
    """Whether the method hands over a changed skill as an improvement."""

    @property
    def gain(self) -> float:
        return self.curve[-1][1]

    def promote(self, world: World, skill: Skill, calls: int) -> None:
        self.curve.append((calls, world.gain(skill)))
        self.false_promotions += self.curve[-1][1] <= self.curve[-2][1] + 1e-9

    def end(self, world: World, best: Skill, draft: Skill | None = None) -> "Outcome":
        """A method with no final test ships whatever it has kept."""
        self.draft_gain = world.gain(best if draft is None else draft)
        self.kept, self.useless = len(best), world.useless(best)
        self.proposed, self.calls, self.shipped = len(world.edits), world.calls, bool(best)
        return self
