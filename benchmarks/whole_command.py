"""The time and memory of one whole `optimize-skill` command."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

LAUNCHER = Path(__file__).resolve().parent.parent / "optimize_skill.py"


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str


def measure(folder: Path, arguments: Iterable[object]) -> Measured:
    """Run it in the folder. The benchmark ends if the command fails."""
    command = [sys.executable, str(LAUNCHER), *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{command} failed: {out.read()[-2000:]}{err.read()[-2000:]}")
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Measured(seconds, usage.ru_utime + usage.ru_stime, megabytes, out.read())
