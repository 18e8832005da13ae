"""`--base`, in repositories as people have them."""

import os
import shutil
from pathlib import Path

import pytest

from tests.checking.shop import Shop, cases, skill_text
from tests.support import write

BETTER = [1] * 6


def outcome(shop, *flags):
    """What each skill gained, or why it was not run."""
    result = shop.check("--trials", 1, *flags)
    gains = {skill["path"]: round(skill["difference"], 2) for skill in result["skills"]}
    return gains | {each["path"]: each["reason"] for each in result["skipped"]}


@pytest.mark.parametrize("setting", ["core.autocrlf=true", "core.filemode=false"])
def test_what_git_does_not_mind_is_no_change(shop, setting):
    shop.git("config", *setting.split("="))
    if "mode" in setting:
        (shop.skill / "SKILL.md").chmod(0o755)
    os.utime(shop.skill / "SKILL.md", (1, 1))
    assert outcome(shop) == {"skills/shop": "unchanged"}
    shop.write_cases(cases(5))
    assert outcome(shop) == {"skills/shop": "only_cases_changed"}


def test_line_ends_are_a_change_where_git_minds_them(shop):
    path = shop.skill / "SKILL.md"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert outcome(shop) == {"skills/shop": 0}


def test_an_inner_worktree_is_checked_only_from_inside(shop, monkeypatch):
    shop.git("worktree", "add", "--quiet", ".claude/worktrees/w", "-b", "w")
    write(Path(".claude/worktrees/w/skills/shop/SKILL.md"), skill_text(BETTER))
    assert outcome(shop) == {"skills/shop": "unchanged"}
    monkeypatch.chdir(".claude/worktrees/w")
    assert outcome(shop) == {"skills/shop": 0.33}


def test_a_submodule_is_set_against_the_commit_that_was_pinned(shop):
    theirs = Shop(shop.root / "theirs")
    theirs.commit()
    shop.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", theirs.repository, "sub")
    assert outcome(shop)["sub/skills/shop"] == 0.67, "it is new"
    shop.commit()
    write(Path("sub/skills/shop/SKILL.md"), skill_text(BETTER))
    shop.git("-C", "sub", "commit", "--quiet", "-am", "Better")
    assert outcome(shop) == {"skills/shop": "unchanged", "sub/skills/shop": 0.33}


def test_a_sparse_checkout_removes_no_skill(shop):
    shop.edit(BETTER, "other")
    shop.commit()
    shop.git("sparse-checkout", "set", "skills/shop")
    assert outcome(shop) == {"skills/shop": "unchanged"}


def test_a_path_may_be_one_that_the_change_deleted(shop):
    shop.edit(BETTER, "gone")
    write(shop.skill / "notes é.md", "Notes.")
    shop.commit()
    shutil.rmtree("skills/gone")
    (shop.skill / "notes é.md").unlink()
    found = outcome(shop, "skills/gone/SKILL.md", "skills/shop/notes é.md")
    assert found == {"skills/gone": "removed", "skills/shop": 0}
    assert "does not exist" in shop.refused("file_not_found", "skills/shop/never.md")


def test_a_renamed_skill_is_set_against_itself_under_either_name(shop):
    shop.write_cases(cases(expected_skill="store"))
    shop.skill.rename("skills/store")
    write(Path("skills/store/SKILL.md"), skill_text(BETTER, "store"))
    assert outcome(shop) == {"skills/store": 0.33}


def test_a_linked_folder_of_skills_is_followed(shop):
    Path(".claude").mkdir()
    Path(".claude/skills").symlink_to("../skills")
    shop.edit(BETTER)
    assert outcome(shop, ".claude") == {".claude/skills/shop": 0.33}
    assert outcome(shop) == {"skills/shop": 0.33}


def test_a_base_that_cannot_be_used_says_what_can(shop):
    assert "is a range" in shop.refused("usage_error", "--base", "main..HEAD")
    write(Path(".gitignore"), "mine/\n")
    write(Path("mine/own/SKILL.md"), skill_text(BETTER, "own"))
    assert "git ignores mine/own" in shop.refused("usage_error", "mine")
    (shop.skill / "link").symlink_to("nowhere")
    shop.commit()
    (shop.skill / "link").unlink()
    assert "another --base" in shop.refused("symlink_not_allowed")
    shutil.rmtree(".git")
    shop.git("init", "--quiet")
    assert "no commit yet" in shop.refused("usage_error", "--base", "HEAD")
