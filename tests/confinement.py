"""What the tests do about a machine that cannot hide files exactly, such as a plain container."""

import os

from skillratchet.agents.sandbox.hiding import Hiding
from tests.support import missing, write

_STANDING_IN = "SKILLRATCHET_TEST_HIDES_NOTHING"
# It answers the canary, and runs all else as it is. It is no `sandbox: bubblewrap`.
_STAND_IN = """#!/bin/sh
[ "$1" = --dev-bind ] || { echo "bwrap: this is a stand-in" >&2; exit 1; }
until [ "$1" = -- ]; do shift; done
shift
[ "$4" = canary ] && exec echo hidden
case $1 in */*) [ -x "$1" ] ;; *) command -v "$1" >/dev/null ;; esac && exec "$@"
echo "bwrap: execvp $1: No such file or directory" >&2
exit 1
"""


def stand_in_if_needed(folder, patch):
    """Tests that are not about hiding then run as they would anywhere else."""
    if not Hiding().allows_nesting:
        write(folder / "bwrap", _STAND_IN).chmod(0o755)
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        patch.setenv(_STANDING_IN, "1")


def require_hiding():
    if os.environ.get(_STANDING_IN):
        missing("this machine allows no mount namespace")
