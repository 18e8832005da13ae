"""The forms that an `enumerate:` command may not take. Text in quotes is only text."""

import posixpath
import re
import shlex
from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_WRITERS = {
    "rm",
    "rmdir",
    "unlink",
    "shred",
    "mv",
    "cp",
    "ln",
    "touch",
    "mkdir",
    "chmod",
    "chown",
    "truncate",
    "dd",
}
_GIT_WRITERS = {
    "reset",
    "checkout",
    "stash",
    "clean",
    "restore",
    "switch",
    "rm",
    "mv",
    "add",
    "commit",
    "push",
    "pull",
    "merge",
    "rebase",
    "apply",
}
_MANAGERS = re.compile(
    r"pip[\d.]*|pipx|pipenv|poetry|pdm|uv|conda|mamba|micromamba|npm|pnpm|yarn|bun|cargo|go|gem"
    r"|bundle|composer|brew|apt|apt-get|aptitude|apk|dnf|yum|zypper|snap|make"
)
_INSTALLS = {
    "install",
    "i",
    "ci",
    "add",
    "get",
    "sync",
    "update",
    "upgrade",
    "uninstall",
    "remove",
    "require",
}
_WRAPPERS = {
    "sudo",
    "doas",
    "env",
    "command",
    "builtin",
    "exec",
    "nice",
    "nohup",
    "time",
    "timeout",
    "xargs",
    "parallel",
    "stdbuf",
    "busybox",
}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_FLAGS_WITH_VALUES = {
    "-C",
    "-c",
    "-u",
    "-n",
    "-I",
    "-P",
    "-d",
    "-L",
    "-s",
    "-k",
    "--git-dir",
    "--work-tree",
    "--prefix",
}
_EXECUTING = ("-exec", "-execdir", "-ok", "-okdir")
_TEMPORARY = re.compile(r"\$\{?TMPDIR(?::?-[^}]*)?\}?/")


def refusal(command: str, root: str) -> str | None:
    """The first forbidden form in it. `root` is the tree's absolute path."""
    tree = Parser(Language(tree_sitter_bash.language())).parse(command.encode())
    return next(_faults(tree.root_node, root), None)


def _word(node: Node) -> str:
    text = (node.text or b"").decode()
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


def _faults(top: Node, root: str) -> Iterator[str]:
    nodes = [top]
    while nodes:
        node = nodes.pop()
        nodes += reversed(node.children)
        if node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            yield from _command_faults([_word(part) for part in parts], root)
        elif node.type == "file_redirect":
            operator = "".join(child.type for child in node.children if not child.is_named)
            for target in map(_word, node.children_by_field_name("destination")[:1]):
                is_descriptor = operator == ">&" and re.fullmatch(r"\d+-?|-", target)
                if ">" in operator and not is_descriptor and _may_be_inside(target, root):
                    yield f"a redirection into the tree ({target})"


def _may_be_inside(target: str, root: str) -> bool:
    if target.startswith(">(") or (_TEMPORARY.match(target) and ".." not in target):
        return False
    place = posixpath.normpath(target) + "/"
    return not place.startswith("/") or "$" in place or place.startswith(root.rstrip("/") + "/")


def _operands(words: list[str]) -> list[str]:
    """From the first word that is no flag, flag's value, assignment or number."""
    for position, word in enumerate(words):
        is_value = position and words[position - 1] in _FLAGS_WITH_VALUES
        if not is_value and not re.match(r"-|\w+=|[\d.]+[smhd]?$", word):
            return words[position:]
    return []


def _inner_commands(name: str, rest: list[str]) -> Iterator[list[str]]:
    if name in _WRAPPERS and not (name == "command" and rest[:1] in (["-v"], ["-V"])):
        yield _operands(rest)
    elif name.startswith("python") and "-m" in rest:
        yield rest[rest.index("-m") + 1 :]
    elif name == "uv" and rest[:1] in (["pip"], ["run"]):
        yield rest[rest[0] == "run" :]
    elif name == "find":
        yield from (rest[n + 1 :] for n, word in enumerate(rest) if word in _EXECUTING)


def _command_faults(words: list[str], root: str) -> Iterator[str]:
    if not words:
        return
    name, rest = posixpath.basename(words[0]), words[1:]
    verb = "".join(_operands(rest)[:1])
    for inner in _inner_commands(name, rest):
        yield from _command_faults(inner, root)
    scripts = [" ".join(rest)] if name == "eval" else []
    if name in _SHELLS:
        scripts = [rest[n] for n in range(1, len(rest)) if re.fullmatch("-[a-z]*c", rest[n - 1])]
    yield from filter(None, (refusal(script, root) for script in scripts))
    in_place = any(re.match(r"--in-place|-[nprEwl0]*i", word) for word in rest)
    forms = {
        f"`{name}`": name in _WRITERS,
        f"`git {verb}`": name == "git" and verb in _GIT_WRITERS,
        f"a package install (`{name} {verb}`)": bool(_MANAGERS.fullmatch(name))
        and (verb in _INSTALLS or (name == "yarn" and not rest)),
        "`find -delete`": name == "find" and "-delete" in rest,
        f"`{name} -i`": name in ("sed", "perl") and in_place,
        "a redirection into the tree (`tee`)": name == "tee"
        and any(_may_be_inside(word, root) for word in rest if not word.startswith("-")),
    }
    yield from (form for form, found in forms.items() if found)
