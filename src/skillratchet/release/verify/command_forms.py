"""The forms that an `enumerate:` command may not take. Text in quotes is only text."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from tree_sitter import Node

from skillratchet.base.shell import nodes_in, parse, source_of

_WRITERS = re.compile("rm|rmdir|unlink|shred|mv|cp|ln|touch|mkdir|chmod|chown|truncate|dd")
_GIT_WRITERS = re.compile(
    "reset|checkout|stash|clean|restore|switch|rm|mv|add|commit|push|pull|merge|rebase|apply"
)
_MANAGERS = re.compile(
    r"pip[\d.]*|pipx|pipenv|poetry|pdm|uv|conda|mamba|micromamba|npm|pnpm|yarn|bun|cargo|go|gem"
    r"|bundle|composer|brew|apt|apt-get|aptitude|apk|dnf|yum|zypper|snap|make"
)
_INSTALLS = re.compile(
    "(?:un)?install|i|ci|add|get|sync|update|upgrade|remove|require|create|build|dist"
)
_WRAPPERS = dict.fromkeys(
    ("command", "builtin", "exec", "nohup", "time", "stdbuf", "busybox"), ""
) | {
    "sudo": "ug",
    "doas": "u",
    "env": "uC",
    "nice": "n",
    "timeout": "sk",
    "xargs": "InPdLsaE",
    "parallel": "j",
}
"""Programs that run another, and their flags that take a value."""

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_EXECUTING = ("-exec", "-execdir", "-ok", "-okdir")
_ELSEWHERE = re.compile(r">\(|\$(?!\{?(?:ROOT|PWD)\b|\(pwd\)|\(git )")


def refusal(command: str, root: str) -> str | None:
    """The first forbidden form in the command, if any. `root` is the tree's absolute path."""
    return next(_faults(command, root), None)


def programs_in(command: str) -> list[str]:
    """The first word of each simple command in a script, once."""
    names = (node for node in nodes_in(parse(command)) if node.type == "command_name")
    return list(dict.fromkeys(map(_word, names)))


def _word(node: Node) -> str:
    text = source_of(node)
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


def _faults(command: str, root: str) -> Iterator[str]:
    for node in nodes_in(parse(command)):
        if node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            # The grammar gives a redirection the arguments that follow its target.
            if node.parent and node.parent.type == "redirected_statement":
                for redirect in node.parent.children_by_field_name("redirect"):
                    parts += redirect.children_by_field_name("destination")[1:]
            yield from _command_faults([_word(part) for part in parts], root)
        elif node.type == "file_redirect":
            operator = "".join(child.type for child in node.children if not child.is_named)
            for target in map(_word, node.children_by_field_name("destination")[:1]):
                is_descriptor = operator == ">&" and re.fullmatch(r"\d+-?|-", target)
                if ">" in operator and not is_descriptor and _may_be_inside(target, root):
                    yield f"a redirection into the tree ({target})"


def _may_be_inside(target: str, root: str) -> bool:
    """A variable is taken to lead elsewhere. If it does not, the changed copy shows that."""
    place = posixpath.normpath(target) + "/"
    is_inside = not place.startswith("/") or place.startswith(root.rstrip("/") + "/")
    return is_inside and not _ELSEWHERE.match(target)


def _operands(words: list[str], valued: str) -> list[str]:
    """From the first word that is no flag, flag's value, assignment or number."""
    flags = {"--git-dir", "--work-tree", *(f"-{letter}" for letter in valued)}
    for position, word in enumerate(words):
        is_value = position and words[position - 1] in flags
        if not is_value and not re.match(r"-|\w+=|[\d.]+[smhd]?$", word):
            return words[position:]
    return []


def _inner_scripts(name: str, rest: list[str]) -> Iterator[str]:
    if name in _WRAPPERS and not (name == "command" and rest[:1] in (["-v"], ["-V"])):
        yield shlex.join(_operands(rest, _WRAPPERS[name]))
    elif name.startswith("python"):
        yield from (
            shlex.join(filter(None, [w[2:], *rest[n + 1 :]]))
            for n, w in enumerate(rest)
            if w.startswith("-m")
        )
    elif name == "find":
        yield from (shlex.join(rest[n + 1 :]) for n, word in enumerate(rest) if word in _EXECUTING)
    elif name in _SHELLS:
        yield from (rest[n] for n in range(1, len(rest)) if re.fullmatch("-[a-z]*c", rest[n - 1]))
    elif name == "eval":
        yield " ".join(rest)
    elif name == "git" and "foreach" in rest:
        yield " ".join(_operands(rest[rest.index("foreach") + 1 :], ""))


def _command_faults(words: list[str], root: str) -> Iterator[str]:
    if not words:
        return
    name, rest = posixpath.basename(words[0]), words[1:]
    verb = "".join(_operands(rest, "Cc")[:1])
    yield from filter(None, (refusal(script, root) for script in _inner_scripts(name, rest)))
    installs = any(map(_INSTALLS.fullmatch, rest)) or (name == "yarn" and not verb)
    in_place = any(re.match(r"--in-place|-[nprEwl0]*i", word) for word in rest)
    forms = {
        f"`{name}`": _WRITERS.fullmatch(name),
        f"`git {verb}`": name == "git" and _GIT_WRITERS.fullmatch(verb),
        f"`{name}` to install or build": _MANAGERS.fullmatch(name) and installs,
        "`find -delete`": name == "find" and "-delete" in rest,
        f"`{name} -i`": name in ("sed", "perl") and in_place,
        "a redirection into the tree (`tee`)": name == "tee"
        and any(_may_be_inside(word, root) for word in rest if not word.startswith("-")),
    }
    yield from (form for form, found in forms.items() if found)
