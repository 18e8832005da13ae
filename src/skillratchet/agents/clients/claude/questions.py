"""Answering AskUserQuestion, which Claude Code offers only where someone is there to answer.

It then takes JSON lines on its input, and prints a request for each tool that needs permission.
"""

import json
from collections.abc import Callable
from typing import Any

from skillratchet.agents.process import Responder
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.model_output import json_in

FLAGS = ("--input-format", "stream-json", "--permission-prompt-tool", "stdio")
_NO_ANSWER = "The user did not answer."
_NOT_GRANTED = "This needs approval, and the user has not granted it."


def message_line(text: str) -> str:
    return json.dumps({"type": "user", "message": {"role": "user", "content": text}}) + "\n"


def responder(ask_user: Callable[[str], str | None]) -> Responder:
    """The user answers questions, and grants no tool that a trial would not have without them."""

    def respond(line: str) -> str | None:
        event = json_in(line)
        if dig(event, "type") == "result":
            return None
        if dig(event, "type") != "control_request":
            return ""
        decision: dict[str, Any] = {"behavior": "deny", "message": _NOT_GRANTED}
        if dig(event, "request", "tool_name") == "AskUserQuestion":
            decision = _answered(event["request"]["input"], ask_user)
        response = {"subtype": "success", "request_id": event["request_id"], "response": decision}
        return json.dumps({"type": "control_response", "response": response}) + "\n"

    return respond


def _answered(asked: dict[str, Any], ask_user: Callable[[str], str | None]) -> dict[str, Any]:
    """Several questions are put in one message, and each gets the whole answer."""
    questions = asked["questions"]
    answer = ask_user("\n\n".join(map(_as_text, questions))) or _NO_ANSWER
    answers = {question["question"]: answer for question in questions}
    return {"behavior": "allow", "updatedInput": {**asked, "answers": answers}}


def _as_text(question: dict[str, Any]) -> str:
    options = (
        f"- {text_of(dig(option, 'label'))}: {text_of(dig(option, 'description'))}"
        for option in question.get("options") or []
    )
    return "\n".join([text_of(question["question"]), *options])
