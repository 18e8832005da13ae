"""Prints each line of standard input as YYYY-MM-DD, or `unknown`."""

import re
import sys
from datetime import datetime
from pathlib import Path

FORMATS = Path(__file__).resolve().parent.parent / "references" / "formats.md"


def normalize(text: str, patterns: list[str]) -> str:
    for pattern in patterns:
        try:
            return datetime.strptime(text.strip(), pattern).date().isoformat()
        except ValueError:
            continue
    return "unknown"


if __name__ == "__main__":
    listed = re.findall(r"^- `(.+)`", FORMATS.read_text(encoding="utf-8"), re.MULTILINE)
    for line in sys.stdin:
        print(normalize(line, listed))
