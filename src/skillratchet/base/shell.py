"""Parsing of shell commands, with tree-sitter-bash."""

import re
from collections.abc import Iterator
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_BLANK = re.compile(rb"(?:[ \t\n](?:\\\n)*)*")
_ONE_LINE = (
    *("command", "declaration_command", "variable_assignment", "variable_assignments"),
    *("redirected_statement", "file_redirect", "herestring_redirect"),
)
_MAY_TOUCH = ("file_redirect", "heredoc_redirect", "herestring_redirect", "heredoc_end")
_DOCUMENT = ("heredoc_body", "heredoc_end")
_DOLLARS = ("$", "${", "$(")
"""In quotes, the grammar counts the spaces before these as a part of them."""
_DELIMITER = re.compile(rb"""(['"]?)([\w.-]+)\1""")


def parse(command: str) -> Node:
    """The command's syntax tree. Text that is not valid shell gives a tree with errors in it."""
    source = bytearray(command.encode(errors="replace"))
    root = _parse_as_ascii(source)
    # After a pipeline of three, the grammar can take the next line for more of the last command.
    line_ends = [
        part
        for node in nodes_in(root)
        if node.type in ("command", "redirected_statement", "file_redirect")
        for part in node.children[:-1]
        if source.startswith(b"\n", part.end_byte) and part.type != "heredoc_redirect"
    ]
    for part in line_ends:
        if part.type == "comment":
            source[part.start_byte : part.start_byte + 2] = b";#" if part.text != b"#" else b";\n"
        else:
            source[part.end_byte] = ord(";")
    return _parse_as_ascii(source) if line_ends else root


def _parse_as_ascii(source: bytearray) -> Node:
    """The grammar's scanner crashes the process on some characters after a `{`.

    So it is shown a letter for each byte outside ASCII. A node reads its text from the buffer that
    was parsed, and so has the true text once that is put back.
    """
    buffer = bytearray(re.sub(rb"[^\0-\x7f]", b"x", source))
    root = Parser(_BASH).parse(buffer).root_node
    buffer[:] = source
    return root


def nodes_in(root: Node) -> Iterator[Node]:
    """A node and all below it, in the order of the text."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.children)
        yield node


def source_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def is_exact(root: Node, command: str) -> bool:
    """Whether bash is sure to divide the command as its tree does.

    The grammar was made for editors. It skips an escaped space and a carriage return, can join two
    lines or split a word, and ends a here-document at any line that starts like its delimiter.
    """
    source = command.encode(errors="replace")
    margins = source[: root.start_byte], source[root.end_byte :]
    if root.has_error or not all(map(_BLANK.fullmatch, margins)):
        return False
    return all(_is_divided_exactly(node, source) for node in nodes_in(root))


def _is_divided_exactly(node: Node, source: bytes) -> bool:
    if node.type == "heredoc_redirect" and not _ends_at_its_delimiter(node, source):
        return False
    if node.type in ("string", "heredoc_body"):
        return True
    if node.type == "file_descriptor":
        return source_of(node).isdigit()
    if not node.children:
        return node.is_named or source_of(node) == node.type or source_of(node).lstrip() in _DOLLARS
    for left, right in pairwise(node.children):
        gap = source[left.end_byte : right.start_byte]
        is_one_line = node.type in _ONE_LINE or left.type in ("for", "in", "<<", "<<-")
        if not _BLANK.fullmatch(gap) or (is_one_line and re.search(rb"(?<!\\)\n", gap)):
            return False
        is_a_word = left.is_named or left.type.isalpha() or node.type == "command"
        may_touch = right.type in _MAY_TOUCH and not source_of(left)[-1:].isdigit()
        are_two_words = is_a_word and right.is_named and not may_touch
        if are_two_words and bool(gap) == (node.type == "concatenation"):
            return False
    return not source[node.children[-1].end_byte : node.end_byte].strip(b" \t\n")


def _ends_at_its_delimiter(redirect: Node, source: bytes) -> bool:
    """Also false if the shell would expand anything in the document."""
    parts = {child.type: child for child in redirect.children}
    delimiter = _DELIMITER.fullmatch(parts["heredoc_start"].text or b"")
    start = source.find(b"\n", parts["heredoc_start"].end_byte) + 1
    line = [child for child in redirect.children if child.type not in _DOCUMENT]
    if not delimiter or line[-1].end_byte >= start or source.endswith(b"\\\n", 0, start):
        return False
    indent = rb"\t*" if "<<-" in parts else b""
    end = re.compile(rb"(?m)^%b%b$" % (indent, re.escape(delimiter[2]))).search(source, start)
    if not end or end.end() != redirect.end_byte:
        return False
    return bool(delimiter[1]) or not re.search(rb"[$`\\]", source[start : end.start()])
