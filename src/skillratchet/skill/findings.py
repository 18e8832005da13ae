"""A problem in a package."""

from dataclasses import dataclass, field

from skillratchet.contracts.model import Notice


@dataclass(frozen=True)
class PackageFinding:
    """Two findings are equal when they are the same problem, wherever it has moved."""

    rule: str
    subject: str
    message: str = field(compare=False)

    def notice(self, remark: str) -> Notice:
        return Notice(code=f"package_{self.rule}", message=f"{self.message}. {remark}")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
