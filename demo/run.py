"""A whole night on the example skill, whose script really runs. Usage: run.py [FOLDER]

Each rare layout mends three validation cases, which is too few to prove. The pool proves all six.
"""

from steps import both_nights, enter, morning, prepare

SKILL, FORMATS, ISO = "date-normalizer", "references/formats.md", "- `%Y-%m-%d`\n"
RARE_LAYOUTS = {
    "slashes": ("%Y/%m/%d", "Spreadsheets write 2024/03/09"),
    "dashes": ("%d-%b-%Y", "Databases write 09-Mar-2024"),
    "year-first": ("%Y, %B %d", "Archives write 2024, March 9"),
    "timestamp": ("%Y-%m-%dT%H:%M:%S", "Logs add the time of day"),
    "dots": ("%Y.%m.%d", "Some forms write 2024.03.09"),
    "mail": ("%a, %d %b %Y", "Mail headers shorten the day and the month"),
}
OTHER_IDEAS = [
    ("short-months", FORMATS, "`%d %B %Y`", "`%d %b %Y`", "Months are usually shortened"),
    ("guess", "SKILL.md", "Never guess.", "Guess if you can.", "Guessing leaves fewer unknowns"),
    ("careful", "SKILL.md", "Run `python", "Be careful. Run `python", "A reminder cuts slips"),
]

if __name__ == "__main__":
    enter(SKILL, "demo")
    for name, (layout, hypothesis) in RARE_LAYOUTS.items():
        prepare(SKILL, name, FORMATS, ISO, f"{ISO}- `{layout}`\n", hypothesis)
    for idea in OTHER_IDEAS:
        prepare(SKILL, *idea)
    both_nights(SKILL, "--jobs 4")
    morning(jobs=4)
