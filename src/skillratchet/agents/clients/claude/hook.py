"""A hook that lets Claude Code run a skill's script, in whatever ordinary form it writes that.

It allows a command that runs such a script and otherwise only handles the folder's files. Of any
other it says nothing. The client's deny and ask rules and its guarded files win over a hook.

Usage: python -m skillratchet.agents.clients.claude.hook FOLDER SKILL...
"""

import json
import sys
from pathlib import Path

from skillratchet.agents.clients.script_rights import allows


def main() -> None:
    asked, (folder, *skills) = json.load(sys.stdin), map(Path, sys.argv[1:])
    command, here = asked["tool_input"]["command"], Path(asked["cwd"])
    # Any other mode is one that the user chose.
    if asked["permission_mode"] == "acceptEdits" and allows(command, here, folder, skills):
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        json.dump({"hookSpecificOutput": decision}, sys.stdout)


if __name__ == "__main__":
    main()
