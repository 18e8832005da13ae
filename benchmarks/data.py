"""Where the third-party data is. Its licences keep it out of this repository."""

import os
from pathlib import Path

TERMINAL_BENCH = "real-results/terminal-bench-trials.csv"
AGENT_PROMPTS = "real-results/ai-agents-prompts.csv"
DOTNET_SKILLS = "real-results/dotnet-skills-history.csv"


def data_file(name: str) -> Path:
    checkout = Path(__file__).resolve().parent.parent
    return Path(os.environ.get("SKILLRATCHET_TEST_DATA") or checkout.parent / "shared") / name
