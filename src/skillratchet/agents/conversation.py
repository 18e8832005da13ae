"""Conversations: several messages of the user, sent to one agent in one folder."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.transcript import Message, concatenated, entry_for

Messages = list[dict[str, str]]
User = Callable[[Messages], str | None]
"""Gives the user's next message in a conversation, or None if they have no more to say."""


def converse(
    agent: Agent, task: AgentTask, turns: Sequence[str] = (), user: User | None = None
) -> AgentOutput:
    """Do the task, send each of the later `turns`, and then let the `user` go on.

    All of that has one time-out, which stands still while the user thinks. A turn that ends in an
    error, a refusal or a time-out is the last. With neither, the agent gets the task as it is.
    """
    if not turns and not user:
        return _checked(agent.run(task))
    dialogue, sent = _Dialogue(list(task.messages), iter(turns), user), list[str]()
    request = {**task.request, "messages": task.messages}
    task = replace(task, request=request, ask_user=dialogue.answer if user else None)
    with agent.conversation(task) as send:
        deadline = time.monotonic() + task.timeout_s
        outputs = [_checked(send(task))]
        while not _has_ended(outputs[-1]) and (turn := dialogue.turn_after(outputs[-1].text)):
            sent.append(turn)
            request = {**task.request, "input": turn, "messages": list(dialogue.messages)}
            if (left_s := deadline + dialogue.paused_s - time.monotonic()) > 0:
                outputs.append(_checked(send(replace(task, request=request, timeout_s=left_s))))
            else:
                outputs.append(AgentOutput(timed_out=True))
    return _joined(outputs, sent, dialogue.messages[1:])


@dataclass
class _Dialogue:
    messages: Messages
    """All that was said, up to the user's latest message."""
    turns: Iterator[str] = field(repr=False)
    user: User | None
    paused_s: float = 0

    def turn_after(self, reply: str) -> str | None:
        if (turn := next(self.turns, None)) is None:
            return self.answer(reply)
        self._note(reply, turn)
        return turn

    def answer(self, said: str) -> str | None:
        """What the user says to a reply, or to a question in the middle of a turn."""
        started = time.monotonic()
        answer = self.user and self.user([*self.messages, {"role": "assistant", "content": said}])
        self.paused_s += time.monotonic() - started
        if answer:
            self._note(said, answer)
        return answer or None

    def _note(self, said: str, answer: str) -> None:
        self.messages += [
            {"role": "assistant", "content": said},
            {"role": "user", "content": answer},
        ]


def _has_ended(output: AgentOutput) -> bool:
    return output.error is not None or output.timed_out or bool(output.refused)


def _checked(output: object) -> AgentOutput:
    if not isinstance(output, AgentOutput):
        raise TypeError(f"the agent gave a {type(output).__name__}, not an AgentOutput")
    return output


def _joined(outputs: Sequence[AgentOutput], turns: Sequence[str], said: Messages) -> AgentOutput:
    """The last turn's reply and ending, with the work and the usage of all."""

    def each(field: str) -> list[Any]:
        return [getattr(output, field) for output in outputs]

    skills = _union([output.skills or output.skills_used for output in outputs])
    models = [name for name in each("model") if name]
    # A turn with tokens and no cost leaves the whole cost unknown, so that it is estimated.
    is_priced = all(output.cost is not None or not output.tokens for output in outputs)
    values = {name: value for own in each("values") for name, value in (own or {}).items()}
    joined = {
        "truncated": any(each("truncated")),
        "tokens": _total(each("tokens")),
        "cost": _total(each("cost")) if is_priced else None,
        "model": models[-1] if models else None,
        "models": _union([*each("models"), models if len(set(models)) > 1 else None]),
        "selected_skill": next(filter(None, each("selected_skill")), None),
        "skills_used": skills,
        "resources_loaded": _union(each("resources_loaded")),
        "tool_calls": _tool_calls(outputs),
        "denials": concatenated(each("denials")),
        "observations": concatenated(each("observations")),
        "trajectory": _trajectory(outputs, turns),
        "earlier_turns": said or None,
        "values": values or None,
        "log": "".join(each("log")),
    }
    return AgentOutput(**{**dict(outputs[-1]), **joined})


def _total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _union(lists: Sequence[list[str] | None]) -> list[str] | None:
    names = concatenated(lists)
    return names and list(dict.fromkeys(names))


def _tool_calls(outputs: Sequence[AgentOutput]) -> Any:
    """A list, unless some turn gave only a count."""
    transcripts = [output.transcript for output in outputs]
    if any(each.call_count and not each.calls for each in transcripts):
        return _total(each.call_count or len(each.calls) for each in transcripts)
    return concatenated([output.tool_calls for output in outputs])


def _trajectory(outputs: Sequence[AgentOutput], turns: Sequence[str]) -> list[Any]:
    """Each turn's steps, after the user's message and before the reply, unless they hold those."""
    entries = []
    for turn, output in zip([None, *turns], outputs, strict=False):
        said = {(message.role, message.text) for message in output.transcript.messages}
        if turn is not None and ("user", turn) not in said:
            entries.append(entry_for(Message(role="user", text=turn)))
        entries += concatenated([output.trajectory]) or []
        if output.text and ("assistant", output.text) not in said:
            entries.append(entry_for(Message(text=output.text)))
    return entries
