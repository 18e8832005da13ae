"""The three versions that a workspace records."""

TOOL_VERSION = "0.2.0"

FORMAT_VERSION = 1
"""The layout of ledger lines and stored objects."""

RULES_VERSION = 3
"""The rules that new events are made under. `gate.versions` holds these and all earlier ones."""
