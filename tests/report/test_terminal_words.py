"""Terminal views open with what happened to the cases, and end with a command to paste."""

import re

from tests.support import GAIN, HARM, cli_text

PRIVATE = re.compile(r"task_success_rate|min_delta:|misses by|stopped.by.user|weakness")


def test_each_view_of_an_experiment_by_hand(lab):
    def view(command, *more):
        _, out, _ = cli_text(*lab.args(command, *more), "--format", "text")
        assert not PRIVATE.search(out)
        assert "\x1b" not in out
        return out.splitlines()

    lab.init_with_results(protected={"min_retention": 0.5})
    lab.do("stage", "--candidate-root", lab.edit(), "--hypothesis", "[red]Odd\x1b[2J")
    assert view("decide", "--candidate-id", "c0001", *lab.results(HARM))[:2] == [
        "Rejected c0001. The best version is still the baseline.",
        "Made it 18 points worse.",
    ]
    lab.do("withdraw", "--candidate-id", lab.stage()["candidate_id"], "--reason", "A slip")
    lab.attempt_with_results()
    status = view("status")
    assert status[1] == "Fixed 20 cases but broke 2. That is more than chance would explain."
    assert all(part in "".join(status) for part in ("[red]Odd", "A slip", "18 points worse"))
    assert f"  {lab.do('status')['next_steps'][0]['commands'][0]}" in status
    assert "Nothing was spent" in view("finalize", "--dry-run")[0]
    final = view("finalize", "--output", lab.path(), *lab.results(GAIN, "t"))
    assert final[:2] == ["The improved skill passed the final test.", status[1]]
    assert "Made it 18 points worse." in "".join(view("ledger"))
    assert view("audit")[0].startswith("The record is intact.")
    assert len(lab.do("ledger", "search", "min_delta")["entries"]) == 1
