"""What a judge is shown of a real client's work."""

import json

from skillratchet.trials.blinding import Blindfold
from tests.clients.mock_api import Shell
from tests.clients.test_work import DONE
from tests.clients.trials import SKILLS_FOLDER, both_clients, load, skill


@both_clients
def test_a_judge_sees_the_ends_of_results_and_no_trace_of_the_skill(trials, kind):
    place = SKILLS_FOLDER[kind]
    steps = [
        load(kind, "helper"),
        Shell(f"cat {trials.folder}/{place}/helper/references/notes.md"),
        Shell(f"python3 {place}/helper/scripts/tally.py out && ls -a"),
        Shell("seq 1500"),
    ]
    blindfold = Blindfold(place, {"helper": skill("helper")}, {})
    shown = blindfold.output(trials.run(kind, *steps, DONE), {})
    script, count = shown.tool_calls
    assert script["input"] == {"command": "python3 scripts/tally.py out && ls -a"}
    assert count["result"].split()[-1] == "1500"
    told, top = json.dumps(shown.to_json()), place.partition("/")[0]
    assert [word for word in ("helper", "SKILL.md", "Notes", top) if word in told] == []
    assert top in blindfold.places_in(trials.folder)
