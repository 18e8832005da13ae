"""The `field` commands. The target is read with no lock held, and each step checked under it."""

from contextlib import suppress
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.model import M, Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import read_bytes
from skillratchet.experiment.custody import from_workspace
from skillratchet.importers.documents import read_document
from skillratchet.release import log
from skillratchet.release.field import terms, trial_log
from skillratchet.release.field.attempt import Attempt
from skillratchet.release.field.field_contracts import (
    PASSING,
    Approving,
    Contract,
    FieldResult,
    Freezing,
    ReleaseRecord,
    Remediation,
    Remedying,
    Reporting,
)
from skillratchet.release.field.field_trial import FieldTrial
from skillratchet.release.field.host import (
    Host,
    append,
    close_out,
    credentials,
    script_hashes,
    without_credentials,
)
from skillratchet.release.field.trial_log import FieldTrials
from skillratchet.skill.legacy_text import as_text
from skillratchet.workspace.handle import Workspace

_UNSETTLED = "It waits while anything is unproven. `field contain --cleanup` runs it."


def freeze(workspace: Workspace, path: Path, version: str) -> FieldResult:
    chosen, contract = workspace.state.version(version), _read(Contract, path)
    terms.refuse_faults(terms.contract_faults(contract))
    folder, boundaries = path.resolve().parent, contract.boundaries
    scripts = script_hashes(contract, boundaries, folder)
    host = Host(folder, boundaries, scripts, contract.timeout_s, workspace.rules)
    first, *later = map(terms.business_probes, contract.phases)
    step = Freezing(
        contract=contract,
        folder=from_workspace(workspace.root, folder),
        scripts=scripts,
        before=host.readings(first),
    )
    met = [
        n for probes in later for n in terms.already_met(probes, boundaries, host.readings(probes))
    ]
    trial = log.append(workspace, FieldTrials(), step, chosen).find(None)
    message = (
        f"{join_truncated(met)} passes already. Unless an earlier phase changes that, `approve` "
        "will refuse."
    )
    notices = [Notice(code="check_already_passes", message=message)] if met else []
    return _result(workspace, "field_frozen", trial, contract.phases[0].id, *notices)


def approve(
    workspace: Workspace, name: str | None, phase: str, by: str, action: str | None
) -> FieldResult:
    trial = _find(workspace, name)
    attempt = trial.latest(phase)
    trial.require_approvable(attempt, action)
    host = _host(workspace, trial, attempt)
    if not action and (obstacle := host.obstacle(list(attempt.scripts))):
        raise Refusal("invalid_contract", f"{obstacle}, or freeze the contract again.")
    kept = [host.folder / name for duty in attempt.phase.cleanup for name in duty.keep]
    if folders := [path.name for path in kept if path.is_dir()]:
        raise Refusal(
            "invalid_contract", f"`keep` takes files, and {join_truncated(folders)} is a folder."
        )
    step = Approving(
        attempt=attempt.id,
        by=by,
        action=action,
        before={} if action else host.readings(terms.all_probes(attempt.phase)),
        skill=host.fingerprint(trial.contract.skill, trial.version.fingerprint),
        head=workspace.head,
    )
    return _result(workspace, "field_approved", append(workspace, trial, step), attempt.id)


def verdict(
    workspace: Workspace, name: str | None, phase: str | None, report: Path | None
) -> FieldResult:
    """Judge the agent's report, and close out. The closeout runs even if judging fails."""
    trial = _find(workspace, name)
    attempt = _current(trial, phase)
    trial.require_reportable(attempt)
    host = _host(workspace, trial, attempt)
    try:
        text = None
        if report:
            data = read_bytes(report, "invalid_report", limits.YAML_BYTES)
            text = as_text(data) or data.decode(errors="replace")
        found = dict.fromkeys(credentials(text or "").values())
        step = Reporting(
            attempt=attempt.id,
            report=text and without_credentials(text),
            secrets=[f"{kind}, in the report of {attempt.id}" for kind in found],
            skill=host.fingerprint(trial.contract.skill, trial.version.fingerprint),
            readings=host.readings(trial.to_read(attempt)),
        )
        trial = append(workspace, trial, step)
    except (Refusal, OSError) as error:
        note = "Containment could not be recorded: run `field contain`."
        with suppress(Refusal, OSError):
            after = close_out(workspace, trial, attempt, host, _UNSETTLED)
            states = after.attempts[attempt.id].problems
            note = " ".join(["Only the closeout was recorded.", *(p.message for p in states)])
        if isinstance(error, Refusal):
            if error.code == "file_not_found":
                error.add_advice("If the agent wrote none, give --no-report.")
            error.add_advice(note)
        raise
    attempt = trial.attempts[attempt.id]
    checks = attempt.business.checks if attempt.business else []
    unproven = attempt.is_unsettled or any(check.result == "unproven" for check in checks)
    trial = close_out(workspace, trial, attempt, host, _UNSETTLED if unproven else None)
    return _result(workspace, "field_judged", trial, attempt.id)


