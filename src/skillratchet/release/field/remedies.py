"""When a phase may be remediated, and the attempt that a remediation opens."""

from collections.abc import Iterator

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.field import Remediation
from skillratchet.contracts.field_steps import Remedying
from skillratchet.release.field import admissions, effects, terms
from skillratchet.release.field.attempt import Attempt
from skillratchet.release.field.trial import FieldTrial, out_of_turn
from skillratchet.rules.versions import Rules


def attempt_for(trial: FieldTrial, remediation: Remediation, scripts: dict[str, str]) -> Attempt:
    earlier, phase = trial.begun_at(remediation.phase), trial.as_mended(remediation.phase)
    last = earlier[-1]
    _require_remediable(trial, last, remediation)
    boundaries = {**remediation.boundaries, **last.boundaries}
    narrow = terms.narrowed(terms.with_reads(phase, remediation), remediation)
    attempt = Attempt(f"{phase.id}.r{len(earlier)}", narrow, boundaries, scripts, {}, remediation)
    attempt.mended_scripts = [
        name for name, digest in last.scripts.items() if scripts.get(name) != digest
    ]
    terms.refuse_faults(
        [
            *terms.remediation_faults(phase, remediation, trial.missing(phase.id)),
            *_faults(trial, attempt, remediation),
            *terms.phase_faults(narrow, boundaries),
        ]
    )
    return attempt


def _faults(trial: FieldTrial, attempt: Attempt, remediation: Remediation) -> Iterator[str]:
    if strays := [r.credential for r in remediation.rotations if r.credential not in trial.exposed]:
        yield (
            f"{join_truncated(strays)} is not exposed. These are: "
            f"{join_truncated(trial.exposed) or 'none'}."
        )
    suspected = {exposure.credential for exposure in trial.exposures if exposure.suspected}
    if strays := [name for name in remediation.false_alarms if name not in suspected]:
        yield (
            f"{join_truncated(strays)} is not a secret that this tool suspected, so it is no "
            "false alarm."
        )
    if changed := [
        n for n, words in remediation.boundaries.items() if attempt.boundaries[n] != words
    ]:
        yield f"The boundary {join_truncated(changed)} is frozen."
    if attempt.mended_scripts and remediation.cause not in terms.OBSERVATION_FAULTS:
        yield (
            f"{join_truncated(attempt.mended_scripts)} changed, but the cause is not one of "
            "observation."
        )


def _require_remediable(trial: FieldTrial, last: Attempt, remediation: Remediation) -> None:
    phase, given = remediation.phase, remediation.reconciliation
    verdict = trial.verdict_of(phase) if last.business else last.verdict
    if verdict not in ("failed", "blocked"):
        raise out_of_turn(f"Phase {phase} is {verdict}, so there is nothing to remediate.")
    # After a breach the phase stays failed, but what it left open must still be settled.
    settles = given or remediation.rotations or remediation.false_alarms
    if (breaches := trial.breaches(phase)) and not settles and not last.is_unsettled:
        raise out_of_turn(f"{breaches[0]} No remediation undoes that: freeze a new contract.")
    if given and not last.is_unsettled and given != last.reconciliation:
        raise Refusal("invalid_contract", f"{last.id} left nothing unknown to reconcile.")
    tree = given.executions if given else last.executions
    problems = effects.tree_problems(tree, last.phase, trial.contract.resources)
    if unknown := [p.message for p in problems if p.code in effects.UNKNOWNS]:
        raise Refusal(
            "invalid_contract",
            f"{unknown[0]} Find out what {last.id} did before acting again, and give its whole "
            "execution tree as `reconciliation`.",
        )


def remediate(rules: Rules, trial: FieldTrial, step: Remedying) -> Attempt:
    """A remediation that was never approved is replaced."""
    attempt = attempt_for(trial, step.remediation, step.scripts)
    trial.require_falsifiable(attempt, step.before, read=True)
    last = trial.begun_at(attempt.phase.id)[-1]
    given = step.remediation.reconciliation
    if given and last.business and rules.release_needs_known_results:
        admissions.require_kept(last.business.admitted, given.executions, last.id)
    last.reconciliation = given or last.reconciliation
    attempt.before, trial.attempts[attempt.id] = step.before, attempt
    return attempt
