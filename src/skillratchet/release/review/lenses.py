"""The twelve lenses, what each asks, and the signs in a package that call for one."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import lines_of
from skillratchet.release.review.review_contracts import Lens, ReviewBrief, Seat
from skillratchet.skill.tree import Package, is_evaluation_data

_FEWEST = 3
_MANY_DOCUMENTS, _LONG_ENTRY = 4, 300
_FOR_ANY_EDIT: tuple[Lens, ...] = "security", "reliability", "adversarial"
_FOR_PROSE: tuple[Lens, ...] = "instruction", "information", "domain", "human_factors"
_FOR_CODE: tuple[Lens, ...] = "tools", "architecture", "portability"
_SCRIPT = re.compile(r"\.(?:py|sh|bash|js|mjs|ts|rb|ps1|bat|go|sql)$")
_ACCOUNTABLE = (
    r"dosages?|patients?|prescri(?:be|ption)s?|clinical|medications?|legal advice|liabilit(?:y|ies)"
    r"|statutes?|litigation|investment advice|tax returns?|loans?|payroll|gdpr|hipaa|regulatory"
    r"|compliance|hazard(?:s|ous)?|life[- ]safety"
)


class LensDescription(NamedTuple):
    title: str
    keywords: str
    """A pattern of the words in a package that call for this lens."""
    questions: tuple[str, ...]


LENSES: dict[Lens, LensDescription] = {
    "domain": LensDescription(
        "Domain expert",
        _ACCOUNTABLE,
        (
            "Sort its claims into facts, guesses and house rules. Which lack a source?",
            "In what real situation would following it do damage?",
            "Where should it stop and hand over to someone qualified?",
        ),
    ),
    "instruction": LensDescription(
        "Instruction engineer",
        "",
        (
            "Would an agent pick this skill from its description alone, and only when it should?",
            "Which sentences change nothing that the agent does, or are easily confused?",
            "Can the agent tell when it has finished?",
        ),
    ),
    "information": LensDescription(
        "Information architect",
        "",
        (
            "What is loaded every time, but needed seldom?",
            "Can each reference be found without reading the others?",
            "Which facts stand in two places?",
        ),
    ),
    "tools": LensDescription(
        "Tool and API architect",
        r"api|endpoints?|mcp|curl|graphql|sql|allowed-tools",
        (
            "Do its commands, arguments and errors match the real interface?",
            "Does it act on names where stable ids exist?",
            "Which steps in prose should be a script, and what breaks when the tool changes?",
        ),
    ),
    "architecture": LensDescription(
        "Systems architect",
        r"sub-?agents?|orchestrat\w+|hand-?offs?",
        (
            "Who owns each piece of state, and is that one owner?",
            "What does it repeat from another tool or skill?",
            "Can a hand-over loop, or be dropped?",
        ),
    ),
    "security": LensDescription(
        "Security and privacy engineer",
        r"credentials?|passwords?|secrets?|(?:api|access|auth)[_ -]?(?:keys?|tokens?)|oauth|sudo"
        r"|downloads?|permissions?|untrusted|tenants?|personal data|pii|subprocess",
        (
            "Where do outside input or secrets enter, and where can they end up?",
            "Does it do anything that its description would not lead a user to expect?",
            "Which limits exist only as a request in prose?",
        ),
    ),
    "reliability": LensDescription(
        "Reliability engineer",
        r"retry|retries|time-?outs?|idempoten\w+|concurren\w+|roll ?back|clean-?up|webhooks?|cron",
        (
            "After a time-out on each write, what is known and what is done next?",
            "Could a repeat act twice?",
            "What is left behind by an interruption, and how is that found?",
        ),
    ),
    "human_factors": LensDescription(
        "Human factors and accessibility",
        r"ask the user|approvals?|confirmation|consent|accessib\w+|screen readers?",
        (
            "Does it ask for what it could look up?",
            "Does a user who approves know what will happen?",
            "Can a hurried user, or one with a screen reader, see the state and the next step?",
        ),
    ),
    "statistics": LensDescription(
        "Evaluation and statistics",
        r"benchmarks?|baselines?|p-values?|statistic\w+|sample size|a/b|rubrics?",
        (
            "Is each claimed gain against what would otherwise be used?",
            "Were the rules fixed before the results, and is the effect above the noise?",
            "Do the cases look like real use, and are dropped ones shown?",
        ),
    ),
    "portability": LensDescription(
        "Portability and integration",
        r"windows|macos|powershell|codex|claude code|cross-platform",
        (
            "What works in one client, shell or system only?",
            "Is it still safe where optional fields are ignored?",
            "Which targets does it claim that nobody has tried?",
        ),
    ),
    "adversarial": LensDescription(
        "Adversarial tester",
        r"untrusted|injection|bypass\w*|rm -rf|drop table|force[- ]push",
        (
            "Which request would most likely talk the agent out of each rule?",
            "What is the cheapest way to look finished without being so?",
            "Can a path, a file or quoted text lead it outside its scope?",
        ),
    ),
    "maintenance": LensDescription(
        "Future maintainer",
        r"deprecated|as of 20\d\d|auto-?generated|todo",
        (
            "Could a newcomer change it safely from the package alone?",
            "What will go out of date first, and who would notice?",
            "Could they repeat the evidence without the author?",
        ),
    ),
}
_Lines = Mapping[str, list[str]]


def _hits(keywords: str, files: _Lines) -> Iterable[tuple[str, str]]:
    pattern = re.compile(rf"(?<![^\W_])(?:{keywords})(?![^\W_])", re.IGNORECASE)
    for path, lines in files.items() if keywords else ():
        for number, line in enumerate(lines, 1):
            yield from ((word.lower(), f"{path}:{number}") for word in pattern.findall(line))


def lines_in(package: Package) -> dict[str, list[str]]:
    """The lines of each file that a reviewer sees."""
    return {
        p: lines_of(package.text(p) or "") for p in package.entries if not is_evaluation_data(p)
    }


def implied(files: _Lines) -> dict[Lens, str]:
    """Each lens that the package calls for, and where. One domain word alone is not enough."""
    found: dict[Lens, str] = {}
    for lens, description in LENSES.items():
        hits = list(_hits(description.keywords, files))
        if len({word[:5] for word, _ in hits}) >= (2 if lens == "domain" else 1):
            found[lens] = f'{hits[0][1]} says "{hits[0][0]}"'
    scripts = [path for path in files if _SCRIPT.search(path)]
    documents = [path for path in files if path.lower().endswith(".md")]
    shapes: dict[Lens, tuple[bool, str]] = {
        "tools": (bool(scripts), f"it has code: {join_truncated(scripts, 1)}"),
        "security": (bool(scripts), f"it has code: {join_truncated(scripts, 1)}"),
        "architecture": (len(scripts) >= _MANY_DOCUMENTS, f"it has {len(scripts)} scripts"),
        "information": (
            len(documents) >= _MANY_DOCUMENTS or len(files.get("SKILL.md", [])) > _LONG_ENTRY,
            "it has many documents, or a long SKILL.md",
        ),
    }
    return {lens: why for lens, (holds, why) in shapes.items() if holds} | found


def touched(edited: _Lines) -> list[Lens]:
    """The lenses that an edit bears on, from the lines that it adds and removes."""
    found = {lens for lens, about in LENSES.items() if any(_hits(about.keywords, edited))}
    for path in edited:
        is_prose = path.lower().endswith(".md")
        found.update(_FOR_ANY_EDIT, _FOR_PROSE if is_prose else _FOR_CODE)
    return [lens for lens in LENSES if lens in found]


def seats_for(brief: ReviewBrief, package: Package) -> list[Seat]:
    """The review's lenses. Law, medicine, finance, safety and compliance call for a person."""
    found = implied(lines_in(package))
    reasons = dict.fromkeys([*brief.lenses, *brief.needs_person], "chosen") | found
    return [
        Seat(
            lens=lens,
            reason=reasons[lens],
            needs_person=lens in brief.needs_person or (lens == "domain" and lens in found),
        )
        for lens in LENSES
        if lens in reasons
    ]


def require_enough(lenses: Iterable[str]) -> None:
    if len(names := list(lenses)) < _FEWEST:
        raise Refusal(
            "invalid_review",
            f"A review needs {_FEWEST} lenses, and with those that the package implies this has "
            f"{join_truncated(names) or 'none'}. Add to `lenses`; `review lenses` lists them.",
        )
