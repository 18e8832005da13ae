"""Applying a unified diff to a package, with git."""

import os
import shutil
import subprocess

from skillratchet.search.proposers import interface
from skillratchet.skill.tree import Package


def patched(package: Package, patch: bytes) -> Package | None:
    """None if the patch does not apply."""
    git = shutil.which("git")
    if git is None:
        raise OSError("git is needed to apply a patch, and is not on PATH")
    with interface.scratch_copy("skill", package.files()) as skill:
        env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        # A patch made in a repository has the skill's folder in its paths.
        for strip in (1, 0, 2, 3, 4, 5):
            result = subprocess.run(
                [git, "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", f"-p{strip}"],
                input=patch,
                cwd=skill,
                env={**env, "GIT_CEILING_DIRECTORIES": str(skill.parent)},
                capture_output=True,
            )
            if result.returncode == 0:
                return interface.read_copy(skill)
    return None
