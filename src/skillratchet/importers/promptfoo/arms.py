"""Naming promptfoo's arms, each a provider and a prompt, by something short enough to type."""

import re
from typing import NamedTuple

from skillratchet.contracts.errors import clip
from skillratchet.importers.interface import Request, choose_arm

# promptfoo labels a prompt from a file `path: text`, or `label: path: text`.
_FROM_FILE = re.compile(r"(?:([^\n{]{1,80}?): )??((?:[A-Za-z]:)?[^\n:{]{1,400}\.[a-z]\w{0,5}): ")
_LONGEST = 60


class Arm(NamedTuple):
    provider: str
    prompt: str


def chosen(arms: list[Arm], request: Request) -> tuple[int, str]:
    """The position and the name of the arm that was asked for."""
    names = _names([arm._replace(prompt=_short(arm.prompt)) for arm in arms])
    for spellings in ([f"[{arm.provider}] {arm.prompt}" for arm in arms], _names(arms), names):
        if request.arm in spellings:
            position = spellings.index(request.arm)
            return position, names[position]
    wanted = (request.arm or "").replace("file://", "").replace("\\", "/").removeprefix("./")
    fitting = [n for n, arm in enumerate(arms) if wanted and wanted in _spellings(arm)]
    position = fitting[0] if len(fitting) == 1 else names.index(choose_arm(names, request))
    return position, names[position]


def _names(arms: list[Arm]) -> list[str]:
    """The prompt's label, the provider's, or both: whichever tells the arms apart."""
    for names in ([p for _, p in arms], [p for p, _ in arms], [f"[{a}] {b}" for a, b in arms]):
        if len(set(names)) == len(arms):
            return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def _short(label: str) -> str:
    if found := _FROM_FILE.match(label):
        return found[1] or found[2]
    return clip(" ".join(label.split()), _LONGEST)


def _spellings(arm: Arm) -> set[str]:
    """The prompt's short name and each ending of its file's path, with or without the provider."""
    names = {_short(arm.prompt)}
    if found := _FROM_FILE.match(arm.prompt):
        parts = re.split(r"[\\/]", found[2])
        names |= {"/".join(parts[start:]) for start in range(len(parts))}
    return names | {f"[{arm.provider}] {name}" for name in names}
