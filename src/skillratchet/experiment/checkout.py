"""`diff` and `checkout`: a recorded version, given out as a patch or as a folder."""

from pathlib import Path

from skillratchet.contracts.outputs import CheckoutResult, DiffResult
from skillratchet.skill.diff import file_changes, git_patch, summarise
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.handle import Workspace


def diff(
    workspace: Workspace, old: str | None, new: str, prefix: str, output: Path | None
) -> DiffResult:
    """`old` defaults to a candidate's parent, or else to the baseline."""
    state, after = workspace.state, workspace.state.version(new)
    own = state.candidates[new].staged.parent if new in state.candidates else state.baseline
    before = state.version(old) if old else own
    packages = workspace.package(before), workspace.package(after)
    patch = git_patch(*packages, prefix)
    if output:
        outputs.check_output(output, folder=False, workspace=workspace.root)
        disk.write_file(output, patch.encode())
    return DiffResult(
        event="diff",
        head=workspace.head,
        from_fingerprint=before.fingerprint,
        to_fingerprint=after.fingerprint,
        diff=summarise(file_changes(*packages)),
        patch=patch,
        output=str(output) if output else None,
    )


def checkout(workspace: Workspace, name: str, output: Path) -> CheckoutResult:
    version = workspace.state.version(name)
    outputs.check_output(output, folder=True, workspace=workspace.root)
    outputs.write_folder(output, workspace.package(version))
    return CheckoutResult(
        event="checked_out",
        head=workspace.head,
        fingerprint=version.fingerprint,
        output=str(output),
    )
