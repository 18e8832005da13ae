"""Running the planned checks in turn, and saying why if one breaks off."""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.decoys import Screening, Weak, none_left, reason_for, weak_sentence
from skillratchet.checking.design import CheckDesign
from skillratchet.checking.findings import skill_result
from skillratchet.checking.planned import CheckTrials, PlannedCheck
from skillratchet.checking.resuming import CheckCache, CheckStorage, keep_whole_pairs, record_look
from skillratchet.checking.rounds import CheckSample, take_sample
from skillratchet.contracts.checks import Fault, LeftOutCase, SkillCheck
from skillratchet.contracts.evaluation import ClientAgent, EndpointAgent, Settings
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.graders.actions import require_no_forbidden_skills
from skillratchet.trials.outages import OutageError, outage_refusal
from skillratchet.trials.runner import Runner
from skillratchet.workspace.journal import IndexedCall

# Telling an agent that has no key from one that crashed, by facts and not by what it said.

_CLIENT_KEYS = {
    "claude": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    "codex": ("CODEX_API_KEY", "OPENAI_API_KEY"),
}
_KEY_ENDINGS = ("_KEY", "_TOKEN", "_SECRET")
_NOT_AN_AGENTS = ("GITHUB_", "GH_", "ACTIONS_", "INPUT_")


def missing_key(check: PlannedCheck, calls: Sequence[IndexedCall]) -> str | None:
    """The empty variable of an agent or a judge that was called, and never once answered."""
    specs = [check.spec(side, check.cases[0], 1) for side in (0, 1)]
    agents = {("agent", spec.key.agent_fingerprint): spec.agent for spec in specs}
    for judge in (agent.settings for agent in check.suite.agents[1:]):
        for spec in specs:
            agents["judge", spec.key.for_grading("judge", judge).agent_fingerprint] = judge
    for called, agent in agents.items():
        own = [call for call in calls if (call.role, call.agent_fingerprint) == called]
        if own and all(call.failed for call in own) and (name := _empty_variable(agent)):
            return name
    return None


def _empty_variable(agent: Settings) -> str | None:
    """A user's own agent names none. But CI sets the variable of a withheld secret to nothing."""
    if isinstance(agent, EndpointAgent):
        return None if os.environ.get(agent.api_key_env) else agent.api_key_env
    if isinstance(agent, ClientAgent):
        names = _CLIENT_KEYS[agent.kind]
        return None if any(map(os.environ.get, names)) else names[0]
    empty = (name for name, value in sorted(os.environ.items()) if not value)
    keys = (name for name in empty if name.upper().endswith(_KEY_ENDINGS))
    return next((name for name in keys if not name.startswith(_NOT_AN_AGENTS)), None)


# Leaving the cases that a decoy passes out of a check's score. They can still show harm.


@dataclass
class Screened:
    checks: list[PlannedCheck] = field(default_factory=list)
    """Those that have a case left, each followed by its check for harm, if it needs one."""
    notices: list[Notice] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    judge_calls: int = 0


def screened(
    checks: Sequence[PlannedCheck],
    screenings: Sequence[Screening],
    runner: Runner,
    cache: CheckCache,
) -> Screened:
    """A skill with no case left stops no other. With nothing else to run, it is a refusal."""
    found = Screened()
    for position, (check, screening) in enumerate(zip(checks, screenings, strict=True)):
        # The journals of the trials come first.
        journal = cache.journal(2 * len(checks) + position)
        screening.finish(replace(runner, cache=CallCache(journal)))
        found.judge_calls += screening.judge_calls
        if len(weak := screening.weak | screening.guards) < len(check.cases):
            found.checks += [_without(check, weak), *_for_harm(check, screening)]
        else:
            message = f"{check.folder} was not checked. {none_left(weak).message}"
            found.notices.append(Notice(code="skill_not_checked", message=message))
            found.faults.append(Fault(path=str(check.folder), reason="not_checked"))
    if not found.checks:
        cache.mark("finished")
        raise none_left(screenings[0].weak | screenings[0].guards)
    return found


