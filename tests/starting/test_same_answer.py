"""`start` counts an author's rewordings of one question as one family."""

from skillratchet.workspace.handle import Workspace
from tests.cases.test_shared_answers import FACTS
from tests.starting.project import rows
from tests.support import cli, codes, write


def test_rewordings_are_frozen_as_one_family_and_kept_in_one_split(project):
    facts = [f"{fact} in zone {n}" for n in range(4) for fact in FACTS]
    cases = [{**row, "expected": fact} for row, fact in zip(rows(72), facts * 3, strict=True)]
    write(source := project.root / "cases.json", cases)
    result = cli("start", project.skill, "--agent", "agent.json", "--cases", source, "--yes")
    assert "same_answer" in codes(result)
    assert [size % 3 for size in result["splits"].values()] == [0, 0, 0]
    validation = Workspace(project.workspace).registry.validation
    assert 3 * len({entry.family for entry in validation}) == len(validation)
    assert cli("evaluate", "--workspace", project.workspace)["calls"]
