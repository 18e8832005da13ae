"""Which column of a plain table is which. What cannot be told safely is asked for."""

from collections import Counter
from dataclasses import dataclass, replace

from skillratchet.contracts import limits
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.formats.numbers import BLANKS, read_number
from skillratchet.formats.tables import Table, column_key
from skillratchet.importers import columns
from skillratchet.importers.columns import ALIASES, ARM_COLUMNS, find_column
from skillratchet.importers.interface import Request, choose_arm, invalid

_LABELS = ("name", "description")
_MAY_BE_RUN_STATUS = ("status", "result", "outcome")


@dataclass(frozen=True)
class Layout:
    at: dict[str, int]
    """Each role's position."""
    arm: str | None
    arm_at: int | None = None
    wide: bool = False
    guessed: str | None = None
    """The verdicts' column, if its name could mean something else."""
    input_is_label: bool = False
    """Whether a column such as `name` stands in for the input."""


def layout_of(table: Table, request: Request) -> Layout:
    layout = _layout_of(table, request)
    position = layout.at.get("input")
    is_label = position is not None and column_key(table.header[position]) in _LABELS
    return replace(layout, input_is_label=is_label)


def _layout_of(table: Table, request: Request) -> Layout:
    header, selection = table.header, request.selection
    at = _roles(table, request)
    score = find_column(header, ["score"])
    guessed = None
    if selection.pass_column is None:
        if selection.pass_at is not None and score is not None:
            at["passed"] = score
        elif "passed" in at and column_key(header[at["passed"]]) in _MAY_BE_RUN_STATUS:
            guessed = header[at["passed"]]
            if score is not None and len({row[at["passed"]] for row in table.rows}) == 1:
                raise _unsure(request, [guessed, header[score]])
    if "passed" not in at:
        return _wide_layout(table, at, request)
    arm_at = _arm_column(table, at, request)
    arm = None if arm_at is None else choose_arm((row[arm_at] for row in table.rows), request)
    return Layout(at, arm, arm_at, guessed=guessed)


def _roles(table: Table, request: Request) -> dict[str, int]:
    header, selection = table.header, request.selection
    twice = [key for key, n in Counter(map(column_key, header)).items() if key and n > 1]
    if twice:
        raise invalid(request.source, f"two columns are named {twice[0]!r}. Rename or remove one")
    at = {
        role: n for role, names in ALIASES.items() if (n := find_column(header, names)) is not None
    }
    for role, name in (("id", selection.id_column), ("passed", selection.pass_column)):
        if name is not None:
            at[role] = _required(header, name, request)
    if "id" not in at and "input" not in at:
        raise invalid(
            request.source,
            f"no column of {join_truncated(header, 12)} is `case_id`. Name it with --id-column",
        )
    # Numbers may be only row positions. Then a column that describes each case says what it is.
    if "input" not in at and all(row[at["id"]].isdigit() for row in table.rows):
        for name in ("prompt", *_LABELS):
            if (position := find_column(header, [name])) is not None and position != at["id"]:
                pairs = {(row[at["id"]], row[position]) for row in table.rows}
                if len(pairs) == len(dict(pairs)) and len(set(dict(pairs).values())) > 1:
                    return {**at, "input": position}
    return at


def _required(header: list[str], name: str, request: Request) -> int:
    found = header.index(name) if name in header else find_column(header, [name])
    if found is None:
        raise invalid(
            request.source, f"it has no column {name!r}, only {join_truncated(header, 30)}"
        )
    return found


def _unsure(request: Request, choices: list[str]) -> Refusal:
    return Refusal(
        "ambiguous_results",
        f"{request.source} has no `passed` column. If one of "
        f"{join_truncated(map(repr, choices), 12)} says which cases passed, name it with "
        "--pass-column, with --pass-at if it holds scores.",
        kind="column",
        choices=choices,
    )


def _holds_verdicts(table: Table, position: int) -> bool:
    cells = {row[position] for row in table.rows}
    return all(map(columns.is_verdict, cells)) and any(
        columns.verdict(c) is not None for c in cells
    )


def _wide_layout(table: Table, at: dict[str, int], request: Request) -> Layout:
    def is_arm(position: int) -> bool:
        if request.arm and column_key(request.arm) == column_key(table.header[position]):
            return True
        if request.selection.pass_at is None:
            return _holds_verdicts(table, position)
        return is_numeric([row[position] for row in table.rows])

    others = [(n, name) for n, name in enumerate(table.header) if name and n not in at.values()]
    arms = [name for n, name in others if is_arm(n)]
    if not arms:
        raise invalid(
            request.source,
            f"no column of {join_truncated(table.header, 12)} is `passed` or holds only passes "
            "and fails. Name one with --pass-column, with --pass-at if it holds scores",
        )
    # A lone column of true and false may as well be `failed` or `timed_out`.
    if len(arms) == 1 and request.arm is None and column_key(arms[0]) != "score":
        raise _unsure(request, [name for _, name in others])
    arm = choose_arm(arms, request)
    return Layout({**at, "passed": table.header.index(arm)}, arm, wide=len(arms) > 1)


def _arm_column(table: Table, at: dict[str, int], request: Request) -> int | None:
    """The column named, or one with the arm asked for, or one that tells equal ids apart."""
    if request.selection.arm_column:
        return _required(table.header, request.selection.arm_column, request)
    named = [
        n
        for name in (*ARM_COLUMNS, "model")
        if (n := find_column(table.header, [name])) is not None
    ]
    others = [n for n in range(len(table.header)) if n not in at.values()]
    if request.arm is not None:
        wanted = request.arm.strip().casefold()
        for position in (*named, *others):
            if any(row[position].casefold() == wanted for row in table.rows):
                return position
        if not named:
            raise invalid(
                request.source, f"no column holds the arm {request.arm!r}. Leave the arm flag out"
            )
    varied = [n for n in named if len({row[n] for row in table.rows}) > 1]
    key = [at[role] for role in ("id", "input", "trial") if role in at]
    if varied and len({tuple(row[n] for n in key) for row in table.rows}) < len(table.rows):
        return varied[0]
    return named[0] if request.arm is not None else None


def is_numeric(cells: list[str]) -> bool:
    """Whether the filled cells are all numbers of a size that a measurement could have."""
    filled = [cell for cell in cells if cell.casefold() not in BLANKS]
    try:
        return bool(filled) and all(abs(read_number(c, ".")) <= limits.MAGNITUDE for c in filled)
    except ValueError:
        return False
