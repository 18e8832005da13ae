"""Checkpointing calls, and giving back the ones that were already made."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from skillratchet.contracts.calls import JournalEntry, Reply, Role
from skillratchet.contracts.canonical import canonical, sha256, well_formed
from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.jobs import Job
from skillratchet.skill.secrets import redacted
from skillratchet.workspace.folder import utc_now
from skillratchet.workspace.journal import Journal

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_MOST_KEPT = 100_000
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Call:
    job: Job
    role: Role
    purpose: str
    slot: tuple[object, ...]
    """With the purpose and the agent, this is what makes two calls the same call."""
    case_id: str | None = None
    trial: int | None = None
    skill_fingerprint: str | None = None
    review: Callable[[Reply], Reply] = lambda reply: reply
    """Adds a verdict, or turns a malformed reply into an error, before it is checkpointed."""
    scripts: str = ""
    """For an agent that is not the frozen one: a hash of the programs that it names."""

    @property
    def metered(self) -> bool:
        return self.role not in ("grader", "dispute")

    @cached_property
    def agent_fingerprint(self) -> str:
        return sha256(self.job.agent.to_bytes() + self.scripts.encode())[:16]

    @cached_property
    def key(self) -> str:
        parts = [
            self.role,
            self.purpose,
            self.agent_fingerprint,
            self.case_id,
            self.trial,
            self.slot,
        ]
        return sha256(canonical(parts))[:32]


def secret_variables() -> list[str]:
    """The environment's variables that are named like a credential, and could hold one."""
    named = {name: os.environ[name] for name in filter(_SECRET_NAME.search, os.environ)}
    return [
        name
        for name, value in named.items()
        if len(value) >= (_SHORTEST_SECRET if any(map(str.isdigit, value)) else 12)
        and not os.path.isabs(value)
    ]


def scrubbed(text: str) -> str:
    """Removes what looks like a credential, and the values of such variables."""
    if len(text) < _SHORTEST_SECRET:
        return text
    for name in secret_variables():
        text = text.replace(os.environ[name], "[secret]")
    return redacted(text)


def without_secrets(text: str) -> str:
    """Scrubbed, and cut to a size worth keeping."""
    return scrubbed(well_formed(text)[: 2 * _MOST_KEPT])[:_MOST_KEPT]


def _cleaned(reply: Reply) -> Reply:
    tools = reply.tool_calls
    if tools is not None and (text := without_secrets(raw := json.dumps(tools))) != raw:
        tools = text
    texts = {k: without_secrets(v) for k in ("output", "error", "log") if (v := getattr(reply, k))}
    shown = {name: without_secrets(text) for name, text in reply.shown.items()}
    return reply.model_copy(update={**texts, "tool_calls": tools, "shown": shown})


class CallCache:
    def __init__(self, journal: Journal, harness_fingerprint: str) -> None:
        self.journal, self._harness = journal, harness_fingerprint
        # A later error for a call takes back an earlier reply to it.
        latest = {entry.key: entry.reply for entry in journal.entries}
        self._replies = {key: reply for key, reply in latest.items() if reply.error is None}
        self._models = {
            e.agent_fingerprint: e.reply.model
            for e in journal.entries
            if e.reply.model and e.reply.error is None
        }

    def get(self, call: Call) -> Reply | None:
        return self._replies.get(call.key)

    def put(self, call: Call, reply: Reply, attempt: int) -> tuple[Reply, Refusal | None]:
        """The reply to use, and a refusal if the provider has changed its model."""
        refusal = None
        if reply.model and reply.error is None and call.role in ("agent", "judge"):
            first = self._models.setdefault(call.agent_fingerprint, reply.model)
            if first != reply.model:
                refusal = Refusal(
                    "evaluation_identity_mismatch",
                    f"The provider now reports the model {reply.model!r}, where it reported "
                    f"{first!r} before. Pin the old model, or start a successor with `init "
                    "--from`.",
                    key="model_fingerprint",
                )
                reply = reply.model_copy(update={"error": refusal.message, "retry": False})
        entry = JournalEntry(
            key=call.key,
            role=call.role,
            metered=call.metered and attempt > 0,
            purpose=call.purpose,
            case_id=call.case_id,
            trial=call.trial,
            skill_fingerprint=call.skill_fingerprint,
            harness_fingerprint=self._harness,
            agent_fingerprint=call.agent_fingerprint,
            time=utc_now(),
            attempt=attempt,
            reply=_cleaned(reply),
        )
        self.journal.append(entry)
        # Graders need what the agent really said, so only the stored copy of that is cleaned.
        kept = entry.reply.model_copy(update={"output": reply.output})
        self._replies.pop(entry.key, None)
        if reply.error is None:
            self._replies[entry.key] = kept
        return kept, refusal

    def overrule(self, call: Call, reply: Reply) -> None:
        """Replace what is known of a call, with no new call made."""
        self.put(call, reply, attempt=0)

    def failed_tries(self, call: Call) -> int:
        """How often this call was started afresh and failed."""
        key = call.key
        return sum(
            e.key == key and e.attempt == 1 and bool(e.reply.error) for e in self.journal.entries
        )
