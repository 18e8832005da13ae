"""A folder through which any model can be the proposer, and see nothing but the prompts.

    python benchmarks/real/mailbox.py FOLDER           prints the next prompt, once it comes
    python benchmarks/real/mailbox.py FOLDER --reply   first posts standard input as the reply

It prints FINISHED when no more prompts will come.
"""

import sys
import time
from pathlib import Path

_PATIENCE_S = 540


def _post(path: Path, text: str) -> None:
    path.with_suffix(".part").write_text(text, encoding="utf-8")
    path.with_suffix(".part").rename(path)


def _next_number(folder: Path) -> int:
    return 1 + len(list(folder.glob("*.reply")))


def ask(folder: Path, prompt: str) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    reply = folder / f"{_next_number(folder):03d}.reply"
    _post(reply.with_suffix(".prompt"), prompt)
    while not reply.exists():
        time.sleep(0.2)
    return reply.read_text(encoding="utf-8")


def close(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _post(folder / f"{_next_number(folder):03d}.prompt", "FINISHED")


def _serve(folder: Path, is_replying: bool) -> str:
    prompt = folder / f"{_next_number(folder):03d}.prompt"
    if is_replying:
        if not prompt.exists():
            return "No prompt is waiting for a reply. Run this again without --reply."
        _post(prompt.with_suffix(".reply"), sys.stdin.read())
        return _serve(folder, False)
    deadline = time.monotonic() + _PATIENCE_S
    while not prompt.exists():
        if time.monotonic() > deadline:
            return "No prompt has come yet. Run this again without --reply."
        time.sleep(0.5)
    return prompt.read_text(encoding="utf-8")


if __name__ == "__main__":
    print(_serve(Path(sys.argv[1]), "--reply" in sys.argv[2:]))
