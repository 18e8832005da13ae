"""Stands in for a model. It uses the skill's script, and slips on one call in ten."""

import random
import re
import runpy
import time
from pathlib import Path

SLIP_RATE = 0.1
PAUSE_S = 0.05  # so that a night lasts long enough to watch


def answer(request):
    time.sleep(PAUSE_S)
    skill = Path(request["skill_dir"])
    steps = (skill / "SKILL.md").read_text(encoding="utf-8")
    formats = (skill / "references/formats.md").read_text(encoding="utf-8")
    # Each version, case and trial has its own luck, and every reader gets the same figures.
    luck = random.Random(f"{steps}{formats}{request['input']}{request['trial']}")
    if luck.random() < SLIP_RATE:
        return "I am not sure which date that is."
    normalize = runpy.run_path(str(skill / "scripts/normalize.py"))["normalize"]
    return normalize(request["input"], re.findall(r"^- `(.+)`", formats, re.MULTILINE))
