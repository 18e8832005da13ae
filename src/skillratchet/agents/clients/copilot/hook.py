"""A hook that lets Copilot CLI run a skill's script. Its own rules know only a program's name.

Usage: python -m skillratchet.agents.clients.copilot.hook FOLDER SKILL...
"""

import json
import sys
from pathlib import Path

from skillratchet.agents.clients.script_rights import allows


def main() -> None:
    asked, (folder, *skills) = json.load(sys.stdin), map(Path, sys.argv[1:])
    if allows(asked["toolArgs"].get("command", ""), Path(asked["cwd"]), folder, skills):
        json.dump({"permissionDecision": "allow"}, sys.stdout)


if __name__ == "__main__":
    main()
