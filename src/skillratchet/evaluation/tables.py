"""A measured run as a plain results table."""

from skillratchet.contracts.runs import Run
from skillratchet.formats.tables import escape_formula, write_table


def results_table(run: Run) -> str:
    columns = sorted(
        {name for case in run.cases for t in case.trials.values() for name in t.values}
    )
    rows = [
        [
            escape_formula(case.id),
            str(number),
            "" if trial.passed is None else str(trial.passed).lower(),
            *map(escape_formula, (case.family or "", ";".join(case.tags), trial.error or "")),
            *(str(trial.values.get(name, "")) for name in columns),
            run.skill_fingerprint or "",
        ]
        for case in sorted(run.cases, key=lambda case: case.id)
        for number, trial in case.trials.items()
    ]
    header = [
        "case_id",
        "trial",
        "passed",
        "family",
        "tags",
        "error",
        *columns,
        "skill_fingerprint",
    ]
    return write_table(header, rows, ",")
