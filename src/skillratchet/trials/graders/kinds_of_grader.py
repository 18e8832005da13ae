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
        "file_exists": f"{__package__}.files:FileExists",
        "file_contains": f"{__package__}.files:FileContains",
        "tool_used": f"{__package__}.actions:ToolUsed",
        "tool_calls": f"{__package__}.conduct:ToolCalls",
        "trace": f"{__package__}.conduct:Trace",
        "usage": f"{__package__}.conduct:Usage",
        "expression": f"{__package__}.expression:Expression",
        "promptfoo": f"{__package__}.promptfoo_assertion:PromptfooAssertion",
        "skill_used": f"{__package__}.actions:SkillUsed",
    },
    entry_points="skillratchet.graders",
)
