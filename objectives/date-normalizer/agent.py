"""Stands in for a model: does what the skill says, which is to run its script."""

import subprocess
import sys
from pathlib import Path


def answer(request):
    script = Path(request["skill_dir"], "scripts", "normalize.py")
    command = [sys.executable, "-I", "-S", str(script)]
    return subprocess.check_output(command, input=request["input"], text=True)
