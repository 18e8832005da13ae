"""Running the planned checks in turn, and saying why if one breaks off."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from skillratchet.checking.cache import CheckCache
from skillratchet.checking.design import Design
from skillratchet.checking.missing_keys import missing_key
from skillratchet.checking.places import Places, record_look
from skillratchet.checking.results import skill_result
from skillratchet.checking.resuming import keep_whole_pairs
from skillratchet.checking.running import PlannedCheck, Trials
from skillratchet.checking.sampling import Sample, take_sample
from skillratchet.checking.weak_cases import screened, with_harm
from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.checks import Fault, SkillCheck
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.cache import CallCache
from skillratchet.evaluation.first_aid import outage_refusal
from skillratchet.evaluation.graders.routing import require_no_forbidden_skills
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.evaluation.outages import OutageError
from skillratchet.evaluation.runner import Runner
from skillratchet.evaluation.screening import Screening

Plan = tuple[PlannedCheck, Design]


@dataclass
class Findings:
    skills: list[SkillCheck] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    is_replay: bool = False


@dataclass(frozen=True)
class Checker:
    runner: Runner
    places: Places
    agents: tuple[NamedAgent, NamedAgent]
    """The old side's and the new side's."""
    _: KW_ONLY
    fresh: bool
    show_failures: bool
    max_calls: int | None
    designs_for: Callable[[Sequence[PlannedCheck], int], list[Design]]
    """For the cases that no decoy passes, given the calls that the decoys took."""

    def run_all(self, plans: Sequence[Plan], screenings: Sequence[Screening]) -> Findings:
        plan = sha256(canonical([self.max_calls, [repr(design) for _, design in plans]]))
        checks, to_show = [check for check, _ in plans], plan if self.show_failures else None
        with self.places.cache_for(checks, fresh=self.fresh, plan_to_show=to_show) as cache:
            sound = screened(checks, screenings, self.runner, cache)
            designs = self.designs_for(sound.checks, sound.judge_calls)
            plans = list(zip(sound.checks, designs, strict=True))
            found, is_finished = self._run_in_turn(plans, cache, sound.judge_calls)
            if is_finished:
                cache.mark("shown" if self.show_failures else "finished", plan)
        found.notices += [*sound.notices, *cache.notices]
        found.faults += sound.faults
        return found

    def _run_in_turn(
        self, plans: Sequence[Plan], cache: CheckCache, used: int
    ) -> tuple[Findings, bool]:
        found, budget, is_finished = Findings(is_replay=cache.is_replay), self.runner.budget, True
        are_several = sum(not check.is_for_harm for check, _ in plans) > 1
        for position, (check, design) in enumerate(plans):
            about, calls_before = f"{check.folder}: " if are_several else "", budget.calls
            design = self._with_room(design, plans[position:], used)
            try:
                sample, trials = self._run(check.with_siblings(), design, cache, position)
                calls = budget.calls - calls_before
                if not any(pair.routing_known for pair in trials.pairs):
                    require_no_forbidden_skills(check.cases, check.name)
                skill, notices = skill_result(
                    sample, trials, cache, calls=calls, show_failures=self.show_failures
                )
            except Refusal as refusal:
                message = about + refusal.message + _already_found(found.skills)
                details = refusal.details | {"calls": budget.calls, "cost": budget.cost}
                raise Refusal(refusal.code, message, **details) from None
            used += sample.pairs * check.calls_per_pair
            is_finished &= trials.cap is None
            if check.is_for_harm:
                skill = with_harm(found.skills.pop(), skill)
                notices = [each for each in notices if each.code == "stopped_at_cap"]
            found.skills.append(skill)
            notices += record_look(check)
            found.notices += (Notice(code=n.code, message=about + n.message) for n in notices)
            if any(notice.code == "nothing_passed" for notice in notices):
                found.faults.append(Fault(path=skill.path, reason="nothing_passed"))
        return found, is_finished

    def _with_room(self, design: Design, rest: Sequence[Plan], used: int) -> Design:
        """A confirmation may take all that the cap leaves beyond the later skills' first rounds."""
        if self.max_calls is None:
            return design
        (check, _), *later = rest
        kept = sum(d.cases * d.rounds[0] * each.calls_per_pair for each, d in later)
        return replace(design, room=(self.max_calls - used - kept) // check.calls_per_pair)

    def _run(
        self, check: PlannedCheck, design: Design, cache: CheckCache, position: int
    ) -> tuple[Sample, Trials]:
        """Trials from before a pause are dropped if the model turns out to be another one now."""
        most = design.most_pairs * check.suite.most_calls_for(1)
        calls = most if self.max_calls is None else min(most, self.max_calls)
        self.runner.listener.log(
            f"Checking {check.name} against {check.against}: {count(design.cases, 'case')}, at "
            f"most {count(calls, 'call')}{_more(design)}."
        )
        journal = cache.journal(position)
        has_earlier_calls = bool(journal.entries)
        while True:
            runner = replace(self.runner, cache=CallCache(journal))
            if not cache.is_replay:
                keep_whole_pairs(check, runner, journal.entries)
            try:
                return self._sample(Trials(check, design, runner))
            except Refusal as refusal:
                is_first_outage = refusal.code == "agent_unavailable" and not position
                if is_first_outage and (key := missing_key(check, journal.entries)):
                    refusal.details["missing_secret"] = key
                if refusal.code != "evaluation_identity_mismatch":
                    raise
                journal = cache.emptied(position, "the provider now reports another model")
                if not has_earlier_calls:
                    raise Refusal(
                        refusal.code,
                        "The provider reported two models in this check, so the sides cannot be "
                        "compared. Name one model, as in `--agent claude:MODEL`.",
                    ) from None
                has_earlier_calls = False

    def _sample(self, trials: Trials) -> tuple[Sample, Trials]:
        self.runner.listener.note_step(trials.check.name, trials.design.most_pairs)
        try:
            return take_sample(trials.design, trials.run), trials
        except OutageError as outage:
            old, new = (trial.passed is None for trial in outage.gaps[0].trials)
            advice = _advice(trials.check, is_old=old) if old != new else None
            raise outage_refusal(outage, self.agents[not old], advice) from None


def _already_found(skills: Sequence[SkillCheck]) -> str:
    worse = [skill.path for skill in skills if skill.verdict == "worse" or skill.harmed_cases]
    return f" Already found to be worse: {join_truncated(worse)}." if worse else ""


def _more(design: Design) -> str:
    may_confirm = design.limit > design.most_pairs and not (design.is_fixed and design.skills == 1)
    return ", and more only to confirm a change" if may_confirm else ""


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
