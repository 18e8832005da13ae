"""The kinds of grader. To add one, subclass `grader.Grader` in a new file and name it below."""

from skillratchet.agents.registry import KindRegistry
from skillratchet.trials.graders.grader import Grader

GRADERS = KindRegistry[Grader](
    "grader",
    Grader,
    {
        "exact": f"{__package__}.comparing:ExactMatch",
        "contains": f"{__package__}.comparing:Contains",
        "regex": f"{__package__}.comparing:RegexMatch",
        "numeric": f"{__package__}.comparing:LastNumber",
        "json_schema": f"{__package__}.comparing:FitsSchema",
        "command": f"{__package__}.grading_program:GradingProgram",
        "judge": f"{__package__}.rubric_judge:RubricJudge",
        "pairwise": f"{__package__}.pairwise:PairwiseJudges",
        "file_exists": f"{__package__}.comparing:FileExists",
        "file_contains": f"{__package__}.comparing:FileContains",
        "tool_used": f"{__package__}.actions:ToolUsed",
        "skill_used": f"{__package__}.actions:SkillUsed",
    },
    entry_points="skillratchet.graders",
)
