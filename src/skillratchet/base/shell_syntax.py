"""The programs in a shell command, as far as its text tells. Nothing is run."""

import os
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

# The words of a shell command, and what they stand for.

UNKNOWN = "\ufffd"
"""Stands in a word for text that only running the command would give."""
_SUBSTITUTION = r"\$\((?!\()[^()#]*\)"
_TOKEN = re.compile(
    rf"""(?P<space>[ \t]+|\\\n|\#[^\n]*)
    |(?P<redirection>&>>?|\d*(?:<<<|<<-?|>>|[<>]&|>\||[<>]))
    |(?P<operator>&&|\|\||[;|&()\n])
    |(?P<word>(?:'[^']*'|"(?:{_SUBSTITUTION}|\\.|[^"\\])*+"|\\.|{_SUBSTITUTION}
        |[^ \t\n'"\\;|&()<>])++)
    |(?P<unclear>.)""",
    re.VERBOSE | re.DOTALL,
)
_PART = re.compile(
    rf"(?P<command>{_SUBSTITUTION})|\$(?P<name>[A-Za-z_]\w*|\?)|\$\{{(?P<braced>\w+)\}}"
    r"|(?P<derived>\$\{\w+(?:[%#]{1,2}|:-)[\w.*/-]*\})|\\(?P<escaped>.)|.",
    re.DOTALL | re.ASCII,
)
_BREAK = "\0"
_LONGEST_VALUE = 4096


@dataclass
class Token:
    kind: str
    """`word`, `operator`, `redirection` or `unclear`."""
    text: str
    document: str = ""
    """The here-document that a `<<` brings."""


def tokens_in(command: str) -> deque[Token]:
    command = re.sub(r"[\0\ud800-\udfff]", UNKNOWN, command)
    tokens, waiting, at = deque[Token](), list[tuple[Token, str]](), 0
    while found := _TOKEN.match(command, at):
        token, at = Token(found.lastgroup or "", found[0]), found.end()
        last = tokens[-1] if tokens else Token("operator", ";")
        if token.kind == "word" and re.fullmatch(r"\d*<<-?", last.text):
            waiting.append((last, token.text))
        if token.text == "\n":
            for redirection, delimiter in waiting:
                at = _take_document(redirection, delimiter, command, at)
            waiting.clear()
        goes_on = token.text == "\n" and last.text in ("&&", "||", "|")
        if token.kind != "space" and not goes_on:
            tokens.append(token)
        if token.kind == "unclear":  # a quote that is never closed
            break
    return tokens


def _take_document(redirection: Token, delimiter: str, command: str, at: int) -> int:
    """Gives the place after it."""
    name, indent = re.sub(r"""['"\\]""", "", delimiter), r"\t*" * redirection.text.endswith("-")
    end = re.compile(rf"^{indent}{re.escape(name)}$|\Z", re.MULTILINE).search(command, at)
    assert end
    redirection.document = command[at : end.start()]
    is_expanded = name == delimiter and re.search(r"[$`\\]", redirection.document)
    if is_expanded or not re.fullmatch(r"""(['"]?)[\w.-]+\1""", delimiter):
        redirection.kind = "unclear"
    return end.end()


def expanded(text: str, variables: Mapping[str, str]) -> tuple[list[str], list[str], bool]:
    """A word's values, the commands in it, and whether it can run no others. Globs stay."""
    value, commands, is_clear, quote, at = "", list[str](), True, "", 0
    while part := _PART.match(text, at):
        piece, at = part[0], part.end()
        if piece == "'" and not quote:
            piece, _, rest = text[at:].partition("'")
            at = len(text) - len(rest)
        elif piece == '"':
            piece, quote = "", "" if quote else piece
        elif escaped := part["escaped"]:
            piece = piece if quote and escaped not in '$`"\\\n' else escaped.strip("\n")
        elif part.lastgroup:
            name = "PWD" if piece == "$(pwd)" else part["name"] or part["braced"]
            commands += [piece[2:-1]] if part["command"] else []
            piece = variables.get(name) or UNKNOWN
            piece = piece if len(piece) <= _LONGEST_VALUE else UNKNOWN
            piece = piece if quote else re.sub(r"[ \t\n]+", _BREAK, piece)
        elif piece == "`" or (piece == "$" and text[at : at + 1] in ("(", "{", "[", "\\")):
            is_clear = False
        elif piece == "$" or (piece in "~{" and not quote):
            is_clear &= bool(quote) or piece != "$"
            piece = UNKNOWN
        value += piece
    return value.split(_BREAK), commands, is_clear


# The programs in a shell command, as far as its text tells. Nothing is run.
#
# It follows `cd`, variables, `for` loops, subshells and `bash -c`. Whatever else could change what
# runs, or where, makes all of its programs unsure.

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_CONTROL = ("if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!")
_WRAPPERS = ("env", "export", "time", "nice", "nohup", "command", "exec")
_NESTED = re.compile(r"(/usr)?(/bin/)?(ba|z)?sh -[leux]*c")
_STEERING = re.compile(
    r"(CD|F|cd|f)?(PATH|path)|IFS|HOME|PWD|ENV|ZDOTDIR|PS\d|(BASH|SHELL|LD_|DYLD_|PERL|UV_).*"
    r"|.*OPT(S|IONS)?|PYTHON(HOME|INSPECT|STARTUP)"
)
"""Variables that change which code a command runs."""
_MOST_PASSES = 200


@dataclass(frozen=True, kw_only=True)
class Invocation:
    words: list[str]
    """The program and its arguments. `shell_words.UNKNOWN` stands for what cannot be told."""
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
    shell = _Shell(folder, {}, _Findings())
    try:
        shell.follow(tokens_in(command))
    except RecursionError:
        return [], folder
    found = shell.findings.programs
    return [replace(each, is_sure=shell.findings.is_sure) for each in found], shell.folder


