"""The programs that a shell command runs, as far as its syntax tree tells. Nothing is run.

This follows `cd`, variables, `for` loops, subshells and `bash -c`. Anything else that could change
what runs, or where, makes all of the command's programs unsure.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tree_sitter import Node

from skillratchet.base.shell import is_exact, parse, source_of

UNKNOWN = "\ufffd"
"""Stands in a word for text that only running the command would give."""
_WORD_BREAK = "\0"
_LONGEST_VALUE = 4096
_MOST_LOOP_PASSES = 200

_OPERATORS = ("&&", "||", "|", "|&", "&", ";")
_GROUPS = ("list", "pipeline", "redirected_statement")
_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignments")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_OF_A_DOCUMENT = re.compile("heredoc_|<<|file_descriptor")
_LITERALS = ("word", "number", "variable_name", "string_content")
_WRAPPERS = ("env", "export", "time", "nice", "nohup", "command", "exec")
_KEYWORDS = ("if", "then", "elif", "else", "fi", "while", "until", "for", "do", "done", "}", "!")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|\?)|\$\{(\w+)\}|\$\{\w+(?:[%#]{1,2}|:-)[\w.*/-]*\}", re.A)
_NESTED_SHELL = re.compile(r"(/usr)?(/bin/)?(ba|z)?sh -[leux]*c")
_STEERING = re.compile(
    r"(CD|F|cd|f)?(PATH|path)|IFS|HOME|PWD|ENV|ZDOTDIR|PS\d|(BASH|SHELL|LD_|DYLD_|PERL|UV_).*"
    r"|.*OPT(S|IONS)?|PYTHON(HOME|INSPECT|STARTUP)"
)
"""Variables that change which code a command runs."""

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


@dataclass(frozen=True, kw_only=True)
class Invocation:
    words: list[str]
    """The program and its arguments. Globs are left as they are."""
    folder: Path
    written: list[str] = field(default_factory=list)
    """Where its output is redirected."""
    opened: list[str] = field(default_factory=list)
    """Where its input is redirected from."""
    fed: str = ""
    """Its here-document."""
    variables: dict[str, str] = field(default_factory=dict)
    is_sure: bool = True

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0])

    def place(self, word: str) -> Path:
        return Path(os.path.normpath(self.folder / word))


def invocations(command: str, folder: Path) -> tuple[list[Invocation], Path]:
    """Each program in turn, and the folder that the shell is in afterwards."""
    shell = _Shell(folder, {}, findings := _Findings())
    try:
        shell.run(re.sub(r"[\0\ud800-\udfff]", UNKNOWN, command))
    except RecursionError:
        return [], folder
    return [replace(each, is_sure=findings.is_sure) for each in findings.programs], shell.folder


@dataclass
class _Statement:
    compound: Node | None = None
    """A subshell, a loop or the like. None for a simple command."""
    words: list[Node] = field(default_factory=list)
    redirects: list[Node] = field(default_factory=list)
    operator: str = ";"
    """The one that follows it."""


def _statements_in(nodes: list[Node]) -> list[_Statement]:
    """The statements in order, each with the redirections that the shell gives it.

    The grammar hangs a redirection on the whole list or pipeline before it, and puts under the
    redirection any arguments that follow it, and even the rest of a here-document's line.
    """
    found, waiting = [_Statement()], [(node, False) for node in reversed(nodes)]
    while waiting:
        (node, is_in_a_command), last = waiting.pop(), found[-1]
        below = list[Node]()
        if node.type in _OPERATORS:
            last.operator = node.type
        elif node.type in _REDIRECTS:
            if not is_in_a_command:
                found.append(last := _Statement())
            last.redirects.append(node)
            below = node.children_by_field_name("destination")[1:]
            if node.type == "heredoc_redirect":
                below = [c for c in node.children if not _OF_A_DOCUMENT.match(c.type)]
        elif node.type in _GROUPS:
            if node.children[0].type in _REDIRECTS:
                found.append(_Statement())
            waiting += [(child, child.type in _REDIRECTS) for child in reversed(node.children)]
        elif node.type in _SIMPLE:
            found.append(_Statement())
            below = node.children
        elif is_in_a_command and last.operator == ";" and node.type != "comment":
            last.words.append(node)
        elif node.type == "variable_assignment":
            found.append(_Statement(words=[node]))
        elif node.type != "comment":
            found.append(_Statement(compound=node))
        waiting += [(child, True) for child in reversed(below)]
    return found[1:]


@dataclass
class _Findings:
    programs: list[Invocation] = field(default_factory=list)
    is_sure: bool = True
    loop_passes: int = 0


@dataclass
class _Shell:
    folder: Path
    variables: dict[str, str]
    findings: _Findings
    made: set[Path] = field(default_factory=set)
    """The folders that it is sure to have made."""
    is_in_a_loop: bool = False
    may_have_failed: bool = False
    """Whether a program of the present `&&` chain may have failed."""
    may_have_skipped: bool = False
    """Whether a `cd` or an assignment of that chain may not have happened."""
    is_lost: bool = False
    """Whether it has gone on after such a chain, so that its folder or variables are in doubt."""

    def run(self, command: str) -> None:
        root = parse(command)
        self.findings.is_sure &= is_exact(root, command) and "$$(" not in command
        self._follow(root.children)

    def _follow(self, nodes: list[Node]) -> None:
        statements, before = _statements_in(nodes), ";"
        for statement in statements:
            state, after = (self.folder, dict(self.variables)), statement.operator
            is_conditional = self.may_have_failed
            if statement.compound:
                self._compound(statement.compound)
            self._simple(statement)
            self.findings.is_sure &= after != "|&" and (after != "&" or statement is statements[-1])
            if after == "|":  # it ran in a subshell
                self.folder, self.variables = state
            elif state != (self.folder, self.variables):
                self.findings.is_sure &= before not in ("|", "||")
                self.may_have_skipped |= is_conditional
            self.may_have_failed |= statement.compound is not None
            self.is_lost |= self.may_have_skipped and after not in ("&&", "|")
            self.may_have_failed &= after in ("&&", "|", "||")
            before = after

    def _subshell(self) -> "_Shell":
        return _Shell(self.folder, dict(self.variables), self.findings, is_lost=self.is_lost)

    def _compound(self, node: Node) -> None:
        if node.type in ("subshell", "command_substitution", "process_substitution"):
            self._subshell()._follow(node.children[1:-1])
        elif [child.type for child in node.children[:3]] == ["for", "variable_name", "in"]:
            self._loop(node)
        else:
            self.findings.is_sure = False
            self._follow(node.children)

    def _loop(self, node: Node) -> None:
        outer = self.is_in_a_loop, self.may_have_skipped
        self.findings.is_sure &= node.children[-2].type != "&"
        listed = node.children_by_field_name("value")
        for value in [word for each in listed for word in self._values(each)] or [""]:
            self.findings.loop_passes += 1
            if self.findings.loop_passes > _MOST_LOOP_PASSES:
                self.findings.is_sure = False
                break
            self.is_in_a_loop, self.may_have_skipped = True, False
            self._assign(source_of(node.children[1]), value)
            self._follow(node.children[-1].children[1:-1])
        self.is_in_a_loop, self.may_have_skipped = outer

    def _simple(self, statement: _Statement) -> None:
        """A simple command, or the redirections of a compound one."""
        own, words = self._subshell(), list[str]()
        for node in statement.words:
            text = source_of(node)
            if not words and (name := _ASSIGNMENT.match(text)):
                own._assign(name[1], " ".join(self._values(node)).removeprefix(name[0]))
            elif not words and text in _KEYWORDS:
                self.findings.is_sure = False
            elif words or text not in _WRAPPERS:
                words += self._values(node)
                words = [] if re.fullmatch(r"timeout [\d.]+[smh]?", " ".join(words[:3])) else words
        first = source_of(statement.words[0]) if statement.words else ""
        if first in (*_WRAPPERS, "timeout") and words[:1] in ([], ["cd"]):
            self.findings.is_sure &= first == "export" and len(statement.words) > 1
        redirects = [self._redirect(node) for node in statement.redirects]
        if not words:
            self.variables = own.variables
        if len(words) == 3 and _NESTED_SHELL.fullmatch(" ".join(words[:2])):
            # It sees only the variables that were exported.
            _Shell(self.folder, {}, self.findings, is_lost=self.is_lost).run(words[2])
            words, self.may_have_failed = [], True
        if words or redirects:
            self._record(words or ["true"], redirects, own.variables)

    def _redirect(self, node: Node) -> tuple[str, str]:
        """The operator, and the file or the here-document."""
        operator = next(child.type for child in node.children if not child.is_named)
        if node.type == "heredoc_redirect":
            return "<<", "".join(source_of(c) for c in node.children if c.type == "heredoc_body")
        targets = [child for child in node.named_children if child.type != "file_descriptor"]
        self.findings.is_sure &= not (targets and operator.endswith("-"))
        return operator, " ".join(self._values(targets[0])) if targets else ""

    def _record(
        self, words: list[str], redirects: list[tuple[str, str]], variables: dict[str, str]
    ) -> None:
        files = [(by, to) for by, to in redirects if not re.fullmatch(r".&[\d-]", by + to)]
        program = Invocation(
            words=words,
            folder=self.folder,
            written=[to for by, to in files if ">" in by],
            opened=[to for by, to in files if ">" not in by and "<<" not in by],
            fed="".join(to for by, to in files if by == "<<"),
            variables=variables,
        )
        self.findings.programs.append(program)
        self.findings.is_sure &= not self.is_lost or (words[0] == "echo" and not files)
        if words[0] == "cd":
            self.folder = program.place(words[-1])
            self.findings.is_sure &= len(words) == 2 and words[1] != "-" and not self.is_in_a_loop
            self.may_have_skipped |= not (os.path.isdir(self.folder) or self.folder in self.made)
        elif words[:2] == ["mkdir", "-p"] and not self.may_have_failed:
            self.made.update(map(program.place, words[2:]))
        else:
            self.may_have_failed = True

    def _assign(self, name: str, value: str) -> None:
        self.variables[name] = value
        self.findings.is_sure &= not _STEERING.fullmatch(name) and not re.search(r"[$`]", value)

    def _values(self, word: Node) -> list[str]:
        """What one word of the command becomes. A variable outside quotes can give several."""
        return self._expand(word, is_quoted=False).split(_WORD_BREAK)

    def _expand(self, node: Node, *, is_quoted: bool) -> str:
        if node.type == "raw_string":
            return source_of(node)[1:-1]
        if node.type in ("string", "concatenation", "command_name", "variable_assignment"):
            return self._expand_parts(node)
        if node.type in _LITERALS or not node.is_named:
            return self._literal(node.text or b"", is_quoted=False)
        value = self._substitute(node, is_quoted=is_quoted)
        value = value if 0 < len(value) <= _LONGEST_VALUE else UNKNOWN
        return value if is_quoted else re.sub(r"[ \t\n]+", _WORD_BREAK, value)

    def _expand_parts(self, node: Node) -> str:
        is_quoted, text = node.type == "string", node.text or b""
        value, at, end = ("", 1, -1) if is_quoted else ("", 0, None)
        for part in (child for child in node.named_children if child.type not in _LITERALS):
            # The grammar counts the spaces before an expansion in quotes as a part of it.
            start = part.end_byte - len((part.text or b"").lstrip()) - node.start_byte
            value += self._literal(text[at:start], is_quoted=is_quoted)
            value += self._expand(part, is_quoted=is_quoted)
            at = part.end_byte - node.start_byte
        return value + self._literal(text[at:end], is_quoted=is_quoted)

    def _substitute(self, node: Node, *, is_quoted: bool) -> str:
        """The value of a variable or a command, or nothing if that is not known."""
        text = source_of(node).lstrip()
        if variable := _VARIABLE.fullmatch(text):
            known = {**self.variables, "PWD": str(self.folder), "?": "0"}
            return known.get(variable[1] or variable[2], "")
        if re.fullmatch(r"\$\([^()#]*\)", text):
            self.may_have_failed = True
            self._compound(node)
            return str(self.folder) if text == "$(pwd)" else ""
        is_an_argument = is_quoted and re.fullmatch(r"\$[\d@*#$!-]\w*", text)
        if not is_an_argument and not re.fullmatch(r"\{\d+\.\.\d+\}", text):
            self._subshell()._compound(node)
            self.findings.is_sure = False
        return ""

    def _literal(self, source: bytes, *, is_quoted: bool) -> str:
        """Text without its escapes. A tilde, a brace or a lone `$` may stand for anything."""
        text = source.decode(errors="replace")
        unparsed = r"""[`"]|\$[\w({\[\\]""" if is_quoted else r"""[`$ \t\n'";|&()<>]|\\\Z"""
        self.findings.is_sure &= not re.search(unparsed, re.sub(r"(?s)\\.", "_", text))
        special = r'\\([$`"\\\n])|\$' if is_quoted else r"(?s)\\(.)|[$~{]"
        return re.sub(special, lambda found: (found[1] or UNKNOWN).strip("\n"), text)


# Detection of the programs in a shell command that run a skill's script.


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
