"""What the journals of release 0.1.0 did not record."""

import json

from skillratchet.contracts.calls import Reply
from skillratchet.skill.secrets import REDACTED

_RELEASED_CUT = 100_000


def looks_altered(reply: Reply) -> bool:
    """Whether a reply was redacted or cut, for release 0.1.0, which wrote no `altered`."""
    texts = reply.output, json.dumps(reply.tool_calls) if reply.tool_calls else ""
    return any(REDACTED in text or len(text) >= _RELEASED_CUT for text in texts)
