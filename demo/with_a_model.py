"""The same night with a real local language model. Usage: with_a_model.py [FOLDER]"""

from pathlib import Path

from steps import enter, night, prepare

SKILL, TITLE = "shop-faq", "# Shop facts\n\n"

if __name__ == "__main__":
    enter(SKILL, "demo-llm")
    last = Path(SKILL, "SKILL.md").read_text(encoding="utf-8").splitlines(keepends=True)[-1]
    facts = Path("more-facts.md").read_text(encoding="utf-8")
    expert = "You are an expert shop assistant. Read every fact carefully before you answer.\n\n"
    prepare(SKILL, "1-expert", "SKILL.md", TITLE, TITLE + expert, "A persona makes it more exact")
    prepare(SKILL, "2-facts", "SKILL.md", last, last + facts, "Six topics have no facts to go on")
    night(SKILL, jobs=1)
