"""Where the third-party data is. Its licences keep it out of this repository."""

import os
from pathlib import Path

TERMINAL_BENCH = "real-results/terminal-bench-trials.csv"


def data_file(name: str) -> Path:
    checkout = Path(__file__).resolve().parent.parent
    return Path(os.environ.get("SKILLRATCHET_TEST_DATA") or checkout.parent / "shared") / name
