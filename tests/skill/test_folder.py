import hashlib
import os

import pytest

from skillratchet.base import limits
from tests.support import cli, refused, write


def test_fingerprint_follows_the_published_recipe(tmp_path):
    files = {"SKILL.md": b"x\r\n", "a-b/c": b"\0\1", "a.md": b"", "a/\u00e9.md": b"z"}
    for name, content in files.items():
        write(tmp_path / name, content)
    for name in (
        ".git/HEAD",
        "a/__pycache__/m",
        "m.pyc",
        ".DS_Store",
        "a/Thumbs.db",
        "node_modules/x",
        ".venv/x",
    ):
        write(tmp_path / name, "left out")
    (tmp_path / ".venv" / "python").symlink_to("x")
    stream = b"".join(
        name.encode() + b"\0" + content + b"\0" for name, content in sorted(files.items())
    )
    assert cli("fingerprint", tmp_path)["fingerprint"] == hashlib.sha256(stream).hexdigest()


@pytest.mark.parametrize(
    ("make", "code", "cause"),
    [
        (lambda root: os.mkfifo(root / "pipe"), "invalid_skill_root", "FIFO"),
        (lambda root: write(root / "skill.md", "x"), "invalid_skill_root", "letter case"),
        (lambda root: write(root / "Scripts/a", "x"), "invalid_skill_root", "letter case"),
        (lambda root: write(root / os.fsdecode(b"\xff"), "x"), "invalid_skill_root", "UTF-8"),
        (lambda root: write(root / ("d/" * 70 + "f"), "x"), "limit_exceeded", "deep"),
        (lambda root: os.truncate(root / "scripts/tool.py", 2**40), "limit_exceeded", "MiB"),
        (
            lambda root: (root / "SKILL.md").rename(root / "Skill.md"),
            "invalid_skill_root",
            "Skill.md",
        ),
    ],
)
def test_what_a_skill_cannot_hold(lab, make, code, cause):
    flags = lab.init_flags()
    make(lab.skill)
    assert cause in lab.refused(code, "init", *flags)


def test_too_many_files(lab, monkeypatch):
    monkeypatch.setattr(limits, "PACKAGE_FILES", 2)
    assert "more than 2 files" in refused("limit_exceeded", "fingerprint", lab.skill)
