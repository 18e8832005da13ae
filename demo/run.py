"""A whole night on the example skill, whose script really runs. Usage: run.py [FOLDER]"""

from steps import enter, night, prepare

SKILL, FORMATS = "date-normalizer", "references/formats.md"
ISO, SLASHED = "- `%Y-%m-%d`\n", "- `%d/%m/%Y`\n"
IDEAS = [
    (
        "1-layouts",
        FORMATS,
        ISO,
        ISO + "- `%B %d, %Y`\n- `%d.%m.%Y`\n",
        "Two layouts have no pattern",
    ),
    ("2-month-first", FORMATS, SLASHED, "- `%m/%d/%Y`\n", "Slashed dates put the month first"),
    ("3-guess", "SKILL.md", "Never guess.", "Guess if you can.", "Guessing leaves fewer unknowns"),
    ("4-again", FORMATS, SLASHED, "*  `%m/%d/%Y`\n", "Month first, tried again"),
    ("5-careful", "SKILL.md", "Run `python", "Be careful. Run `python", "A reminder cuts slips"),
]

if __name__ == "__main__":
    enter(SKILL, "demo")
    for idea in IDEAS:
        prepare(SKILL, *idea)
    night(SKILL, jobs=4)
