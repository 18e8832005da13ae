"""Package checks: frontmatter, links, syntax, secrets and leaks.

Only what a candidate newly breaks blocks it. Scripts are parsed, and never run.
"""

import ast
import json
import os
import posixpath
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import yaml

from skillratchet.base.phrases import clip
from skillratchet.contracts.cases import LeakIndex
from skillratchet.skill.frontmatter import frontmatter_cautions, frontmatter_findings
from skillratchet.skill.leaks import leak_findings
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.markdown import file_links, is_markdown
from skillratchet.skill.secrets import secret_findings
from skillratchet.skill.target import HERE, is_within, joined, kind_of, skill_folders
from skillratchet.skill.tree import (
    ENTRY_POINT,
    Package,
    PackageFinding,
    changed_paths,
    is_evaluation_data,
)

_TIMEOUT_S = 20
_ALLOWS_COMMENTS = re.compile(r"(?:[jt]sconfig[\w.]*|devcontainer|\.eslintrc|\.vscode/\w+)\.json$")

_Check = Callable[[bytes], str | None]

_F_STRING = re.compile(rb"""(?i)\b(?:fr?|rf)["'].*""")
_NEWER_FIELD = re.compile(rb"""\{[^{}]*["'\\][^{}]*\}""")
"""Before 3.12, a field could hold no backslash, nor its own string's quote."""
_OLDER_FORMS = (
    ((3, 14), rb"""(?<![\w"'%\\])(?:tr?|rt)(?=["'])""", b"f"),
    ((3, 14), rb"(?m)^([ \t]*except\*?) ([\w.]+(?:, *[\w.]+)+):", rb"\1 (\2):"),
    ((3, 12), rb"(?m)^([ \t]*)type +(\w+)(?:\[.*?\])? *=", rb"\1\2 ="),
    ((3, 12), rb"(?s)\b((?:def|class) +\w+)\[.*?\](?=[(:])", rb"\1"),
    ((3, 12), rb"""(\bf["'][^\n{]*)\{[ \t]*\r?\n[^{}]*\}""", rb"\1{0}"),
)


@dataclass(frozen=True)
class PackageFindings:
    new: list[PackageFinding]
    """Faults that the edit adds. They block it."""
    warnings: list[PackageFinding]
    """The faults that were there already, and new findings that only give advice."""


def review(parent: Package, candidate: Package, folder: str, leaks: LeakIndex) -> PackageFindings:
    """Sort the findings in the changed files into new faults and warnings."""
    paths = changed_paths(parent, candidate)
    deleted = [path for path in paths if path not in candidate.entries]
    if deleted:
        paths = sorted({*paths, *filter(is_markdown, candidate.entries)})
    before = set(findings(parent, paths, folder, leaks))
    after = findings(candidate, paths, folder, leaks)
    # Imperfect frontmatter breaks nothing where there was none.
    bare = {each.skill for each in before if (each.rule, each.subject) == ("frontmatter", "absent")}
    before.update(each for each in after if each.rule == "frontmatter" and each.skill in bare)
    cautions = (
        caution.in_skill(skill)
        for skill in skill_folders(candidate.entries)
        if (page := joined(skill, ENTRY_POINT)) in paths
        for caution in frontmatter_cautions(parent.text(page) or "", candidate.text(page) or "")
    )
    after += _dangling_mentions(candidate, deleted)
    new = [finding for finding in dict.fromkeys(after) if finding not in before]
    return PackageFindings(
        new=[finding for finding in new if not finding.advice],
        warnings=[
            *(finding for finding in new if finding.advice),
            *cautions,
            *(finding for finding in after if finding in before and not finding.advice),
        ],
    )


def findings(
    package: Package, paths: Iterable[str], folder: str, leaks: LeakIndex
) -> list[PackageFinding]:
    """Problems in the frontmatter and in the given files."""
    skills, kind = skill_folders(package.entries), kind_of(package.entries)
    found = [
        finding.in_skill(skill)
        for skill in skills
        for finding in frontmatter_findings(
            package.content(joined(skill, ENTRY_POINT)),
            folder if skill == HERE else posixpath.basename(skill),
        )
    ]
    for path in dict.fromkeys(map(package.origin, paths)):
        if path not in package.entries:
            continue
        text = package.text(path)
        found += _syntax_findings(path, package.content(path))
        if text is None:
            continue
        found += secret_findings(path, text)
        home = next((skill for skill in skills if is_within(path, skill)), HERE)
        if not (is_evaluation_data(path) or is_evaluation_data(path.removeprefix(f"{home}/"))):
            found += leak_findings(path, text, leaks)
        if is_markdown(path) and kind != "instructions":
            found += _link_findings(package, folder, home, path, text)
    return list(dict.fromkeys(found))


