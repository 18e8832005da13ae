"""Test files rewritten so that they must fail. A runner that still passes has been silenced, as by
code under test that exits or replaces an assertion."""

import ast
import re

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_FALSE_ASSERTIONS = {
    "assertEqual": "0, 1",
    "assertAlmostEqual": "0, 1",
    "assertListEqual": "[0], [1]",
    "assertDictEqual": "{0: 0}, {}",
    "assertIs": "0, None",
    "assertIn": "0, [1]",
    "assertTrue": "False",
    "assertFalse": "True",
    "assertIsNone": "0",
}


def tripped(name: str, source: bytes) -> bytes | None:
    """None if we cannot rewrite it."""
    if _SCRIPT.search(name):
        return source + b'\n;throw new Error("This test file must fail.");\n'
    if not name.endswith(".py"):
        return None
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    tests = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test")
    ]
    for test in tests:
        # It fails only at its end, so code that it calls has the same chance to exit or skip.
        ending = ast.parse(f"if __import__('sys').exc_info()[0] is None: {_failing(test)}").body
        test.body = [ast.Try(body=test.body, handlers=[], orelse=[], finalbody=ending)]
    return ast.unparse(module).encode() if tests else None


def _failing(test: ast.AST) -> str:
    """By the means that the test itself uses."""
    for node in ast.walk(test):
        if isinstance(node, ast.Attribute) and node.attr in _FALSE_ASSERTIONS:
            return f"{ast.unparse(node)}({_FALSE_ASSERTIONS[node.attr]})"
    return "assert 0 == 1"
