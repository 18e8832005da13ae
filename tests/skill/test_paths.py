import random
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import pytest

from skillratchet.skill.tree import forbidden_at_any_depth_by, forbidden_by, is_allowed


@pytest.mark.parametrize(
    ("pattern", "path", "allowed"),
    [
        ("SKILL.md", "SKILL.md", True),
        ("SKILL.md", "old/SKILL.md", False),
        ("SKILL.md", "skill.md", False),
        ("SKILL.md", "SKILLxmd", False),
        ("*.md", "a/b.md", False),
        ("references/*.md", "references/a.md", True),
        ("references/*.md", "references/deep/a.md", False),
        ("references/*.md", "x/references/a.md", False),
        ("references/**", "references/deep/a.py", True),
        ("references/", "references/a.md", True),
        ("references", "references/a.md", False),
        ("**/*.md", "a.md", True),
        ("a/**/b.md", "a/x/y/b.md", True),
        ("a?b", "a/b", False),
        ("v[12].md", "v2.md", True),
        ("[slug].md", "[slug].md", True),
    ],
)
def test_allowed_patterns_are_anchored(pattern, path, allowed):
    assert is_allowed(path, [pattern]) == allowed


def test_forbidden_patterns_cover_folders_in_any_case():
    assert forbidden_by("Evals/deep/cases.json", []) == "evals/**"
    assert forbidden_by("SECRETS/a/b", ["secret*"]) == "secret*"
    assert forbidden_by("references/evals/a.md", ["a.md"]) is None


@pytest.mark.parametrize(
    ("pattern", "path", "forbidden"),
    [
        ("references/*.md", "references/legal/terms.md", True),
        ("references/*.md", "References/Legal/terms.md", True),
        ("terms.md", "references/legal/terms.md", True),
        ("*.md", "references/legal/terms.md", True),
        ("legal", "references/legal/terms.md", True),
        ("legal/", "references/legal/terms.md", True),
        ("legal/./terms.md", "references/legal/terms.md", True),
        ("other", "references/evals/cases.json", True),
        ("other", "scripts/evals", True),
        ("other", "references/evals.md", False),
        ("terms.md", "references/old-terms.md", False),
        ("legal/*.md", "paralegal/terms.md", False),
        ("references/*.md", "references/legal/terms.txt", False),
        (".", "SKILL.md", False),
    ],
)
def test_forbidden_patterns_at_any_depth(pattern, path, forbidden):
    assert bool(forbidden_at_any_depth_by(path, [pattern])) == forbidden


def test_no_reading_of_a_forbidden_pattern_protects_more():
    draw = random.Random(0)
    names = ["a", "b", "A", "ab", "a.md", "b.md", ".a", "[a]", "[a", "b]", "-", "evals"]
    pieces = [*names, *"///**?.[]", "**", "*.md", "[ab]", "[!a]", "[^a]", "[]a]", "[a-b]", "[a/b]"]
    protected = 0
    for _ in range(6000):
        path = "/".join(draw.choices(names, k=draw.randint(1, 4)))
        pattern = "".join(draw.choices(pieces, k=draw.randint(1, 4))).lstrip("/")
        if not PurePosixPath(pattern).parts:
            continue
        if forbidden_by(path, [pattern]) or any(
            fnmatchcase(path, rule) or PurePosixPath(path).match(rule)
            for rule in (pattern, "evals", "evals/*")
        ):
            protected += "evals" not in path
            assert forbidden_at_any_depth_by(path, [pattern]), (path, pattern)
    assert protected > 200
