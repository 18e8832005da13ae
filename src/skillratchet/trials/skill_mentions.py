"""Removal of the words in which an agent says that it used a skill."""

import re
from collections.abc import Collection

from skillratchet.skill.tree import ENTRY_POINT

_GUIDANCE = r"(?:instructions?|guid\w+|rules?|steps|workflow|conventions?|file)"
_CODE = r"(?P<code>```(?s:.*?)```)"
_START = r"(?:^|(?<=[.!?] ))"
_USE = r"(?:us|load|read|follow|appl|invok|open|check|consult|launch)[a-z]{0,4}"
_INTENT = r"(?:I(?:['\u2019]ll| will|['\u2019]m| am)(?: going to)?|let me)"
_PURPOSE = r"(?: (?:to|for|because|since|first|now|here)\b[^.,:;!?\d\n]{0,200})?"
_ACCORDING_TO = (
    r"(?:following|using|per|as per|according to|based on|in line with|as \w+ (?:in|by))"
)


def without_mentions(reply: str, names: Collection[str], *, has_own_page: bool) -> str:
    """Only words that hold nothing of the answer go. Elsewhere a skill is `the instructions`.

    With `has_own_page` the work has a `SKILL.md`, so that name tells nothing.
    """
    if "skill" not in reply.lower():
        return reply
    skill = _skill_pattern(names, has_own_page)
    announcement = (
        rf"{_START}(?:(?:first|now|ok|okay),? )?"
        rf"(?:(?:{_INTENT} (?:first |now |start by )?)?{_USE} {skill}{_PURPOSE}"
        rf"|I(?:['\u2019]ve| have)? {_USE} {skill}(?: for this)?)(?:[.!\u2026]+(?:\s+|\Z)|$\s*)"
    )
    attribution = rf"(?:{_ACCORDING_TO} {skill}|as {skill} \w+s)"
    opener = rf"{_START}{attribution}[,:]? +(?P<initial>\w?)"
    aside = rf",? \({attribution}\)|,? {attribution}(?=[.,:;!]|$)"
    pattern = rf"{_CODE}|{announcement}|{opener}|{aside}|(?P<other>{skill})"
    shown = re.sub(pattern, _replacement, reply, flags=re.IGNORECASE | re.MULTILINE)
    return reply if shown == reply else shown.strip()


def _skill_pattern(names: Collection[str], has_own_page: bool) -> str:
    """Such as `the tea skill`, `SKILL.md` and `the skill's instructions`."""
    spellings = "|".join("[-_ ]".join(map(re.escape, name.split("-"))) for name in names)
    name = rf"[`*\"'$]{{0,2}}(?:{spellings})[`*\"']{{0,2}}"
    ways = [rf"{name} skill", rf"skill:? {name}", rf"skill(?=(?:['\u2019]s)? {_GUIDANCE})"]
    page = rf"`?{re.escape(ENTRY_POINT)}`?"
    if not has_own_page:
        ways[:0] = [rf"(?:(?:{name} )?skill['\u2019]s )?{page}"]
    return (
        rf"(?<![\w/-])(?:the {_GUIDANCE} (?:in|of|from) )?(?:(?:the|my|your) )?"
        rf"(?:{'|'.join(ways)})(?![\w-])(?:(?:['\u2019]s)? {_GUIDANCE})?"
    )


def _replacement(found: re.Match[str]) -> str:
    if found["other"]:
        return "The instructions" if found["other"].startswith("The ") else "the instructions"
    return found["code"] or (found["initial"] or "").upper()
