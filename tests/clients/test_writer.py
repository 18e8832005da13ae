"""A real client as the writer of `cases grow`."""

import json

from tests.cases.grow.garden import Garden, tasks
from tests.clients.mock_api import Say, script
from tests.clients.offline import offline
from tests.clients.trials import all_clients


@all_clients
def test_one_call_drafts_a_batch_and_one_vets_it(tmp_path, kind):
    garden = Garden(tmp_path)
    reply = Say(f"Here they are.\n```json\n{json.dumps({'cases': tasks(0, 5)})}\n```")
    with offline(tmp_path / "client", script(reply)) as api:
        result = garden.grow(to=8, writer=kind)
    assert (result.written, result.calls, result.stop_reason) == (5, 2, "reached")
    assert "Write 7 new test cases" in str(api.requests)
