"""Commands that a message offers. Each works when pasted into a POSIX shell."""

import shlex
from collections.abc import Mapping
from pathlib import Path

Word = str | int | Path


def command(*words: Word) -> str:
    return typed("optimize-skill", *words)


def given(flags: Mapping[str, Word | None]) -> list[Word]:
    """Each flag that has a value, followed by that value."""
    return [word for flag, value in flags.items() if value for word in (flag, value)]


def typed(*words: Word) -> str:
    """The words, quoted and joined as a person would type them."""
    return shlex.join(map(_as_word, words))


def _as_word(word: Word) -> str:
    """A path that starts with a dash or a tilde must not pass for a flag or a home folder."""
    is_doubtful = isinstance(word, Path) and str(word).startswith(("-", "~"))
    return f"./{word}" if is_doubtful else str(word)
