"""Whether scripts and data files parse. Nothing here runs them."""

import ast
import json
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from skillratchet.contracts.errors import clip
from skillratchet.formats.text import as_text
from skillratchet.formats.yaml_text import is_yaml
from skillratchet.skill.findings import PackageFinding

_TIMEOUT_S = 20
_ALLOWS_COMMENTS = re.compile(r"(?:[jt]sconfig[\w.]*|devcontainer|\.eslintrc|\.vscode/\w+)\.json$")


def syntax_findings(path: str, content: bytes) -> Iterator[PackageFinding]:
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


def _python(content: bytes) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ast.parse(content)


def _json(content: bytes) -> None:
    json.loads(as_text(content) or "")


def _toml(content: bytes) -> None:
    import tomllib

    tomllib.loads(as_text(content) or "\0")


def _yaml(content: bytes) -> str | None:
    return None if is_yaml(as_text(content) or "") else "it is not valid YAML"


def _shell(content: bytes) -> str | None:
    return _ask("bash", ["-O", "extglob", "-n"], "script.sh", content)


def _javascript(content: bytes) -> str | None:
    as_module = _ask("node", ["--check"], "script.mjs", content)
    return as_module and _ask("node", ["--check"], "script.cjs", content)


def _ask(program: str, flags: list[str], name: str, content: bytes) -> str | None:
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


_Check = Callable[[bytes], str | None]
_CHECKS: dict[str, _Check] = {
    ".py": _python,
    ".json": _json,
    ".toml": _toml,
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    **dict.fromkeys((".sh", ".bash"), _shell),
    **dict.fromkeys((".js", ".mjs", ".cjs"), _javascript),
}


def _by_shebang(content: bytes) -> _Check | None:
    if not content.startswith(b"#!"):
        return None
    words = content[:200].splitlines()[0].replace(b"/", b" ").split()
    if any(word.startswith(b"python") for word in words):
        return _python
    if b"node" in words:
        return _javascript
    return _shell if b"bash" in words or b"sh" in words else None
