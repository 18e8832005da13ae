"""How many of the suites in public repositories run as they are. It makes no call.

    python -m benchmarks.public_suites CLONE...

A skill counts as running if `check --dry-run` would run four fifths of its cases or more.
"""

import re
import sys
import time
from collections import Counter
from pathlib import Path

import skillratchet
from skillratchet.cases.skill_search import find_skills


def tally(clone):
    """Prints the repository's row, and then what keeps any of its cases from running."""
    skills, running, cases, runnable, causes = 0, 0, 0, 0, Counter()
    began = time.monotonic()
    for skill in find_skills([clone]):
        plan = skillratchet.check(skill, dry_run=True)
        [own] = plan.skills
        faults = [each.message for each in plan.warnings if each.code == "skill_not_checked"]
        if total := own.runnable + len(own.left_out) or len(faults):
            skills += 1
            running += own.runnable >= 0.8 * total
            cases, runnable = cases + total, runnable + own.runnable
            causes.update([re.sub(r"\. [A-Z].*", "", c.reason) for c in own.left_out] or faults)
    seconds = time.monotonic() - began
    print(f"| {clone.name} | {running} of {skills} | {runnable} of {cases} | {seconds:.1f} s |")
    for cause, number in causes.most_common(8):
        print(f"    {number} {cause[:220]}")


if __name__ == "__main__":
    print("| Repository | Skills that run | Cases that run | Time |\n|---|---|---|---|")
    for name in sys.argv[1:]:
        tally(Path(name))
