"""The plug-in, neighbours and linked files that `init` stores, for every version to run with."""

from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.events import FrozenHarness, StoredSetting
from skillratchet.skill.target import Setting, is_within, named_skills
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace


def with_setting(harness: FrozenHarness, setting: Setting) -> FrozenHarness:
    if not setting.files:
        return harness
    version = Package.of(setting.files).version()
    stored = StoredSetting(files=version, place=setting.place, plugin=setting.plugin)
    return harness.model_copy(update={"setting": stored})


def setting_of(workspace: Workspace) -> Setting:
    harness = workspace.state.start.harness
    if not (stored := harness and harness.setting):
        return Setting()
    return Setting(workspace.package(stored.files).files(), stored.place, stored.plugin)


def setting_notice(setting: Setting) -> Notice:
    skills = named_skills(setting.files)
    homes = [*skills.values(), *filter(None, [setting.plugin])]
    linked = [path for path in setting.files if not any(is_within(path, home) for home in homes)]
    parts = {
        "the rest of its plug-in": setting.plugin,
        f"{count(len(skills), 'neighbour')} ({join_truncated(skills)})": skills,
        count(len(linked), "linked file"): linked,
    }
    message = (
        f"Every version runs with {' and '.join(filter(parts.get, parts))}, as they are now. No "
        "edit may change those. To improve them too, start on the folder that holds them all."
    )
    return Notice(code="setting_stored", message=message)
