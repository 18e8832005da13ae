"""The places outside its own folder that a skill's file refers to."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skillratchet.skill.target import joined

PLUGIN_ROOT = re.compile(r"\$\{CLAUDE_PLUGIN_ROOT\}|\$CLAUDE_PLUGIN_ROOT\b")
_PATH = r"[\w@+./-]*[\w/]"
_REFERENCE = re.compile(
    rf"(?:{PLUGIN_ROOT.pattern})\"?/(?P<in_plugin>{_PATH})|(?<![\w.])(?P<up>\.\./{_PATH})"
)
_LARGEST = 1 << 20


class Origin(NamedTuple):
    """Where a file lies. Its references may start from any of these folders."""

    path: str
    skill: str | None
    plugin: str | None

    def places(self, written: str) -> list[str]:
        """Markdown resolves a path from the file, and the Agent Skills format from the skill."""
        starts = (posixpath.dirname(self.path), *filter(None, [self.skill]))
        return [joined(start, written) for start in starts]


def may_refer(content: bytes) -> bool:
    """A quick test that most files fail."""
    is_text = len(content) <= _LARGEST and b"\0" not in content[:1000]
    return is_text and (b"../" in content or b"CLAUDE_PLUGIN_ROOT" in content)


def references_in(text: str, origin: Origin) -> Iterator[list[str]]:
    """For each `../path` and `${CLAUDE_PLUGIN_ROOT}/path`, the places that it may mean."""
    for found in _REFERENCE.finditer(text):
        yield _places(found, origin)


def with_references(text: str, origin: Origin, new: Callable[[list[str], str], str | None]) -> str:
    """The text with its references replaced. `new` gets a reference's places and its text."""

    def replaced(found: re.Match[str]) -> str:
        if (path := new(_places(found, origin), found[0])) is None:
            return found[0]
        return path + "/" if found[0].endswith("/") else path

    return _REFERENCE.sub(replaced, text)


def _places(found: re.Match[str], origin: Origin) -> list[str]:
    if found["up"]:
        return origin.places(found["up"])
    return [joined(origin.plugin, found["in_plugin"])] if origin.plugin else []
