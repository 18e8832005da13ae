"""One skill's check, from its calls to its result and the warnings that go with it."""

from collections.abc import Iterator

from skillratchet.checking import outcomes
from skillratchet.checking.cache import CheckCache
from skillratchet.checking.claims import claim_of
from skillratchet.checking.design import Design
from skillratchet.checking.running import PURPOSE, PlannedCheck, Trials, run_check
from skillratchet.checking.sentences import cache_sentence, claim_sentence
from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.cases import is_model_labelled
from skillratchet.contracts.checks import SkillCheck
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.cautions import Cautions
from skillratchet.evaluation.runner import Runner
from skillratchet.evaluation.signal import Signal, described
from skillratchet.rules.provenance import model_labelled_sentence

_AS_FLAGS = {
    "see `timeout_s` and `on_timeout`": "raise --timeout",
    "set `sandbox: bubblewrap`": "give --sandbox",
}
"""A check has flags where an experiment has the keys of an objective."""


def check_skill(
    check: PlannedCheck, design: Design, runner: Runner, cache: CheckCache, *, show_failures: bool
) -> tuple[SkillCheck, list[Notice]]:
    calls_before, cases = runner.budget.calls, check.cases
    sample, trials = run_check(check, design, runner, cache)
    if not sample.rounds:
        raise Refusal(
            "budget_exhausted",
            f"{_flag(trials)} came before the first round of {check.name} was over. Raise it, or "
            "run the same command again: finished calls are kept.",
            rule=trials.cap and trials.cap.rule,
        )
    claim = claim_of(sample, [case.entry() for case in cases])
    checked = list(outcomes.checked_cases(sample, trials))
    harmed = [case.id for case in checked if case.moved == "down" and case.clear]
    written = sum(is_model_labelled(case.tags) for case in cases)
    signal = Signal(skill=check.name, has_passed=False, has_loaded=False, counts_scores=True)
    silence = signal.in_all(trials.pairs)
    sentences = [
        silence and described(silence, trials.pairs),
        claim_sentence(claim, len(cases), len(harmed)),
        model_labelled_sentence(written, len(cases)),
    ]
    grader = check.suite.evaluation.grader
    result = SkillCheck(
        path=well_formed(str(check.folder)),
        name=check.name,
        against=well_formed(check.against),
        verdict=claim.verdict,
        scope=claim.scope,
        summary=" ".join(filter(None, sentences)),
        difference=claim.difference,
        interval=claim.interval,
        p_value=claim.p_value,
        parent_score=claim.parent,
        candidate_score=claim.candidate,
        repaired_cases=[case.id for case in checked if case.moved == "up"],
        regressed_cases=[case.id for case in checked if case.moved == "down"],
        harmed_cases=harmed,
        cases=checked,
        model_labelled_cases=written,
        grader=grader.kind if grader else "checks",
        stop_reason=sample.stop,
        calls=runner.budget.calls - calls_before,
        reused_trials=sum(trials.reused),
        cache=cache_sentence(trials.reused, cache.age_s, cache.why_not),
        failures=list(outcomes.failures(sample, trials)) if show_failures else [],
    )
    notices = [*check.notices, *cache.notices, *_notices(result, trials, cache)]
    if silence:
        # The likely cause is the set-up, and mending that must not pass for a better skill.
        cache.clear()
        notices.append(Notice(code=silence, message=described(silence, trials.pairs)))
    return result, notices


def _flag(trials: Trials) -> str:
    return "--" + trials.cap.rule.replace("_", "-") if trials.cap else "A cap"


def _notices(result: SkillCheck, trials: Trials, cache: CheckCache) -> Iterator[Notice]:
    if (harmed := result.harmed_cases) and result.verdict != "worse":
        message = (
            f"{count(len(harmed), 'case')} clearly got worse ({join_truncated(harmed)}), though "
            "the whole did not. `--fail-on case-harm` fails on that."
        )
        yield Notice(code="case_harmed", message=message)
    if trials.cap:
        left = "it had a verdict" if result.stop_reason == "cap" else "its rechecks were done"
        message = f"{_flag(trials)} stopped the check before {left}. The same command carries on."
        yield Notice(code="stopped_at_cap", message=message)
    if cache.why_not:
        message = f"Earlier results were not used, because {cache.why_not}."
        yield Notice(code="cache_not_reused", message=message)
    if any(trials.reused) and cache.has_other_edits and (result.scope or harmed):
        message = (
            "Some trials are from an earlier check, so a change since then in the model "
            "or this machine would pass for the edit's doing. Confirm with --fresh before you "
            "quote this."
        )
        yield Notice(code="parent_reused", message=message)
    cautions = Cautions()
    cautions.note(PURPOSE, trials.pairs)
    for notice in cautions.notices():
        message = notice.message
        for keys, flag in _AS_FLAGS.items():
            message = message.replace(keys, flag)
        yield Notice(code=notice.code, message=message)