def contain(
    workspace: Workspace, name: str | None, phase: str | None, *, cleanup: bool
) -> FieldResult:
    trial = _find(workspace, name)
    attempt = _current(trial, phase)
    # A remediation that is not approved yet has made nothing unsafe, but the one before may have.
    if not attempt.approval and not attempt.grants.total():
        attempt = trial.begun_at(attempt.phase.id)[-1]
    hold = None if cleanup else "`field contain --cleanup` runs it."
    if not attempt.business:
        hold = "It waits for the verdict, whose evidence it could destroy."
    trial = close_out(workspace, trial, attempt, _host(workspace, trial, attempt), hold)
    return _result(workspace, "field_closed_out", trial, attempt.id)


def remediate(workspace: Workspace, name: str | None, path: Path) -> FieldResult:
    trial, remediation = _find(workspace, name), _read(Remediation, path)
    boundaries = {**remediation.boundaries, **trial.latest(remediation.phase).boundaries}
    scripts = script_hashes(trial.contract, boundaries, _folder(workspace, trial))
    attempt = trial_log.attempt_for(trial, remediation, scripts)
    before = _host(workspace, trial, attempt).readings(terms.business_probes(attempt.phase))
    step = Remedying(remediation=remediation, scripts=scripts, before=before)
    trial = append(workspace, trial, step)
    message = "If the mend edits the skill, the new bytes need a trial of their own."
    in_skill = remediation.cause in ("skill_instruction", "source_reference")
    notices = [Notice(code="new_bytes_need_a_trial", message=message)] if in_skill else []
    return _result(workspace, "field_remediation_frozen", trial, attempt.id, *notices)


def record(workspace: Workspace, name: str | None) -> ReleaseRecord:
    trial = _find(workspace, name)
    notices = log.not_the_best_notices(workspace, trial.version)
    return trial_log.release_record(trial, workspace.head).model_copy(update={"warnings": notices})


def _read(model: type[M], path: Path) -> M:
    document = read_document(model, path, "invalid_contract")
    if found := join_truncated(credentials(document.model_dump_json()).values()):
        message = f"{path} holds a secret: {found}. Have commands read the environment."
        raise Refusal("invalid_contract", message)
    return document


def _find(workspace: Workspace, name: str | None) -> FieldTrial:
    return log.fold(workspace, FieldTrials()).find(name)


def _folder(workspace: Workspace, trial: FieldTrial) -> Path:
    return (workspace.root.resolve() / trial.freezing.folder).resolve()


def _host(workspace: Workspace, trial: FieldTrial, attempt: Attempt) -> Host:
    folder, timeout_s = _folder(workspace, trial), trial.contract.timeout_s
    return Host(folder, attempt.boundaries, attempt.scripts, timeout_s, trial.frozen_under)


def _current(trial: FieldTrial, phase: str | None) -> Attempt:
    """That phase's latest attempt, or else the one that is under way or was last."""
    if phase:
        return trial.latest(phase)
    every = [a for p in trial.contract.phases for a in trial.attempts_at(p.id)]
    approved = [attempt for attempt in every if attempt.approval] or every[:1]
    return next((attempt for attempt in approved if not attempt.business), approved[-1])


def _result(
    workspace: Workspace, event: str, trial: FieldTrial, name: str, *notices: Notice
) -> FieldResult:
    attempt = trial.attempts[name]
    record = trial_log.attempt_record(attempt)
    warnings = [*notices, *log.not_the_best_notices(workspace, trial.version)]
    if record.claimed is True and attempt.verdict not in PASSING:
        message = "The agent says that it passed. The evidence does not."
        warnings.append(Notice(code="claim_overruled", message=message))
    return FieldResult(
        event=event,
        warnings=warnings,
        head=workspace.head,
        trial=trial.id,
        skill_fingerprint=trial.version.fingerprint,
        aggregate=trial.aggregate,
        phase=attempt.phase.id,
        phase_verdict=trial.verdict_of(attempt.phase.id),
        attempt=record,
        passed=attempt.verdict in PASSING,
        safe=attempt.safe,
        exposed=trial.exposed,
        brief=trial_log.brief_of(trial, attempt),
        next_step=trial_log.next_step(trial),
    )
