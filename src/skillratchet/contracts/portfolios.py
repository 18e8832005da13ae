"""What `portfolio` returns."""

from typing import Literal

from pydantic import Field

from skillratchet.base.model import Model, Notice
from skillratchet.contracts.nights import ShownCase
from skillratchet.contracts.outputs import NEXT_STEPS, NextStep, Output

Advice = Literal["keep", "trim", "drop"]
PortfolioFailOn = Literal["never", "harm", "drop", "unproven"]
Finding = Literal[
    "helps",
    "heavy",
    "harms",
    "no_gain",
    "in_doubt",
    "prompts_taken",
    "rarely_loaded",
    "nothing_passed",
    "use_unknown",
    "only_triggers",
    "no_cases",
    "not_run",
]


class SkillWorth(Model):
    """A skill under one agent."""

    worth: float | None = Field(description="`score_with` less `score_without`. Null if not run.")
    interval: tuple[float, float] | None = Field(description="95%, for the worth on these cases.")
    tokens: int = Field(description="The extra tokens in a trial, or else the size of SKILL.md.")
    tokens_source: Literal["measured", "estimated"]
    advice: Advice
    settled: bool = Field(description="If false, it is kept only because nothing was shown.")
    finding: Finding
    reason: str = Field(description="The finding, in one line.")
    score_with: float | None = Field(description="The share of criteria met, averaged over cases.")
    score_without: float | None
    cases: int
    trials: int = Field(description="Of each case, on each side.")


class PortfolioSkill(SkillWorth):
    path: str
    name: str
    description_tokens: int = Field(description="An estimate. Every request pays for these.")
    against_agent: SkillWorth | None = Field(description="The same, under `--against-agent`.")
    misrouted_cases: list[str] = Field(description="The trigger cases that failed.")
    warnings: list[Notice] = Field(description="Its own. The result has one for each code.")
    failures: list[ShownCase] = Field([], description="With `--show-failures`.")


class Collision(Model):
    skill: str = Field(description="The name of the skill that the prompts are meant for.")
    taken_by: str = Field(description="The name of one that the agent used in its place.")
    cases: list[str]
    trials: int = Field(description="How many times that happened.")


class PortfolioResult(Output):
    passed: bool = Field(description="Under `--fail-on`. If false, the exit status is 3.")
    summary: str
    skills: list[PortfolioSkill] = Field(description="Those to drop first, and then to trim.")
    collisions: list[Collision]
    margin: float = Field(description="A skill is dropped once this much worth is ruled out.")
    against_agent: str | None
    capped: bool = Field(description="Whether the same command would carry on, and settle more.")
    calls: int = Field(description="Model calls made by this command, retries included.")
    cost: float
    reused_trials: int = Field(description="Of either side, from before a pause.")
    comment: str | None = Field(None, description="The Markdown file that was written.")
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)
