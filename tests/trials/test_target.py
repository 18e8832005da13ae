"""Where a target and its setting go in a trial's folder."""

import pytest

from skillratchet.skill.installation import Conventions, install
from skillratchet.skill.target import Setting, Target, split_withheld
from skillratchet.skill.tree import File, Package

PROGRAM = Conventions("skills")
CODEX = Conventions(".agents/skills", None, ("agents.md",))
CLAUDE = Conventions(".claude/skills", ".claude/plugin", ("claude.md", "claude.local.md"))
MANIFEST = {"kit/.claude-plugin/plugin.json": '{"name": "kit"}'}


def files(texts):
    return {path: File(text.encode()) for path, text in texts.items()}


def skill(name, body=""):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n{body}"


def installed(agent, own, around=None, place=".", plugin=None, name="tea", siblings=None):
    setting = Setting(files(around or {}), place, plugin)
    target = Target(name, files(own), Package.of({}).version(), setting)
    found = install(target, siblings or {}, agent)
    return found, {path: file.content.decode() for path, file in found.files.items()}


def test_a_lone_skill_is_installed_as_it_is():
    found, texts = installed(CLAUDE, {"SKILL.md": "See ../x.md", "a/b.py": "1"})
    assert texts == {".claude/skills/tea/SKILL.md": "See ../x.md", ".claude/skills/tea/a/b.py": "1"}
    assert (found.own, found.plugin) == (".claude/skills/tea", None)


@pytest.mark.parametrize(("agent", "top"), [(PROGRAM, ""), (CLAUDE, ".claude/")])
def test_a_linked_file_keeps_its_place(agent, top):
    own = {"SKILL.md": "See ../../shared/times.md."}
    _, texts = installed(agent, own, {"shared/times.md": "3"}, "skills/tea")
    assert texts == {f"{top}skills/tea/SKILL.md": own["SKILL.md"], f"{top}shared/times.md": "3"}


def test_a_link_that_would_leave_the_trial_is_rewritten():
    own = {"SKILL.md": "[a](../../../docs/a.md)", "more/x.md": "../../../../docs/ and ../SKILL.md"}
    _, texts = installed(PROGRAM, own, {"docs/a.md": "A"}, "deep/skills/tea")
    assert texts == {
        "skills/tea/SKILL.md": "[a](../../.linked/docs/a.md)",
        "skills/tea/more/x.md": "../../../.linked/docs/ and ../SKILL.md",
        ".linked/docs/a.md": "A",
    }


def test_a_link_follows_a_neighbour_to_its_installed_name():
    own, around = {"SKILL.md": "../02-milk/SKILL.md"}, {"skills/02-milk/SKILL.md": skill("milk")}
    found, texts = installed(PROGRAM, own, around, "skills/tea")
    assert texts["skills/tea/SKILL.md"] == "../milk/SKILL.md"
    assert found.skills == {"milk": "skills/milk", "tea": "skills/tea"}


@pytest.mark.parametrize(
    ("agent", "root", "folder"),
    [(CLAUDE, ".claude/plugin", "brew"), (CODEX, ".agents", "tea"), (PROGRAM, ".plugin", "tea")],
)
def test_a_skill_runs_in_its_plugin(agent, root, folder):
    own = {"SKILL.md": "Run ${CLAUDE_PLUGIN_ROOT}/skills/brew/go.py", "go.py": ""}
    found, texts = installed(agent, own, {**MANIFEST, "kit/a.md": ""}, "kit/skills/brew", "kit")
    assert (found.plugin, found.plugin_name, found.own) == (root, "kit", f"{root}/skills/{folder}")
    assert {f"{root}/a.md", f"{found.own}/go.py"} < texts.keys()
    text = found.with_plugin_root("/t")[f"{found.own}/SKILL.md"].content.decode()
    assert text == f"Run /t/skills/{folder}/go.py"


def test_a_folder_of_skills_and_a_plugin_are_targets():
    own = {"tea/SKILL.md": skill("tea"), "milk/SKILL.md": skill("milk"), "common/x.md": ""}
    found, texts = installed(CLAUDE, own, name="drinks")
    assert texts.keys() == {f".claude/skills/{path}" for path in own}
    assert (found.own, list(found.skills)) == (".claude/skills", ["milk", "tea"])
    own = {".claude-plugin/plugin.json": "{}", "skills/tea/SKILL.md": skill("tea")}
    found, texts = installed(CLAUDE, own, name="kit")
    assert (found.plugin, found.skills) == (".claude/plugin", {"tea": ".claude/plugin/skills/tea"})


@pytest.mark.parametrize(("agent", "name"), [(CLAUDE, "CLAUDE"), (CODEX, "AGENTS")])
def test_instructions_get_the_name_that_the_client_obeys(agent, name):
    _, texts = installed(agent, {"AGENTS.md": "@docs/a.md"}, {"docs/a.md": "A"})
    assert texts == {f"{name}.md": "@docs/a.md", "docs/a.md": "A"}


def test_a_neighbour_wins_over_a_sibling_of_its_name():
    siblings = {name: files({"SKILL.md": "named"}) for name in ("tea", "milk", "jam")}
    around = {"s/milk/SKILL.md": "near"}
    _, texts = installed(PROGRAM, {"SKILL.md": "own"}, around, "s/tea", siblings=siblings)
    assert [texts[f"skills/{n}/SKILL.md"] for n in siblings] == ["own", "near", "named"]


def test_the_cases_of_every_skill_in_a_target_are_withheld():
    paths = ["evals/a.json", "tea/SKILL.md", "tea/evals/a.json", "tea/a.md"]
    given, _ = split_withheld(files(dict.fromkeys(paths, "")), ())
    assert list(given) == ["tea/SKILL.md", "tea/a.md"]
