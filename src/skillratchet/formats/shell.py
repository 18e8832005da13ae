"""Commands that a message offers. Each works when pasted into a POSIX shell."""

import shlex
from pathlib import Path

Word = str | int | Path


def command(*words: Word) -> str:
    return typed("optimize-skill", *words)


def typed(*words: Word) -> str:
    return shlex.join(map(as_word, words))


def as_word(word: Word) -> str:
    """A path that starts with a dash or a tilde must not pass for a flag or a home folder."""
    is_doubtful = isinstance(word, Path) and str(word).startswith(("-", "~"))
    return f"./{word}" if is_doubtful else str(word)
