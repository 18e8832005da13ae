"""A problem in a package."""

from dataclasses import dataclass, field

from skillratchet.contracts.model import Notice


@dataclass(frozen=True)
class PackageFinding:
    """Two findings are equal when they are the same problem, wherever it has moved."""

    rule: str
    subject: str
    message: str = field(compare=False)
    advice: str | None = field(default=None, compare=False)
    """What to do about a finding that is only ever a warning. A fault has none."""

    def notice(self, remark: str) -> Notice:
        """`remark` says why a fault blocks nothing this time."""
        message = f"{self.message}. {self.advice or remark}"
        return Notice(code=f"package_{self.rule}", message=message)


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
