"""Python syntax that is newer than the Python that runs this tool, which cannot parse it."""

import re
import sys

from skillratchet.skill.syntax import syntax_findings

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


def is_newer_python(content: bytes) -> bool:
    """Whether it parses once each newer construct is put in an older form."""
    older = content
    for since, pattern, form in _OLDER_FORMS:
        if sys.version_info < since:
            older = re.sub(pattern, form, older)
    older = _F_STRING.sub(lambda line: _NEWER_FIELD.sub(b"{0}", line[0]), older)
    return older != content and not any(syntax_findings("older.py", older))
