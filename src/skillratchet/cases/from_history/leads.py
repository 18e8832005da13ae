"""Which saved conversations are worth a model's look. This is decided on the machine, by words."""

import re
from dataclasses import dataclass
from typing import Literal

from skillratchet.agents.clients.history import SavedConversation
from skillratchet.base.canonical import text_digest
from skillratchet.cases.grow.likeness import terms_of
from skillratchet.skill.words import words

_CORRECTS = re.compile(
    r"(?i)\A(?:no|nope|wait|stop|actually|but)\b|\b(?:wrong|incorrect|not|instead|should|forgot|"
    r"missed|missing|never|again|undo|revert|mistake|i said|i asked|i meant|why did)\b"
    r"|n['\u2019]t\b"
)
_AGREEING = {
    *("ok", "okay", "yes", "yep", "sure", "thanks", "thank", "you", "great", "good", "perfect"),
    *("nice", "looks", "that", "it", "is", "s", "works", "go", "on", "ahead", "continue", "please"),
    *("do", "commit", "push", "and", "now", "lgtm", "done", "cheers", "very", "much", "all", "a"),
    *("lot", "right", "exactly", "this"),
}
_SHARED_TERMS, _SHARE_OF_A_REQUEST = 3, 0.2


@dataclass(frozen=True)
class Lead:
    conversation: SavedConversation
    kind: Literal["corrected", "not_used", "named"]
    """`named` is one that the user chose, though nothing shows what went wrong in it."""
    start: int = 0
    """The step of the request that it turns on."""
    weight: float = 0
    """The likelier to give a case, the higher."""

    @property
    def case_id(self) -> str:
        """From the request and its first correction, so a fork or a later day gives the same."""
        said = [text for step, text in self.conversation.requests if step >= self.start]
        telling = said[: 2 if self.kind == "corrected" else 1]
        return f"chat-{text_digest(' '.join(telling))[:8]}"


def lead_in(saved: SavedConversation, names: set[str], description: str) -> Lead | None:
    """`names` are those by which the skill, or one of a plug-in's skills, is loaded."""
    requests = saved.requests
    if any(f"{name}/SKILL.md" in path for name in names for path in saved.changed):
        return None  # it was about the skill, and did not use it
    loads = [step for name, step in saved.skills.items() if name in names]
    if not loads:
        return _wanted(saved, names, description)
    start = max((step for step, _ in requests if step < min(loads)), default=requests[0][0])
    later = [text for step, text in requests if step > start and set(words(text)) - _AGREEING]
    if _asks_for_it(dict(requests)[start], names) and start != requests[0][0]:
        earlier = max(step for step, _ in requests if step < start)
        return Lead(saved, "not_used", earlier, weight=3)  # it loaded only once it was told to
    if not later:
        return None
    corrections = sum(bool(_CORRECTS.search(text)) for text in later[:3])
    return Lead(saved, "corrected", start, weight=2 + corrections if corrections else 0.5)


def _wanted(saved: SavedConversation, names: set[str], description: str) -> Lead | None:
    own, called = terms_of(description), [terms_of(name.replace("-", " ")) for name in names]
    for step, text in saved.requests:
        if _asks_for_it(text, names) or re.match(rf"[/$](?:{_either(names)})\b", text):
            earlier = [before for before, _ in saved.requests if before < step]
            return Lead(saved, "not_used", max(earlier, default=step), weight=3)
    for step, text in saved.requests:
        shared = (asked := terms_of(text)) & own
        is_named = any(terms and terms <= asked for terms in called)
        is_alike = len(shared) >= (2 if is_named else _SHARED_TERMS)
        if is_alike and len(shared) >= _SHARE_OF_A_REQUEST * min(len(asked), len(own)):
            return Lead(saved, "not_used", step, weight=1 + len(shared) / len(own))
    return None


def _asks_for_it(text: str, names: set[str]) -> bool:
    return bool(re.search(rf"(?i)\b(?:{_either(names)})\W{{1,3}}skill\b", text))


def _either(names: set[str]) -> str:
    return "|".join(map(re.escape, sorted(names)))
