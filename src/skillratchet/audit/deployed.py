"""Whether a skill folder is the version that passed the final test."""

from pathlib import Path

from skillratchet.contracts.audits import AuditFinding, DeployedSkill
from skillratchet.contracts.errors import join_truncated
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import changed_paths
from skillratchet.workspace.handle import Workspace


def check_deployed(workspace: Workspace, folder: Path) -> tuple[DeployedSkill, AuditFinding | None]:
    state = workspace.state
    package = read_skill(folder, {version.fingerprint for version in state.versions()})
    version, best = package.version(), workspace.package(state.best)
    if package.entries == best.entries:
        version = state.best  # An installer may have replaced its links with copies.
    name = state.name_of(version) if version in state.versions() else None
    passed = state.status == "finalized" and version == state.best
    skill = DeployedSkill(fingerprint=version.fingerprint, version=name, passed_final_test=passed)
    if passed:
        return skill, None
    if version == state.best:
        why = "failed the final test" if state.verdict else "has not taken the final test"
        message = f"{folder} is the best version, which {why}."
    else:
        paths = changed_paths(best, package)
        bits = all(best.content(path) == package.content(path) for path in paths)
        what = f"is {name}" if name else "is no recorded version"
        how = "the run bit of " if bits and best.entries.keys() == package.entries.keys() else ""
        message = (
            f"{folder} {what}. It differs from the best in {how}{join_truncated(paths)}; "
            "`checkout best` gives that."
        )
    return skill, AuditFinding(code="skill_not_passed", place=str(folder), message=message)
