"""The `expression` grader: a line of Python about the reply, as waza's `code` graders have."""

import ast
import re

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import ExpressionGrader
from skillratchet.trials.graders.grader import Grade, Grader, Work
from skillratchet.trials.graders.matching import grade_in_host

_NAMES = {
    *("output", "tool_calls", "duration_ms", "errors", "re", "len", "any", "all", "str", "int"),
    *("float", "bool", "list", "dict", "set", "sum", "min", "max", "sorted", "abs"),
}
_ATTRIBUTES = {
    *(name for kind in (str, list, dict) for name in dir(kind) if not name.startswith("_")),
    *("search", "match", "fullmatch", "findall", "finditer", "sub", "escape", "group", "groups"),
    *re.RegexFlag.__members__,
} - {"format", "format_map"}
"""None of these leads to a module, a frame or a class's insides. A format string could."""


def require_an_expression(source: str) -> None:
    """Raises ValueError, with the cause, unless it keeps to the names that it is given."""
    try:
        nodes = list(ast.walk(ast.parse(source.strip(), mode="eval")))
    except (SyntaxError, ValueError, RecursionError):
        raise ValueError("it is not a Python expression") from None
    names = [node for node in nodes if isinstance(node, ast.Name)]
    known = _NAMES | {name.id for name in names if isinstance(name.ctx, ast.Store)}
    unknown = [name.id for name in names if name.id not in known or "__" in name.id]
    unknown += (n.attr for n in nodes if isinstance(n, ast.Attribute) and n.attr not in _ATTRIBUTES)
    if unknown:
        raise ValueError(f"it uses `{unknown[0]}`, which an expression is not given")


class Expression(Grader):
    settings: ExpressionGrader
    reads_files = reads_rubric = False

    def check_case(self, case: Case) -> None:
        require_an_expression(case.expected)

    def grade(self, work: Work) -> Grade:
        output = work.output
        names = {
            "output": output.text,
            "tool_calls": [{"name": c.name, "arguments": c.input} for c in output.transcript.calls],
            "duration_ms": output.duration_ms or 0,
            "errors": [],  # a trial with one is never graded
        }
        return grade_in_host("expression", work.case.expected.strip(), names)
