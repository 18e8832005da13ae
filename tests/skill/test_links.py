import os
import shutil
import subprocess
from pathlib import Path

import pytest

from skillratchet import Refusal
from skillratchet.base import limits
from skillratchet.skill.diff import git_patch
from skillratchet.skill.folder import read_folder
from skillratchet.skill.links import linked, with_links_of
from skillratchet.skill.merge import merge
from skillratchet.skill.tree import File, Link, Package
from skillratchet.workspace.outputs import write_folder
from tests.support import SKILL, cli, needs_git, refused, tree, write

ANYWHERE = {"allowed_paths": ["**"]}
ONE, TWO = File(b"one\n"), File(b"two\n")
FILES = {"a": ONE, "d/b": TWO}
LINKED = {**FILES, "file": Link("a"), "folder": Link("d"), "d/up": Link("a")}


def link(root, links):
    for path, target in links.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(target)


def links_in(root):
    return {str(p.relative_to(root)): os.readlink(p) for p in root.rglob("*") if p.is_symlink()}


@pytest.mark.parametrize(
    "links",
    [
        {"AGENTS.md": "SKILL.md"},
        {"AGENTS.md": "SKILL.md", "CLAUDE.md": "AGENTS.md"},
        {"docs": "references"},
        {"docs": "references/", "references/bin": "../scripts"},
        {"deep/er/notes.md": "../../references/notes.md"},
        {"AGENTS.md": "../helper/SKILL.md"},
        {"evals/notes.md": "../references/notes.md"},
    ],
    ids=str,
)
def test_a_link_inside_reads_as_its_target(lab, links):
    link(lab.skill, links)
    plain = shutil.copytree(lab.skill, lab.path())
    assert lab.init()["baseline_fingerprint"] == cli("fingerprint", plain)["fingerprint"]
    assert tree(lab.workspace / "snapshots/best") == tree(plain)
    assert links_in(lab.workspace) == {}
    lab.do("checkout", "best", "--output", out := lab.path())
    assert links_in(out).keys() == links.keys()
    assert read_folder(out).version() == read_folder(lab.skill).version()
    assert lab.do("audit")["intact"]


def test_a_skill_reached_by_a_link_may_hold_an_absolute_one(lab):
    link(lab.root, {"installed": "helper", "helper/AGENTS.md": lab.skill / "SKILL.md"})
    write_folder(lab.root / "out", read_folder(lab.root / "installed"))
    assert links_in(lab.root / "out") == {"AGENTS.md": "SKILL.md"}


def test_a_link_to_an_empty_folder_is_left_out_as_the_folder_is(lab):
    before = read_folder(lab.skill).version()
    (lab.skill / "empty").mkdir()
    link(lab.skill, {"more": "empty"})
    assert read_folder(lab.skill).version() == before


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ({"gone": "nowhere"}, "does not exist"),
        ({"odd": os.fsdecode(b"\xff")}, "does not exist"),
        ({"under": "SKILL.md/x"}, "cannot be reached"),
        ({"me": "me"}, "loop"),
        ({"a": "b", "b": "a"}, "loop"),
        ({"here": "."}, "a folder that holds it"),
        ({"scripts/up": ".."}, "a folder that holds it"),
        ({"scripts/r": "../references", "references/s": "../scripts"}, "a folder that holds it"),
        ({"mail.md": "../mail/SKILL.md"}, "outside the skill"),
        ({"mail": "../mail"}, "outside the skill"),
        ({"notes": "../helper-notes"}, "outside the skill"),
        ({"a": "b/mail/SKILL.md", "b": ".."}, "outside the skill"),
        ({"config": ".git/config"}, "left out"),
        ({"answers.json": "evals/evals.json"}, "evaluation data"),
        ({"references/more": "../evals"}, "evaluation data"),
    ],
    ids=ascii,
)
def test_links_that_cannot_be_frozen(lab, links, cause):
    for path in ("../mail/SKILL.md", "../helper-notes/a", ".git/config", "evals/evals.json"):
        write(lab.skill / path, "{}")
    flags = lab.init_flags()
    link(lab.skill, links)
    message = lab.refused("symlink_not_allowed", "init", *flags)
    assert cause in message
    assert any(path in message for path in links)
    assert not lab.workspace.exists()


def test_links_that_multiply_meet_the_limits(lab, monkeypatch):
    write(lab.skill / "d0/a", "x")
    link(lab.skill, {f"d{n + 1}/{side}": f"../d{n}" for n in range(40) for side in "ab"})
    monkeypatch.setattr(limits, "PACKAGE_FILES", 500)
    assert "more than 500 files" in refused("limit_exceeded", "fingerprint", lab.skill)


