"""Codex's login, lent to confined trials.

Codex renews a login by replacing its file, which it cannot do to a file mounted by itself. So the
trials share a folder with a copy. Sharing lets Codex's lock keep two from spending one renewal.
"""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillratchet.base.json_text import dig
from skillratchet.base.model_output import json_in
from skillratchet.workspace.disk import place_file


class LoginCopy:
    def __init__(self) -> None:
        self._lock, self._borrowers, self._copy = threading.Lock(), 0, Path()
        self._agreed = b""
        """What both files held when they were last the same."""

    @contextmanager
    def lent(self, original: Path) -> Iterator[Path]:
        """Gives the copy. A renewal on either side reaches the other, before and after."""
        with self._lock:
            if not self._borrowers:
                self._copy = Path(tempfile.mkdtemp(prefix="login-"), original.name)
            self._synchronise(original)
            self._borrowers += 1
        try:
            yield self._copy
        finally:
            with self._lock:
                self._borrowers -= 1
                try:
                    self._synchronise(original)
                finally:
                    if not self._borrowers:
                        shutil.rmtree(self._copy.parent, ignore_errors=True)

    def _synchronise(self, original: Path) -> None:
        copy, theirs = self._copy, original.read_bytes()
        ours = copy.read_bytes() if copy.is_file() and not copy.is_symlink() else b""
        if ours != theirs == self._agreed and _is_renewal(theirs, ours):
            _replace(original.resolve(), theirs := ours)
        elif ours != theirs:
            _replace(copy, theirs)
        self._agreed = theirs


def _is_renewal(old: bytes, new: bytes) -> bool:
    """Whatever else a trial does to the copy is undone."""
    before, after = (dig(json_in(text.decode(errors="replace")), "tokens") for text in (old, new))
    is_same_account = dig(before, "account_id") == dig(after, "account_id")
    return bool(before and dig(after, "refresh_token") and is_same_account)


def _replace(path: Path, content: bytes) -> None:
    place_file(path, content, path.parent, mode=0o600)
