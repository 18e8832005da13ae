"""Claude Code's debug log.

It holds what the printed events leave out: when each request was sent and began to be answered,
also in a skill that runs forked, and the model that the session started with.
"""

import re
from datetime import datetime
from pathlib import Path

_SENT, _STARTED, _FAILED = "[API:timing] dispatching", "[API:timing] first byte", "API error ("
_MARK = re.compile(
    rf"^(\S+Z) \[\w+\] ({'|'.join(map(re.escape, (_SENT, _STARTED, _FAILED)))})", re.MULTILINE
)
_STALLED = re.compile(r"^\S+Z \[ERROR\] Streaming idle timeout", re.MULTILINE)
_MODEL = re.compile(r"^\S+Z \[DEBUG\] \[auto-mode\] .* model=(\S+)", re.MULTILINE)


class DebugLog:
    def __init__(self, path: Path) -> None:
        self._text = path.read_text("utf-8", "replace") if path.is_file() else ""

    @property
    def session_model(self) -> str | None:
        return found[1] if (found := _MODEL.search(self._text)) else None

    @property
    def was_answered(self) -> bool:
        return any(mark == _STARTED for _, mark in _MARK.findall(self._text))

    @property
    def has_stalled(self) -> bool:
        """Whether it gave up on a reply that had begun and then went silent."""
        return bool(_STALLED.search(self._text))

    @property
    def waiting_since(self) -> float | None:
        """None if every request's reply has begun. Subagents may have several open at once."""
        marks = _MARK.findall(self._text)
        unanswered = sum(1 if mark == _SENT else -1 for _, mark in marks)
        if not marks or (unanswered <= 0 and marks[-1][1] != _FAILED):
            return None
        answered = max((n for n, (_, mark) in enumerate(marks) if mark == _STARTED), default=-1)
        when, _ = marks[min(answered + 1, len(marks) - 1)]
        return datetime.fromisoformat(when).timestamp()