def test_an_edit_counts_once_and_ships_with_its_links(lab):
    link(lab.skill, {"AGENTS.md": "SKILL.md"})
    before = tree(lab.skill)
    lab.init()
    staged = lab.stage("Be kind.")
    assert (staged["diff"]["paths"], staged["diff"]["added_lines"]) == (["SKILL.md"], 1)
    assert "Be kind." in Path(staged["candidate_root"], "AGENTS.md").read_text()
    assert lab.decide(staged, *lab.report(staged))["accepted"]
    lab.do("finalize", *lab.final_report(), "--output", out := lab.path())
    assert links_in(out) == {"AGENTS.md": "SKILL.md"}
    assert lab.do("audit", "--skill", out)["intact"]
    assert lab.do("audit", "--skill", shutil.copytree(out, lab.path()))["intact"]
    assert tree(lab.skill) == before


def test_an_edit_of_a_plain_copy_keeps_the_links(lab):
    link(lab.skill, {"AGENTS.md": "SKILL.md"})
    lab.init()
    copy = shutil.copytree(lab.skill, lab.path())
    write(copy / "SKILL.md", SKILL + "Be kind.\n")
    lab.do("stage", "--candidate-root", copy, "--hypothesis", "Kinder")
    assert links_in(lab.edit(version="c0001")) == {"AGENTS.md": "SKILL.md"}


def test_a_file_may_be_edited_under_its_link_s_name(lab):
    (lab.skill / "SKILL.md").rename(lab.skill / "README.md")
    link(lab.skill, {"SKILL.md": "README.md"})
    lab.init()
    assert lab.stage("Be kind.")["diff"]["paths"] == ["README.md"]


@pytest.mark.parametrize(
    ("path", "target"),
    [("references/tool.md", "../scripts/tool.py"), ("scripts/tool.py", "../references/tool.md")],
)
def test_a_new_link_opens_no_path(lab, path, target):
    shutil.copy(lab.skill / "scripts/tool.py", lab.skill / "references/tool.md")
    lab.init()
    folder = lab.edit("Be kind.", {path: None})
    link(folder, {path: target})
    flags = "--candidate-root", folder, "--hypothesis", "x"
    assert "scripts/tool.py" in lab.refused("path_not_allowed", "stage", *flags)


@pytest.mark.parametrize("forbidden", ["docs", "references"])
def test_a_file_is_forbidden_under_any_of_its_names(lab, forbidden):
    link(lab.skill, {"docs": "references"})
    lab.init(**ANYWHERE, forbidden_paths=[forbidden])
    lab.refused("forbidden_path_changed", "stage", *lab.stage_flags(files={"docs/notes.md": "x"}))


def test_a_link_in_a_snapshot_is_drift(lab):
    write(lab.skill / "AGENTS.md", SKILL)
    lab.init()
    flags = lab.stage_flags()
    (lab.workspace / "snapshots/best/AGENTS.md").unlink()
    link(lab.workspace / "snapshots/best", {"AGENTS.md": "SKILL.md"})
    assert "AGENTS.md" in lab.refused("snapshot_drift", "stage", *flags)


def test_a_disk_without_links_gets_copies(tmp_path, monkeypatch):
    def deny(*_, **__):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", deny)
    write_folder(tmp_path / "out", linked(LINKED))
    assert read_folder(tmp_path / "out").entries == linked(LINKED).entries


def test_a_plain_copy_gets_its_links_back():
    parent = linked(LINKED)
    edit = {"a": TWO, "d/new": ONE}
    restored = with_links_of(parent, Package.of(parent.files() | edit))
    assert restored.stored() == LINKED | edit
    assert restored.file("folder/up") == TWO
    parted = with_links_of(parent, Package.of(parent.files() | {"file": TWO}))
    assert parted.stored() == LINKED | {"file": TWO}


def test_a_merge_keeps_links_and_names_a_stranded_one():
    merged = merge(linked(FILES), linked(FILES | {"a": TWO}), linked(LINKED))
    assert merged.stored() == LINKED | {"a": TWO}
    with pytest.raises(Refusal, match="target, a, is gone"):
        merge(linked(FILES), linked({"d/b": TWO}), linked(LINKED))
    with pytest.raises(Refusal, match=r"file \(a symbolic link"):
        merge(*(linked(LINKED | {"file": item}) for item in (Link("a"), Link("d/b"), TWO)))


@needs_git
@pytest.mark.parametrize(
    "other",
    [
        FILES,
        LINKED | {"a": TWO},
        LINKED | {"file": Link("d/b")},
        LINKED | {"file": TWO},
        linked(LINKED).files(),
    ],
    ids=["no links", "target edited", "retargeted", "link replaced", "plain copies"],
)
def test_a_patch_applies_to_a_folder_with_links(tmp_path, other):
    write_folder(tmp_path / "s", linked(LINKED))
    for old, new in ((LINKED, other), (other, LINKED)):
        patch = git_patch(linked(old), linked(new), "s")
        subprocess.run(["git", "apply"], input=patch.encode(), cwd=tmp_path, check=True)
        assert read_folder(tmp_path / "s").stored() == new
