"""Reading boundaries and running approved actions, in the contract's folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillratchet.contracts.canonical import sha256
from skillratchet.contracts.errors import Refusal, clip, join_truncated
from skillratchet.contracts.field import Contract, Probe
from skillratchet.contracts.field_steps import Reading, Readings
from skillratchet.evaluation.commands import resolved, scripts_in
from skillratchet.evaluation.process import Processes
from skillratchet.formats.json_text import parse_json
from skillratchet.formats.text import read_bytes
from skillratchet.release.field.secrets import without_credentials
from skillratchet.release.field.terms import Boundaries, spelled
from skillratchet.rules.versions import Rules
from skillratchet.skill.folder import read_skill

_SOUNDS_BROKEN = re.compile(
    r"error|fatal|fail|traceback|not found|no such|denied|refused|cannot|can't|unable|timed out",
    re.IGNORECASE,
)


def script_hashes(contract: Contract, boundaries: Boundaries, folder: Path) -> dict[str, str]:
    actions = [
        duty.run for phase in contract.phases for duty in (*phase.containment, *phase.cleanup)
    ]
    return {
        name: sha256(read_bytes(folder / name, "invalid_contract"))
        for command in filter(None, (*boundaries.values(), *actions))
        for name in scripts_in(command, folder)
    }


@dataclass(frozen=True, kw_only=True)
class Ran:
    output: str = ""
    stderr: str = ""
    failure: str | None = None


@dataclass(frozen=True)
class Host:
    folder: Path
    boundaries: Boundaries
    scripts: Mapping[str, str]
    timeout_s: float
    rules: Rules

    def obstacle(self, command: Sequence[str]) -> str | None:
        """A script that has changed since it was frozen is not the one that was approved."""
        changed = [
            name
            for name, digest in self.scripts.items()
            if name in command or name.removesuffix(".py").replace("/", ".") in command
            if not (path := self.folder / name).is_file() or sha256(path.read_bytes()) != digest
        ]
        return (
            f"{join_truncated(changed)} in {self.folder} is not as it was frozen. Restore it"
            if changed
            else None
        )

    def run(self, command: Sequence[str], *more: str) -> Ran:
        """Never raises, because the closeout must go on."""
        try:
            if obstacle := self.obstacle(command):
                return Ran(failure=obstacle)
            words = [*resolved(command[:1], self.folder), *command[1:], *more]
            # A containment action may restart a service, which must outlive it.
            done = Processes(spares_daemons=True).run(words, "", self.folder, self.timeout_s)
        except (OSError, ValueError) as error:
            return Ran(failure=str(error))
        if done.status is None:
            return Ran(failure=f"it ran for over {self.timeout_s:g} s")
        return Ran(
            output=without_credentials(done.stdout),
            stderr=without_credentials(done.stderr).strip(),
            failure=without_credentials(done.failure) if done.status else None,
        )

    def fingerprint(self, skill: str | None, expected: str) -> str | None:
        try:
            return read_skill(self.folder / skill, [expected]).fingerprint() if skill else None
        except (Refusal, OSError):
            return None

    def read(self, probe: Probe) -> Reading:
        ran = self.run(self.boundaries[probe.boundary] or [], *filter(None, [probe.read]))
        if ran.failure:
            return Reading(error=ran.failure)
        try:
            value = parse_json(ran.output, probe.boundary)
        except Refusal:
            value = ran.output.strip()
        # A pipe that fails early still exits 0, and then shows nothing or counts 0.
        is_doubtful = not value and (_SOUNDS_BROKEN.search(ran.stderr) or value == "")
        if self.rules.release_needs_known_results and ran.stderr and is_doubtful:
            said = clip(ran.stderr.splitlines()[-1], 200)
            return Reading(error=f"it showed {spelled(value)}, but wrote to standard error: {said}")
        return Reading(value=value)

    def readings(self, probes: Mapping[str, Probe]) -> Readings:
        return {n: self.read(p) for n, p in probes.items() if self.boundaries.get(p.boundary)}
