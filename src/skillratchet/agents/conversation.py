"""Conversations: several messages of the user, sent to one agent in one folder."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.transcript import Message, concatenated, entry_for


def converse(agent: Agent, task: AgentTask, turns: Sequence[str] = ()) -> AgentOutput:
    """Do the task, and then send each of the user's later `turns`, all within one time-out.

    A turn that ends in an error, a refusal or a time-out is the last. With no `turns`, the agent
    gets the task as it is.
    """
    if not turns:
        return _checked(agent.run(task))
    messages, outputs = task.messages, list[AgentOutput]()
    first = replace(task, request={**task.request, "messages": messages})
    with agent.conversation(first) as send:
        deadline = time.monotonic() + task.timeout_s
        outputs.append(_checked(send(first)))
        for turn in turns:
            last, left_s = outputs[-1], deadline - time.monotonic()
            if last.error is not None or last.timed_out or last.refused:
                break
            reply = {"role": "assistant", "content": last.text}
            messages = [*messages, reply, {"role": "user", "content": turn}]
            later = replace(task, request={**task.request, "input": turn, "messages": messages})
            if left_s > 0:
                outputs.append(_checked(send(replace(later, timeout_s=left_s))))
            else:
                outputs.append(AgentOutput(timed_out=True))
    return _joined(outputs, turns)


def _checked(output: object) -> AgentOutput:
    if not isinstance(output, AgentOutput):
        raise TypeError(f"the agent gave a {type(output).__name__}, not an AgentOutput")
    return output


def _joined(outputs: Sequence[AgentOutput], turns: Sequence[str]) -> AgentOutput:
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
