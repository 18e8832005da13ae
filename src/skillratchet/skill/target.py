"""`Target`: what is under test, as named components.

A lone skill is the short case. Its version is the skill's own, so its fingerprints and call keys do
not depend on there being a target around it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from skillratchet.contracts.events import Version
from skillratchet.skill.tree import ENTRY_POINT, File, Package, forbidden_by


@dataclass(frozen=True)
class Component:
    kind: Literal["skill", "shared", "instructions"]
    """A shared folder lies beside the skills, which link to it as `../name/`. Instructions, such as
    an `AGENTS.md`, lie in the agent's working folder."""
    name: str
    files: Mapping[str, File]

    def installed(self, skills_folder: str) -> dict[str, File]:
        """Its files, by their paths in a trial's folder."""
        place = "" if self.kind == "instructions" else f"{skills_folder}/{self.name}/".lstrip("/")
        return {place + path: file for path, file in self.files.items()}


@dataclass(frozen=True)
class Target:
    components: tuple[Component, ...]
    version: Version

    @staticmethod
    def of(*components: Component) -> "Target":
        if len(components) == 1 and components[0].kind == "skill":
            return Target(components, Package.of(components[0].files).version())
        files = {
            f"{each.kind}/{each.name}/{path}": file
            for each in components
            for path, file in each.files.items()
        }
        return Target(components, Package.of(files).version())

    @staticmethod
    def lone_skill(name: str, files: Mapping[str, File], version: Version) -> "Target":
        """`version` may cover more than `files`, such as cases that the agent is not given."""
        return Target((Component("skill", name, files),), version)

    @property
    def lead(self) -> Component:
        """The first component. A case's `should_trigger` and an agent's `skill_dir` refer to it."""
        return self.components[0]

    @property
    def skill_names(self) -> set[str]:
        return {each.name for each in self.components if each.kind == "skill"}

    @property
    def is_empty(self) -> bool:
        """True of the side that runs with no skill."""
        return not any(each.files for each in self.components)

    def with_credentials(self, credentials: Mapping[str, File]) -> "Target":
        """With these files added to the lead component, if it has any files."""
        if not self.lead.files:
            return self
        lead = replace(self.lead, files={**self.lead.files, **credentials})
        return replace(self, components=(lead, *self.components[1:]))


def split_withheld(
    files: Mapping[str, File], patterns: Sequence[str]
) -> tuple[dict[str, File], dict[str, File]]:
    """The files of a skill that an agent gets, and those that `evals/` or a pattern withholds."""
    given = {
        path: file
        for path, file in files.items()
        if path == ENTRY_POINT or not forbidden_by(path, patterns)
    }
    return given, {path: file for path, file in files.items() if path not in given}
