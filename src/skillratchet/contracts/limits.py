"""Ceilings on input, set far above real use so that a runaway file is refused quickly."""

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
