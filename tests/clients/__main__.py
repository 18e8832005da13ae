"""Run a command offline, where the real coding clients talk to a scripted model."""

import argparse
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.clients.offline import offline

parser = argparse.ArgumentParser(prog="python -m tests.clients", description=__doc__)
parser.add_argument(
    "--model",
    type=pkgutil.resolve_name,
    default="tests.clients.reader:follow_the_skill",
    help="a function from a request to a step, as MODULE:NAME",
)
parser.add_argument("program")
parser.add_argument("arguments", nargs=argparse.REMAINDER)
options = parser.parse_args()
try:
    with tempfile.TemporaryDirectory() as root, offline(Path(root), options.model):
        sys.exit(subprocess.run([options.program, *options.arguments]).returncode)
except pytest.skip.Exception as lack:
    sys.exit(str(lack))
