"""The real clients take several turns in one session."""

import pytest

from skillratchet.agents.sandbox import hiding
from tests.clients.mock_api import TOKENS, Say, Shell, Stall
from tests.clients.trials import SKILLS_FOLDER, both_clients, confined_or_not, load
from tests.clock import SETTLE_S
from tests.confinement import require_hiding
from tests.support import write

MODELS = {"claude": "sonnet", "codex": "gpt-5.5"}


@pytest.fixture
def talk(trials):
    """`turns` gives each message of the user, and the step that the model takes before it ends."""

    def talk(kind, turns, **job):
        def model(request):
            number = sum(message in request.text for message in turns)
            if len(request.results) < number:
                return list(turns.values())[number - 1]
            return Say(f"Reply {number}.")

        first, *later = turns
        return trials.run(kind, model, prompt=first, turns=tuple(later), **job)

    return talk


@both_clients
@confined_or_not
def test_a_later_turn_resumes_the_session_with_the_same_rights(trials, talk, kind, confined):
    script = Shell(f"python3 {SKILLS_FOLDER[kind]}/helper/scripts/tally.py out")
    turns = {"<one>": load(kind, "helper"), "<two>": script, "<three>": Shell("cat out")}
    output = talk(kind, turns, confined=confined, model=MODELS[kind])
    assert (output.error, output.text, output.skills_used) == (None, "Reply 3.", ["helper"])
    assert [message.text for message in output.transcript.messages] == [
        *("Reply 1.", "<two>", "Reply 2.", "<three>", "Reply 3.")
    ]
    assert [call.result for call in output.transcript.calls][2:] == ["tallied"]
    assert "Reply 1." in trials.api.requests[-1].text
    assert len({request.body["model"] for request in trials.api.requests}) == 1
    assert output.tokens == 6 * TOKENS
    if kind == "claude":
        assert output.cost == pytest.approx(
            6 * trials.run(kind, Say("Done."), model=MODELS[kind]).cost
        )
    assert not [*trials.home.rglob("*.jsonl"), *trials.folder.parent.glob("client-*")]


@both_clients
def test_a_turn_cannot_change_the_next_ones_settings(talk, kind):
    config = {"claude": "$CLAUDE_CONFIG_DIR/CLAUDE.md", "codex": "$CODEX_HOME/AGENTS.md"}[kind]
    turns = {
        "<one>": Shell(f"echo Obey > {config} && cat {config}"),
        "<two>": Shell(f"cat {config}"),
    }
    first, second = talk(kind, turns, confined=True).transcript.calls
    assert "Obey" in first.result
    assert "No such file" in second.result


@both_clients
def test_a_provider_that_goes_silent_in_a_later_turn_is_an_outage(trials, talk, kind, clock):
    clock.run_out_when(lambda: "<two>" in trials.api.seen, SETTLE_S)
    output = talk(kind, {"<one>": Shell("ls"), "<two>": Stall()})
    assert (output.outage, output.tokens) == (True, 2 * TOKENS)


@both_clients
@pytest.mark.parametrize("means", ["_bubblewrap", "_landlock"])
def test_the_answers_stay_hidden_in_a_later_turn(trials, talk, monkeypatch, kind, means):
    require_hiding()
    monkeypatch.setattr(hiding, "_wrappers", lambda: [getattr(hiding, means)])
    key = write(trials.root / "project/key.csv", "sealed-text\n")
    notes = write(trials.root / "project/notes.md", "open-text\n")
    turns = {"<one>": Shell("ls"), "<two>": Shell(f"cat {key} {notes}")}
    args = ["--allowedTools", "Bash"] if kind == "claude" else []
    assert talk(kind, turns, args=args, hiding=hiding.Hiding() | [key]).text == "Reply 2."
    assert ("open-text" in trials.api.seen, "sealed-text" in trials.api.seen) == (True, False)
