"""Detection of the programs in a shell command that run a skill's script."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillratchet.agents.clients.invocations import UNKNOWN, Invocation

PYTHONS = ("python", "python3", "python -u", "python3 -u", "uv run", "uv run python")
_NODES = ("node", "bun", "bun run", "deno run", "tsx", "npx tsx")
INTERPRETERS = {
    ".py": PYTHONS,
    **dict.fromkeys((".sh", ".bash"), ("bash", "sh", "zsh")),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), _NODES),
    ".rb": ("ruby",),
    ".pl": ("perl",),
    ".php": ("php",),
    ".R": ("Rscript",),
}
_PYTHON = r"python[\d.]*( -[BbEIOPqSsu]+| -[WX] ?[\w:=]+)*"
_UV = r"uv run( -q| --(quiet|script|offline|no-project|no-sync))*"
_LAUNCHER = re.compile(
    rf"({_UV} )?{_PYTHON}(?P<module> -m)?|{_UV}|(ba|z)?sh( -[euvx]+)*|(ruby|perl)( -w)?|php"
    r"|node( --(no-warnings|experimental-strip-types))*|bun( run)?|deno run|(npx )?tsx"
    r"|Rscript( --vanilla)?"
)
"""An interpreter with options that give it no other code to run."""
_LONGEST_LAUNCHER = 12
_RUNS_NO_FILE = re.compile(
    r"cat|head|tail|nl|less|more|bat|sed|awk|e?grep|rg|wc|ls|tree|stat|file|diff|cmp|test|\[+"
    r"|cd|cp|mv|rm|ln|mkdir|touch|chmod|tee|echo|printf|git|tar|zip|realpath|dirname|basename"
    r"|true|which|curl|wget|pip[\d.]*"
)


def scripts_of(skill: Path) -> Iterator[Path]:
    return filter(_is_script, sorted(skill.rglob("*")))


def runs_only_a_script(program: Invocation, skills: Sequence[Path]) -> bool:
    """Whether it is one of the skills' scripts, or an interpreter that is given one."""
    first, *arguments = program.words
    places = [program.place(first)] if "/" in first else []
    for count, word in enumerate(arguments[:_LONGEST_LAUNCHER]):
        if launcher := _LAUNCHER.fullmatch(" ".join([program.program, *arguments[:count]])):
            places += _modules(program, word) if launcher["module"] else [program.place(word)]
    return UNKNOWN not in first and any(
        _is_script(place) and any(map(place.is_relative_to, skills)) for place in places
    )


def may_run(program: Invocation, script: Path) -> bool:
    """Whether it is likely to run the script in any way, as through `xargs` or an import."""
    words = [*program.words, *program.opened]
    if _RUNS_NO_FILE.fullmatch(program.program) or (
        program.program == "find" and not any(word.startswith("-exec") for word in words)
    ):
        return False
    text = " ".join([*words, program.fed, program.variables.get("PYTHONPATH", "")])
    home, name, stem = map(re.escape, (script.parent.name, script.name, script.stem))
    is_near = program.folder == script.parent or script.parent.name in text
    return bool(
        script in map(program.place, words)
        or re.search(rf"(\b{home}|{UNKNOWN})/{name}\b|\b{home}\.{stem}\b", text)
        or (is_near and re.search(rf"(\bimport|\bfrom| -m) {stem}\b", text))
    )


def _is_script(path: Path) -> bool:
    return os.path.isfile(path) and (path.suffix in INTERPRETERS or os.access(path, os.X_OK))


def _modules(program: Invocation, name: str) -> list[Path]:
    roots, path = program.variables.get("PYTHONPATH", "").split(":"), name.replace(".", "/")
    files = (f"{path}.py", f"{path}/__main__.py")
    return [program.place(root) / file for root in (".", *roots) for file in files]
