"""A real client as the proposer of a pool, with no script."""

import json

from tests.clients.mock_api import Say, script
from tests.clients.offline import offline
from tests.clients.trials import all_clients
from tests.nights import cases
from tests.pools import adding, fates, pool_world


@all_clients
def test_it_sees_the_failures_and_its_edits_are_proven(make_world, tmp_path, kind):
    world = pool_world(make_world, rows=cases()).begin()
    answer = {"edits": [adding("Know topic2."), adding("Know topic3.")]}
    replies = [Say('{"done": true}'), Say(f"Two causes.\n```json\n{json.dumps(answer)}\n```")]

    def model(request):
        return script(replies[0] if "Know topic2." in request.text else replies[1])(request)

    with offline(tmp_path / "client", model) as api:
        night = world.do("run", "--proposer", kind)
    assert (set(fates(night).values()), night["stop_reason"]) == ({"promoted"}, "proposer_done")
    assert ("trainword0" in str(api.requests), "heldword" in str(api.requests)) == (True, False)
    assert world.do("audit")["intact"]