def with_harm(skill: SkillCheck, guarded: SkillCheck) -> SkillCheck:
    """`guarded` is the result of its check for harm. No gain there counts."""
    skill = skill.model_copy(
        update={
            "calls": skill.calls + guarded.calls,
            "reused_trials": skill.reused_trials + guarded.reused_trials,
        }
    )
    if guarded.verdict == "worse" and skill.verdict != "worse":
        opening = "The cases that a decoy passes can still show harm, and did."
        lead, summary = guarded, f"{opening} {guarded.summary} The other cases: {skill.summary}"
    elif harmed := guarded.harmed_cases:
        fall = f"Of those left out of the score, {count(len(harmed), 'case')} clearly got worse."
        lead, summary = skill, f"{skill.summary} {fall}"
    else:
        return skill
    is_unsafe = lead.verdict == "no_worse"
    return lead.model_copy(
        update={
            **({"verdict": "inconclusive", "scope": None} if is_unsafe else {}),
            "summary": summary,
            "cases": [*skill.cases, *(case for case in guarded.cases if case.moved == "down")],
            "repaired_cases": skill.repaired_cases,
            "regressed_cases": [*skill.regressed_cases, *guarded.regressed_cases],
            "harmed_cases": [*skill.harmed_cases, *guarded.harmed_cases],
            "failures": [*skill.failures, *guarded.failures],
            "left_out": skill.left_out,
            "tuned_cases": skill.tuned_cases,
            "calls": skill.calls,
            "reused_trials": skill.reused_trials,
        }
    )


def _for_harm(check: PlannedCheck, screening: Screening) -> list[PlannedCheck]:
    """A judge may be wrong that criteria restrict nothing, so its cases are all run."""
    cases = {
        case.id: case
        for case in check.cases
        if case.id in screening.guards
        or (case.id in screening.weak and check.suite.judge_calls(case))
    }
    suite = replace(check.suite, cases=cases)
    return [replace(check, suite=suite, notices=[], is_for_harm=True)] if cases else []


def _without(check: PlannedCheck, weak: Weak) -> PlannedCheck:
    if not weak:
        return check
    cases = {name: case for name, case in check.suite.cases.items() if name not in weak}
    left_out = [LeftOutCase(id=name, reason=reason_for(weak[name])) for name in sorted(weak)]
    message = f"{weak_sentence(weak)} Such cases are left out of the score."
    notice = Notice(code="cases_left_out", message=message)
    return replace(
        check,
        suite=replace(check.suite, cases=cases),
        left_out=[*check.left_out, *left_out],
        tuned=check.tuned - weak.keys(),
        notices=[*check.notices, notice],
    )


# Running the planned checks in turn, and saying why if one breaks off.

Plan = tuple[PlannedCheck, CheckDesign]


@dataclass
class Findings:
    skills: list[SkillCheck] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    is_replay: bool = False


@dataclass(frozen=True)
class Checker:
    runner: Runner
    places: CheckStorage
    agents: tuple[NamedAgent, NamedAgent]
    """The old side's and the new side's."""
    _: KW_ONLY
    fresh: bool
    show_failures: bool
    max_calls: int | None
    designs_for: Callable[[Sequence[PlannedCheck], int], list[CheckDesign]]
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

    def _with_room(self, design: CheckDesign, rest: Sequence[Plan], used: int) -> CheckDesign:
        """A confirmation may take all that the cap leaves beyond the later skills' first rounds."""
        if self.max_calls is None:
            return design
        (check, _), *later = rest
        kept = sum(d.cases * d.rounds[0] * each.calls_per_pair for each, d in later)
        return replace(design, room=(self.max_calls - used - kept) // check.calls_per_pair)

    def _run(
        self, check: PlannedCheck, design: CheckDesign, cache: CheckCache, position: int
    ) -> tuple[CheckSample, CheckTrials]:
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
                return self._sample(CheckTrials(check, design, runner))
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

    def _sample(self, trials: CheckTrials) -> tuple[CheckSample, CheckTrials]:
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


def _more(design: CheckDesign) -> str:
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
