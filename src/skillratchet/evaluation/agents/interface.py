"""What every agent is given, and how its answer is read.

An agent is a function of its settings and a `Task`, and returns a `Reply`. A task holds no
expected answer, and nothing that tells the parent from the candidate but the skill itself.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.canonical import well_formed
from skillratchet.importers.interface import numbers, text_of


@dataclass(frozen=True)
class AgentTask:
    request: dict[str, Any]
    """`input`, and for a case also `case_id`, `trial` and `skill_dir`."""
    folder: Path
    """Fresh, and the agent's working folder."""
    base: Path
    """Where the agent's own files are."""
    timeout_s: float
    routing: bool = False
    """Whether the case asks which skill was selected."""

    @property
    def prompt(self) -> str:
        value = self.request["input"]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def usage(**values: object) -> dict[str, Any]:
    return {name: value for name, value in numbers(**values).items() if value >= 0}


def reply_of(value: object, log: str = "") -> Reply:
    """An object with `output` is a full reply. Anything else is the output itself."""
    fields = value if isinstance(value, dict) and "output" in value else {"output": value}
    output = fields["output"]
    return Reply(
        output=well_formed(output if isinstance(output, str) else json.dumps(output)),
        model=text_of(fields.get("model")) or None,
        selected_skill=text_of(fields.get("selected_skill")) or None,
        tool_calls=json.loads(json.dumps(fields.get("tool_calls")), parse_constant=str),
        log=log,
        **usage(tokens=fields.get("tokens"), cost=fields.get("cost")),
    )


def json_values(text: str) -> list[Any]:
    """The whole text as JSON, or else each of its lines that is."""
    values = []
    for part in (text, *text.split("\n")):
        try:
            values.append(json.loads(part.lstrip("\ufeff")))
        except (ValueError, RecursionError):
            continue
        if part is text:
            break
    return values
