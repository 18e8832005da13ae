"""One skill's trials in a portfolio, under one agent, and the calls that all of them share."""

from dataclasses import dataclass, field

from skillratchet.base.errors import Refusal
from skillratchet.checking.portfolio.allocation import Contender
from skillratchet.checking.portfolio.members import Member
from skillratchet.checking.portfolio.routing import Choice, obstacle_in
from skillratchet.checking.portfolio.worth import WorthSample
from skillratchet.checking.skill_trials import SkillTrials
from skillratchet.trials.budget import Budget, Cap
from skillratchet.trials.measure import ProgressStep


@dataclass
class SharedCalls:
    budget: Budget
    most: float = 0
    """No round starts unless all of its new calls fit within this."""
    planned: int = 0
    """The calls that listeners are told to expect at most."""
    cap: Cap | None = None
    """The one that kept a round from being finished."""


@dataclass
class MemberTrials:
    member: Member
    trials: SkillTrials
    sample: WorthSample
    """For trigger cases it only numbers the trials, since they have no side without the skill."""
    shared: SharedCalls
    is_main: bool
    """Whether it is under `--agent`."""
    choices: list[Choice] = field(default_factory=list)
    """From the trials with the skill, where the agent said which it used."""

    @property
    def contender(self) -> Contender:
        return Contender(self.sample, self.trials.check.calls_per_row, self.run_round)

    def run_round(self) -> bool:
        """False at a cap."""
        shared, wanted = self.shared, self.sample.next_round()
        calls = self.trials.new_calls(wanted)
        if calls and shared.budget.calls + calls > shared.most:
            shared.cap = Cap("max_calls", 0)
            return False
        per_row = self.trials.check.calls_per_row
        step = ProgressStep("portfolio", shared.budget.calls // per_row, shared.planned // per_row)
        try:
            found = self.trials.run(wanted, step)
        except Refusal as refusal:
            refusal.cause = f"{self.member.path}: {refusal.cause}"
            raise
        if found is None:
            shared.cap = self.trials.cap
            return False
        self._note_choices()
        self.sample.add(found)
        self.sample.obstacle = obstacle_in(self.choices, self.member.name)
        return True

    def _note_choices(self) -> None:
        """An agent that has named a skill once uses none where it names none."""
        check, pairs = self.trials.check, self.trials.pairs
        if not any(pair.routing_known for pair in pairs):
            return
        for pair in pairs[len(self.choices) :]:
            output, _ = self.trials.runner.result_of(check.spec(-1, pair.case, pair.number))
            self.choices.append(Choice.of(pair.case, self.member.name, output.skills))
