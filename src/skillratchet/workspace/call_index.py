"""What stays in memory of each call in the journal. Its texts are read when they are asked for."""

import json
import sys
from dataclasses import dataclass

from skillratchet.contracts.calls import JournalEntry, Reply, Role
from skillratchet.skill.secrets import REDACTED
from skillratchet.workspace.segments import Place

_RELEASED_CUT = 100_000


@dataclass(slots=True, kw_only=True, eq=False)
class IndexedCall:
    """The small fields of a `JournalEntry` and of its `Reply`, under the same names."""

    place: Place
    key: str
    role: Role
    metered: bool
    purpose: str
    case_id: str | None
    trial: int | None
    skill_fingerprint: str | None
    harness_fingerprint: str
    agent_fingerprint: str
    attempt: int
    failed: bool
    """Whether it has an `error`."""
    refused: bool
    overran: bool
    crashed: bool
    truncated: bool
    altered: bool
    passed: bool | None
    score: float | None
    tokens: float | None
    cost: float | None
    duration_ms: float | None
    tool_calls: float | None
    """How many."""
    model: str | None
    selected_skill: str | None
    skills_used: tuple[str, ...] | None
    loaded_skill: bool | None
    has_values: bool

    @property
    def passes_a_trial(self) -> bool:
        """Whether it shows that the skill can pass, which a pass without loading it does not.

        A vote on a pair, or one check among several, names no version and passes no trial.
        """
        is_a_trial = self.skill_fingerprint is not None and not self.failed
        return is_a_trial and bool(self.passed) and self.loaded_skill is not False

    @property
    def reply(self) -> Reply:
        """All of it. Each use reads the disk."""
        return JournalEntry.model_validate_json(self.place.read()).reply

    @staticmethod
    def of(entry: JournalEntry, place: Place) -> "IndexedCall":
        reply, skills = entry.reply, entry.reply.skills_used
        return IndexedCall(
            place=place,
            key=entry.key,
            role=entry.role,
            metered=entry.metered,
            purpose=sys.intern(entry.purpose),
            case_id=_shared(entry.case_id),
            trial=entry.trial,
            skill_fingerprint=_shared(entry.skill_fingerprint),
            harness_fingerprint=sys.intern(entry.harness_fingerprint),
            agent_fingerprint=sys.intern(entry.agent_fingerprint),
            attempt=entry.attempt,
            failed=reply.error is not None,
            refused=reply.refused is not None,
            overran=reply.overran,
            crashed=bool(reply.crashed),
            truncated=bool(reply.truncated),
            altered=looks_altered(reply) if reply.altered is None else reply.altered,
            passed=reply.passed,
            score=reply.score,
            tokens=reply.tokens,
            cost=reply.cost,
            duration_ms=reply.duration_ms,
            tool_calls=_tool_call_count(reply),
            model=_shared(reply.model),
            selected_skill=_shared(reply.selected_skill),
            skills_used=None if skills is None else tuple(map(sys.intern, skills)),
            loaded_skill=reply.loaded_skill,
            has_values=bool(reply.values),
        )


def looks_altered(reply: Reply) -> bool:
    """Release 0.1.0 wrote no `altered`. A secret's mark or a full length is all that shows it."""
    texts = reply.output, json.dumps(reply.tool_calls) if reply.tool_calls else ""
    return any(REDACTED in text or len(text) >= _RELEASED_CUT for text in texts)


def _shared(text: str | None) -> str | None:
    return text and sys.intern(text)


def _tool_call_count(reply: Reply) -> float | None:
    tools = reply.tool_calls
    if isinstance(tools, list):
        return reply.tool_call_count or len(tools)
    return tools if isinstance(tools, int | float) else None
