"""Ceilings on input, far above real use so that a runaway is refused, and on what is kept."""

MIB = 1024 * 1024

PACKAGE_FILES = 20_000
PACKAGE_BYTES = 512 * MIB
PACKAGE_DEPTH = 64
DIFF_CELLS = 4 * 10**9
"""Lines before times lines after, among those that a line diff has to align."""

OBJECTIVE_BYTES = 1 * MIB
YAML_BYTES = 32 * MIB
DATA_BYTES = 512 * MIB
"""One report, result file or case file, and all that is unpacked from one archive."""

ZIPPED_WORKSPACE_BYTES = 4096 * MIB

NESTING = 100
YAML_ALIAS_NODES = 1_000_000
"""Values that aliases may add to a YAML document when they are expanded."""

ROWS = 2_000_000
PAIRS = 10**9
MAGNITUDE = 1e18
"""The size of any measured or stated number."""

LOCK_WAIT_S = 30.0

JOURNAL_FILE_BYTES = 40 * 10**6
"""The call that takes a file of the journal to this size is its last. GitHub warns at 50 MB."""

KEPT_CHARACTERS = 100_000
"""Of an agent's text, and of each file that it changed."""
KEPT_FILES = 200
KEPT_CHARACTERS_OF_FILES = 400_000
KEPT_NAME_CHARACTERS = 500
"""Of a path, or of a model's or a skill's name."""
KEPT_BYTES = {
    "trajectory": 200_000,
    "earlier_turns": 200_000,
    "tool_calls": 150_000,
    "observations": 50_000,
    "denials": 20_000,
    "resources_loaded": 20_000,
    "skills_used": 10_000,
    "models": 5_000,
    "log": 10_000,
    "error": 5_000,
    "refused": 5_000,
}
"""Of an agent's other fields. Bytes, here and below, are those of canonical JSON."""
KEPT_CRITERIA_BYTES = 60_000
KEPT_FEEDBACK_BYTES = 10_000
KEPT_CASE_BYTES = {"input": 100_000, "expected": 50_000, "rubric": 50_000}
KEPT_CASES_OBJECT_BYTES = 4 * MIB
