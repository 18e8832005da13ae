"""Running the planned checks in turn, each with its cache, and saying why if one breaks off."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from skillratchet.checking.design import Design
from skillratchet.checking.places import Places, record_look
from skillratchet.checking.results import check_skill
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.checks import SkillCheck
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.first_aid import outage_refusal
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.evaluation.outages import OutageError
from skillratchet.evaluation.runner import Runner


@dataclass(frozen=True)
class Checker:
    runner: Runner
    places: Places
    agents: tuple[NamedAgent, NamedAgent]
    """The old side's and the new side's."""
    _: KW_ONLY
    fresh: bool
    show_failures: bool

    def run_all(
        self, plans: Sequence[tuple[PlannedCheck, Design]]
    ) -> tuple[list[SkillCheck], list[Notice]]:
        skills, notices, budget = list[SkillCheck](), list[Notice](), self.runner.budget
        for check, design in plans:
            about = f"{check.folder}: " * (len(plans) > 1)
            try:
                skill, own = self._run(check, design)
            except Refusal as refusal:
                worse = join_truncated(each.path for each in skills if each.verdict == "worse")
                known = f" Already found to be worse: {worse}." * bool(worse)
                details = refusal.details | {"calls": budget.calls, "cost": budget.cost}
                raise Refusal(refusal.code, about + refusal.message + known, **details) from None
            skills.append(skill)
            notices += (Notice(code=each.code, message=about + each.message) for each in own)
        return skills, notices

    def _run(self, check: PlannedCheck, design: Design) -> tuple[SkillCheck, list[Notice]]:
        self.runner.listener.log(
            f"Checking {check.name} against {check.against}: {count(design.cases, 'case')}, at "
            f"most {count(design.most_pairs * check.calls_per_pair, 'call')}."
        )
        try:
            with self.places.cache_for(check, fresh=self.fresh) as cache:
                skill, notices = check_skill(
                    check, design, self.runner, cache, show_failures=self.show_failures
                )
        except OutageError as outage:
            old, new = (trial.passed is None for trial in outage.gaps[0].trials)
            advice = _advice(check, is_old=old) if old != new else None
            raise outage_refusal(outage, self.agents[not old], advice) from None
        return skill, [*notices, *record_look(check)]


def _advice(check: PlannedCheck, *, is_old: bool) -> str:
    """For an agent that broke on one side of a pair, and ran on the other."""
    again = "run the same command again."
    if check.arms[0].guest:
        flag = "--against-agent" if is_old else "--agent"
        return f"but only the one that {flag} names. Mend that and {again}"
    if not is_old:
        return f"but only on the new side, so the change may be the cause. Look at it, and {again}"
    if not check.arms[0].files:
        return f"but only with no skill, when its `skill_dir` is empty. Allow for that, and {again}"
    return f"but only on the old side. Compare with another version, or {again}"