@dataclass
class _Findings:
    programs: list[Invocation] = field(default_factory=list)
    is_sure: bool = True
    passes: int = 0
    """Through the bodies of loops."""


@dataclass
class _Shell:
    folder: Path
    variables: dict[str, str]
    findings: _Findings
    made: set[Path] = field(default_factory=set)
    """The folders that it is sure to have made."""
    is_in_a_loop: bool = False
    may_have_failed: bool = False
    """Whether a program of the present `&&` chain may have."""
    may_have_skipped: bool = False
    """Whether a `cd` or an assignment of that chain may not have happened."""
    is_lost: bool = False
    """Whether it has gone on after such a chain."""

    def follow(self, tokens: deque[Token]) -> None:
        before = ";"
        while tokens:
            state, first = (self.folder, dict(self.variables)), tokens[0].text
            is_conditional = self.may_have_failed
            if first == "(":
                self._subshell().follow(self._enclosed(tokens, "(", ")"))
            elif first == "for":
                self._loop(self._enclosed(tokens, "for", "done"))
            # What follows a subshell or a loop is its redirections.
            self._simple(_up_to_an_operator(tokens))
            after = tokens.popleft().text if tokens and tokens[0].text != "(" else "("
            self.findings.is_sure &= not tokens or after not in ("(", ")", "&")
            if after == "|":  # it ran in a subshell
                self.folder, self.variables = state
            elif state != (self.folder, self.variables):
                self.findings.is_sure &= before not in ("|", "||")
                self.may_have_skipped |= is_conditional
            self.may_have_failed |= first in ("(", "for")
            self.is_lost |= self.may_have_skipped and after not in ("&&", "|")
            self.may_have_failed &= after in ("&&", "|", "||")
            before = after

    def _subshell(self) -> "_Shell":
        variables = dict(self.variables)
        return _Shell(self.folder, variables, self.findings, is_lost=self.is_lost)

    def _enclosed(self, tokens: deque[Token], start: str, end: str) -> deque[Token]:
        inner, depth = deque([tokens.popleft()]), 1
        while tokens and depth:
            token = tokens.popleft()
            if start == "(" or inner[-1].kind == "operator" or inner[-1].text == "do":
                depth += (token.text == start) - (token.text == end)
            inner.append(token)
        self.findings.is_sure &= not depth
        return deque(list(inner)[1 : None if depth else -1])

    def _loop(self, tokens: deque[Token]) -> None:
        head = [token.text for token in _up_to_an_operator(tokens)]
        while tokens and tokens[0].text in (";", "\n"):
            tokens.popleft()
        if head[1:2] != ["in"] or not tokens or tokens.popleft().text != "do":
            self.findings.is_sure = False
            return self.follow(tokens)
        outer = self.is_in_a_loop, self.may_have_skipped
        for value in [word for text in head[2:] for word in self._expanded(text)] or [""]:
            self.findings.passes += 1
            if self.findings.passes > _MOST_PASSES:
                self.findings.is_sure = False
                break
            self.is_in_a_loop, self.may_have_skipped = True, False
            self._assign(head[0], value)
            self.follow(deque(tokens))
        self.is_in_a_loop, self.may_have_skipped = outer
        return None

    def _simple(self, tokens: list[Token]) -> None:
        shell, words, targets = self._subshell(), list[str](), list[tuple[Token, str]]()
        for before, token in zip([Token("operator", ";"), *tokens], tokens, strict=False):
            self.findings.is_sure &= token.kind != "unclear"
            if token.kind != "word":
                continue
            if before.kind == "redirection":
                targets.append((before, " ".join(self._expanded(token.text))))
            elif not words and token.text in _CONTROL:
                self.findings.is_sure = False
            elif not words and (found := _ASSIGNMENT.fullmatch(token.text)):
                shell._assign(found[1], " ".join(self._expanded(found[2])))
            elif words or token.text not in _WRAPPERS:
                words += self._expanded(token.text)
                words = [] if re.fullmatch(r"timeout [\d.]+[smh]?", " ".join(words[:3])) else words
        wrappers = {token.text for token in tokens[:1]} & {*_WRAPPERS, "timeout"}
        if wrappers and words[:1] in ([], ["cd"]):
            self.findings.is_sure &= wrappers == {"export"} and len(tokens) > 1
        if not words:
            self.variables = shell.variables
        if len(words) == 3 and _NESTED.fullmatch(" ".join(words[:2])):
            # It sees only the variables that were exported.
            _Shell(self.folder, {}, self.findings, is_lost=self.is_lost).follow(tokens_in(words[2]))
            words, self.may_have_failed = [], True
        if words or targets:
            self._note(words or ["true"], targets, shell.variables)

    def _note(
        self, words: list[str], targets: list[tuple[Token, str]], variables: dict[str, str]
    ) -> None:
        files = [(by.text, to) for by, to in targets if not re.search(r"&[\d-]$", by.text + to)]
        program = Invocation(
            words=words,
            folder=self.folder,
            written=[to for by, to in files if ">" in by],
            opened=[to for by, to in files if ">" not in by and "<<" not in by],
            fed="".join(by.document for by, _ in targets),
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

    def _expanded(self, text: str) -> list[str]:
        known = {**self.variables, "PWD": str(self.folder), "?": "0"}
        words, commands, is_clear = expanded(text, known)
        self.findings.is_sure &= is_clear
        self.may_have_failed |= bool(commands)
        for command in commands:
            self._subshell().follow(tokens_in(command))
        return words


def _up_to_an_operator(tokens: deque[Token]) -> list[Token]:
    taken = []
    while tokens and tokens[0].kind != "operator":
        taken.append(tokens.popleft())
    return taken
