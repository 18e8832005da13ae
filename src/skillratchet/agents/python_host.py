"""The process that a Python agent lives in: a JSON line in, a JSON line out.

It is run as a script, and imports nothing of ours. Usage: python_host.py FOLDER TARGET SECONDS
"""

import faulthandler
import importlib
import importlib.util
import inspect
import json
import os
import sys
import traceback
from typing import Any


def _load(base: str, target: str) -> Any:
    place, _, name = target.rpartition(":")
    os.chdir(base)
    sys.path.insert(0, base)
    if not place.endswith(".py"):
        return getattr(importlib.import_module(place), name)
    path = os.path.join(base, place)
    sys.path.insert(0, os.path.dirname(path))
    spec = importlib.util.spec_from_file_location("skillratchet_agent", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def _answer(function: Any, line: str) -> str:
    folder, request = json.loads(line)
    try:
        os.chdir(folder)
        value = function(request)
        if inspect.iscoroutine(value):
            value = importlib.import_module("asyncio").run(value)
        return json.dumps({"value": value})
    except Exception as error:
        traceback.print_exc()
        return json.dumps({"error": f"{type(error).__name__}: {error}"})


def main() -> None:
    # The agent may print or read as it likes, so the protocol moves off the standard streams.
    with open(os.dup(0)) as requests, open(os.dup(1), "w") as replies:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        base, target, load_timeout_s = sys.argv[1:]
        # If loading hangs, the log then shows where.
        faulthandler.dump_traceback_later(0.9 * float(load_timeout_s))
        function = _load(base, target)
        faulthandler.cancel_dump_traceback_later()
        host = os.getpid()
        print("{}", file=replies, flush=True)
        for line in requests:
            answer = _answer(function, line)
            if os.getpid() != host:  # a fork's answer would be taken for the next call's
                os._exit(0)
            print(answer, file=replies, flush=True)


if __name__ == "__main__":
    main()