def _link_findings(
    package: Package, folder: str, skill: str, path: str, text: str
) -> Iterator[PackageFinding]:
    """`folder` is the package's name, and `skill` the folder in it of the skill that has `path`."""
    for line, target in file_links(text):
        # The format resolves links from the skill's root; Markdown does so from the file.
        from_root, from_file = (
            posixpath.normpath(posixpath.join(start, target)).removeprefix(f"../{folder}/")
            for start in (skill, posixpath.dirname(path))
        )
        if _exists(package, from_root) or _exists(package, from_file):
            continue
        subject, where = f"{path} {target}", f"{path}, line {line}: the link to {target}"
        if from_file.split("/")[0] == "..":
            advice = "A trial gets its target only from the same repository or plug-in."
            yield PackageFinding("link", subject, f"{where} leads outside the skill", advice)
        else:
            yield PackageFinding("link", subject, f"{where} leads to no file in the skill")


def _exists(package: Package, place: str) -> bool:
    is_listed = place == "." or place in package.entries
    return is_listed or any(path.startswith(place + "/") for path in package.entries)


def _dangling_mentions(package: Package, deleted: list[str]) -> Iterator[PackageFinding]:
    """Each mention of a deleted file. Skills name scripts by bare path as often as by link."""
    for path in filter(is_markdown, package.entries if deleted else ()):
        text = package.text(path) or ""
        for gone in (name for name in deleted if "/" in name):
            if match := re.search(rf"(?<![\w-])(?<!\w/){re.escape(gone)}(?![\w-]|\.\w)", text):
                line = text.count("\n", 0, match.start()) + 1
                message = f"{path}, line {line}: it still names {gone}, which this edit deletes"
                yield PackageFinding("link", f"{path} {gone}", message)


def is_newer_python(content: bytes) -> bool:
    """Whether a script fails to parse only because its syntax is newer than this Python.

    Each newer construct is put in an older form, and the result is parsed.
    """
    older = content
    for since, pattern, form in _OLDER_FORMS:
        if sys.version_info < since:
            older = re.sub(pattern, form, older)
    older = _F_STRING.sub(lambda line: _NEWER_FIELD.sub(b"{0}", line[0]), older)
    return older != content and not any(_syntax_findings("older.py", older))


def _syntax_findings(path: str, content: bytes) -> Iterator[PackageFinding]:
    if _ALLOWS_COMMENTS.search(path):
        return
    check = _CHECKS.get(PurePosixPath(path).suffix.lower()) or _by_shebang(content)
    try:
        problem = check(content) if check else None
    except SyntaxError as error:
        problem = f"line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        problem = str(error) or "it is nested too deeply"
    if problem:
        yield PackageFinding("syntax", path, f"{path} does not parse ({clip(problem)})")


def _check_python(content: bytes) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ast.parse(content)


def _check_json(content: bytes) -> None:
    json.loads(as_text(content) or "")


def _check_toml(content: bytes) -> None:
    import tomllib

    tomllib.loads(as_text(content) or "\0")


def _check_yaml(content: bytes) -> str | None:
    """Any tags and any number of documents will do."""
    try:
        for _ in yaml.parse(as_text(content) or "", yaml.SafeLoader):
            pass
    except yaml.YAMLError:
        return "it is not valid YAML"
    return None


def _check_shell(content: bytes) -> str | None:
    return _check_with("bash", ["-O", "extglob", "-n"], "script.sh", content)


def _check_javascript(content: bytes) -> str | None:
    as_module = _check_with("node", ["--check"], "script.mjs", content)
    return as_module and _check_with("node", ["--check"], "script.cjs", content)


def _check_with(program: str, flags: list[str], name: str, content: bytes) -> str | None:
    """A language's own syntax check, where its program is installed."""
    executable = shutil.which(program)
    if executable is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        try:
            result = subprocess.run(
                [executable, *flags, name],
                cwd=folder,
                env={k: v for k, v in os.environ.items() if k not in ("BASH_ENV", "NODE_OPTIONS")},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            return f"{program} took over {_TIMEOUT_S} s to read it"
    if result.returncode == 0:
        return None
    lines = result.stderr.decode(errors="replace").splitlines()
    cause = next((line for line in lines if "error" in line.lower()), f"{program} rejects it")
    return cause.removeprefix(f"{name}: ")


_CHECKS: dict[str, _Check] = {
    ".py": _check_python,
    ".json": _check_json,
    ".toml": _check_toml,
    **dict.fromkeys((".yaml", ".yml"), _check_yaml),
    **dict.fromkeys((".sh", ".bash"), _check_shell),
    **dict.fromkeys((".js", ".mjs", ".cjs"), _check_javascript),
}


def _by_shebang(content: bytes) -> _Check | None:
    if not content.startswith(b"#!"):
        return None
    words = content[:200].splitlines()[0].replace(b"/", b" ").split()
    if any(word.startswith(b"python") for word in words):
        return _check_python
    if b"node" in words:
        return _check_javascript
    return _check_shell if b"bash" in words or b"sh" in words else None
