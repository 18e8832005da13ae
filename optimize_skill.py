#!/usr/bin/env python3
"""Runs `optimize-skill` from a checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))
    try:
        import skillratchet.cli.app
    except ModuleNotFoundError as error:
        sys.exit(f"{error.name} is not installed: run `pip install .` in this checkout.")
    skillratchet.cli.main()
