"""The safety closeout. It looks at the target itself, and at nothing that the agent reported."""

import shlex

from skillratchet.contracts.canonical import sha256
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.field import Cleanup, Obligation
from skillratchet.contracts.field_steps import Action, ClosingOut, Keeping
from skillratchet.formats.text import encoding_of, read_bytes
from skillratchet.release import log
from skillratchet.release.field.attempt import Attempt
from skillratchet.release.field.host import Host
from skillratchet.release.field.secrets import without_credentials
from skillratchet.release.field.terms import same
from skillratchet.release.field.trial import FieldTrial
from skillratchet.release.field.trials import Trials
from skillratchet.workspace.handle import Workspace


def close_out(
    workspace: Workspace, trial: FieldTrial, attempt: Attempt, host: Host, hold: str | None
) -> Trials:
    """Containment, then cleanup unless `hold` says why not, then every state read again."""
    done = []
    for duty in attempt.obligations:
        before, note, ran = host.read(duty), None, False
        if duty.run and (before.error or not same(before.value, duty.expect)):
            note = _unapproved(attempt, duty, duty.run) or host.obstacle(duty.run)
            if isinstance(duty, Cleanup):
                note = note or hold or _keep(workspace, trial, attempt, host, duty)
            if ran := note is None:
                note = host.run(duty.run).failure
        done.append((duty, ran, note, before))
    # A later action can undo an earlier one, so all are read after the last.
    acted = any(ran for _, ran, _, _ in done)
    actions = [
        Action(
            id=duty.id,
            ran=ran,
            note=note,
            before=before,
            after=host.read(duty) if acted else before,
        )
        for duty, ran, note, before in done
    ]
    step = ClosingOut(attempt=attempt.id, actions=actions)
    return log.append(workspace, Trials(), step, trial.version, trial.id)


def _unapproved(attempt: Attempt, duty: Obligation, command: list[str]) -> str | None:
    if attempt.grants[duty.id]:
        return None
    return (
        f"`{shlex.join(command)}` was not approved. To allow it: `field approve --phase "
        f"{attempt.phase.id} --action {duty.id} --by NAME`, then `field contain"
        f"{' --cleanup' * isinstance(duty, Cleanup)}`."
    )


def _keep(
    workspace: Workspace, trial: FieldTrial, attempt: Attempt, host: Host, duty: Cleanup
) -> str | None:
    """Commits the evidence, or says why it could not."""
    # SQLite keeps its latest writes beside the database.
    beside = [
        n + end
        for n in duty.keep
        for end in ("-wal", "-journal")
        if (host.folder / (n + end)).is_file()
    ]
    try:
        files = {
            n: _cleaned(read_bytes(host.folder / n, "invalid_contract"))
            for n in (*duty.keep, *beside)
        }
        hashes = {name: sha256(content) for name, content in files.items()}
        step = Keeping(attempt=attempt.id, obligation=duty.id, files=hashes)
        log.append(workspace, Trials(), step, trial.version, trial.id, files.values())
    except (Refusal, OSError) as error:
        return f"It did not run, because its evidence could not be kept ({error})."
    return None


def _cleaned(content: bytes) -> bytes:
    encoding = encoding_of(content)
    if encoding is None or (text := without_credentials(raw := content.decode(encoding))) == raw:
        return content
    return text.encode(encoding)
