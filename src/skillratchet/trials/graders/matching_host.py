"""The process that patterns, schemas and expressions are matched in.

It takes a pickled request and gives a verdict. It is run as a script, and imports nothing of ours.
"""

import pickle
import re
import signal
import sys
from collections.abc import Callable
from typing import Any


def _search(pattern: str, flags: int, text: str) -> tuple[str, str]:
    return "fits" if re.search(pattern, text, flags) else "misfits", ""


def _validate(schema: dict[str, Any], value: Any) -> tuple[str, str]:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry, so that a `$ref` is never fetched from the network.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())
    try:
        error = next(validator.iter_errors(value), None)
    except Unresolvable as problem:
        return "invalid", f"the schema refers to something outside itself ({problem})"
    except re.error as problem:
        return "invalid", f"its schema has a pattern that is not valid ({problem})"
    if error is None:
        return "fits", ""
    return "misfits", f"{error.json_path[:200]}: {error.message[-200:]}"


def _evaluate(expression: str, names: dict[str, Any]) -> tuple[str, str]:
    """The grader has made sure that the expression reaches only what is given here."""
    plain = (len, any, all, str, int, float, bool, list, dict, set, sum, min, max, sorted, abs)
    given = {"__builtins__": {}, "re": re, **{each.__name__: each for each in plain}, **names}
    try:
        return "fits" if eval(expression, given) else "misfits", ""
    except (LookupError, ValueError, TypeError, AttributeError) as problem:
        return "undecided", repr(problem)


_MATCHERS: dict[str, Callable[..., tuple[str, str]]] = {
    "regex": _search,
    "schema": _validate,
    "expression": _evaluate,
}


def main() -> None:
    while True:
        try:
            limit_s, kind, *arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        if kind == "schema":
            import jsonschema  # noqa: F401 - loaded before the clock starts
        # With no handler, the system ends this process, wherever in a match it is.
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_VIRTUAL, limit_s)
        try:
            verdict = _MATCHERS[kind](*arguments)
        except (RecursionError, ArithmeticError, MemoryError) as problem:
            verdict = "undecided", str(problem) or type(problem).__name__
        except Exception as problem:
            verdict = "invalid", repr(problem)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        sys.stdout.buffer.write(pickle.dumps(verdict))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
