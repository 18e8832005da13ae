"""From three cases to a night on an endpoint, by pasting only what `start` prints."""

import itertools
import json

from tests.cases.grow.garden import task, tasks
from tests.nights import completion, endpoint
from tests.support import codes


def test_every_printed_command_works(project, monkeypatch):
    numbers = itertools.count(3)
    edit = {"op": "add", "path": "SKILL.md", "text": "Be exact."}

    def respond(request):
        asked = request["messages"][-1]["content"]
        if "This is batch" in asked:
            return completion(json.dumps([task(next(numbers)) for _ in range(10)]))
        if "You are improving" in asked:
            return completion(json.dumps({"hypothesis": "Exactness", "edits": [edit]}))
        return completion("No idea.")

    project.with_cases(tasks(0, 3))
    with endpoint(respond) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        first = project.do("start", "skills/helper", "--agent", "openai:small", "--yes")
        assert (len(requests), first["night"]["cost"]) == (1, None)
        assert first["power"]["fewest_repairs"] is None
        assert project.paste(first["next_step"])["cases"] == 3
        assert project.paste(first["grow_steps"][0] + " --to 20")["cases"] == 20
        second = project.paste(first["grow_steps"][1] + " --yes")
        night = project.paste(second["next_step"] + " --max-calls 12")
    assert second["splits"] == {"train": 8, "validation": 0, "test": 12}
    assert "17 of 20 cases (85%) are model-labelled" in second["can_prove"]
    assert [edit["hypothesis"] for edit in night["edits"]] == ["Exactness"]
    assert "no_train_cases" not in codes(night)
