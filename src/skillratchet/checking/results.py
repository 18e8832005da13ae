"""One skill's result, from its trials, and the warnings that go with it."""

from collections.abc import Iterator

from skillratchet.analysis.shared_answers import with_shared_answers_joined
from skillratchet.checking import outcomes
from skillratchet.checking.cache import CheckCache
from skillratchet.checking.claims import claim_of
from skillratchet.checking.running import PURPOSE, Trials
from skillratchet.checking.sampling import Sample
from skillratchet.checking.sentences import REPLAYED, cache_sentence, claim_sentence
from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.cases import is_model_labelled
from skillratchet.contracts.checks import SkillCheck
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.cautions import Cautions
from skillratchet.evaluation.signal import Signal, Silence, described
from skillratchet.rules.provenance import model_labelled_sentence

_AS_FLAGS = {
    "see `timeout_s` and `on_timeout`": "raise --timeout",
    "set `sandbox: bubblewrap`": "give --sandbox",
}
"""A check has flags where an experiment has the keys of an objective."""


def skill_result(
    sample: Sample, trials: Trials, cache: CheckCache, *, calls: int, show_failures: bool
) -> tuple[SkillCheck, list[Notice]]:
    check, cases = trials.check, trials.check.cases
    if not sample.rounds:
        raise Refusal(
            "budget_exhausted",
            f"{_flag(trials)} came before the first round of {check.name} was over. Raise it, or "
            "run the same command again: finished pairs are kept.",
            rule=_rule(trials),
        )
    claim = claim_of(sample, [c.entry() for c in with_shared_answers_joined(cases)], check.tuned)
    checked = list(outcomes.checked_cases(sample, trials))
    harmed = [case.id for case in checked if case.moved == "down" and case.clear]
    # Retries and the control for length can use up the calls that the plan gave to a later round.
    is_overdrawn = trials.cap is not None and trials.cap.rule == "max_calls"
    seems_worse = claim.unconfirmed < 0 or (is_overdrawn and claim.difference < 0)
    if sample.stop == "cap" and seems_worse and not harmed:
        raise Refusal(
            "budget_exhausted",
            f"{check.name} seems to be worse, and {_flag(trials)} came before fresh trials could "
            "confirm that. Raise it and run the command again: finished pairs are kept.",
            rule=_rule(trials),
        )
    written = sum(is_model_labelled(case.tags) for case in cases)
    silences = _silences(trials, has_moved=bool(sample.direction))
    sentences = [
        REPLAYED if cache.is_replay else None,
        *(described(silence, trials.pairs) for silence in silences[:1]),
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
        left_out=check.left_out,
        tuned_cases=[case.id for case in cases if case.id in check.tuned],
        model_labelled_cases=written,
        grader=grader.kind if grader else "checks",
        stop_reason=sample.stop,
        calls=calls,
        reused_trials=trials.reused,
        cache=cache_sentence(trials.reused, cache.about.age_s, is_replay=cache.is_replay),
        failures=list(outcomes.failures(sample, trials)) if show_failures else [],
    )
    notices = [*check.notices, *_notices(result, sample, trials)]
    notices += (Notice(code=each, message=described(each, trials.pairs)) for each in silences)
    return result, notices


def _silences(trials: Trials, *, has_moved: bool) -> list[Silence]:
    """Where no trial passes, partial scores are a signal only if they show a change."""
    skill, pairs = trials.check.name, trials.pairs
    signal = Signal(skill=skill, has_passed=False, has_loaded=False, counts_scores=has_moved)
    found = [silence] if (silence := signal.in_all(pairs)) else []
    if silence == "skill_not_loaded" and signal.all_fail(pairs):
        found.append("nothing_passed")
    return found


def _rule(trials: Trials) -> str:
    """The cap on calls is planned for, so it can end a check without being reached."""
    return trials.cap.rule if trials.cap else "max_calls"


def _flag(trials: Trials) -> str:
    return "--" + _rule(trials).replace("_", "-")


def _notices(result: SkillCheck, sample: Sample, trials: Trials) -> Iterator[Notice]:
    if (harmed := result.harmed_cases) and result.verdict != "worse":
        message = (
            f"{count(len(harmed), 'case')} clearly got worse ({join_truncated(harmed)}), though "
            "the whole did not."
        )
        yield Notice(code="case_harmed", message=message)
    if trials.cap:
        left = "it had a verdict" if result.stop_reason == "cap" else "its rechecks were done"
        message = f"{_flag(trials)} stopped the check before {left}. The same command carries on."
        yield Notice(code="stopped_at_cap", message=message)
    elif sample.look.direction != sample.direction and sample.design.room <= sample.design.limit:
        message = "--max-calls limited the trials that could confirm a change. Raise it."
        yield Notice(code="fewer_trials", message=message)
    cautions = Cautions()
    cautions.note(PURPOSE, trials.pairs)
    for notice in cautions.notices():
        message = notice.message
        for keys, flag in _AS_FLAGS.items():
            message = message.replace(keys, flag)
        yield Notice(code=notice.code, message=message)
