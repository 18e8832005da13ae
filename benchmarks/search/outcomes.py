"""What one night of one method came to. Gains are true ones, in points over the baseline."""

from dataclasses import dataclass

from benchmarks.search.worlds import Skill, World


@dataclass
class Outcome:
    gain: float
    """Of the skill that the method ends with, proven or not."""
    kept: int
    useless: int
    """Its edits that could each be left out at no loss."""
    proposed: int
    calls: int
    shipped: bool
    """Whether the method hands over a changed skill as an improvement."""
    shipped_gain: float
    likely: bool = False
    """Whether the night called its draft likely."""
    covered: bool | None = None
    """Whether the interval that it gave for the draft held the true gain."""
    forecast: float | None = None
    """The chance of shipping that it gave before the final test."""

    @staticmethod
    def of(world: World, skill: Skill, shipped: Skill) -> "Outcome":
        return Outcome(
            gain=world.gain(skill),
            kept=len(skill),
            useless=world.useless(skill),
            proposed=len(world.edits),
            calls=world.calls,
            shipped=bool(shipped),
            shipped_gain=world.gain(shipped),
        )
