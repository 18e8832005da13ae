"""The transcript, parsed from whatever an agent reports."""

import pytest

from skillratchet.plugins import AgentOutput, Message, ToolCall, Transcript


def test_a_clients_steps_come_back_from_its_output():
    steps = [
        Message(text="Looking.", by_subagent=True),
        ToolCall(name="Bash", input={"command": "ls"}, result="No", failed=True, denied=True),
        Message(text="Go on.", role="user"),
    ]
    fields = Transcript(steps).to_fields()
    assert AgentOutput(**fields).transcript.to_fields() == fields


@pytest.mark.parametrize(
    ("reported", "names", "count", "is_listed"),
    [
        (None, [], None, False),
        ([], [], 0, True),
        (0, [], 0, True),
        (3, [], 3, False),
        ("Read", ["Read"], None, False),
        (["a", {"tool": "b"}, {"function": {"name": "c"}}, None], ["a", "b", "c", ""], 4, True),
    ],
)
def test_odd_tool_calls(reported, names, count, is_listed):
    transcript = Transcript.parse(reported)
    assert [call.name for call in transcript.calls] == names
    assert (transcript.call_count, transcript.lists_calls) == (count, is_listed)


def test_results_are_matched_only_if_each_call_has_one():
    assert [call.result for call in Transcript.parse(["a", "b"], [1, 2]).calls] == [1, 2]
    unmatched = Transcript.parse(["a", "b"], [1])
    assert [call.result for call in unmatched.calls] == [None, None]
    assert unmatched.unmatched_results == [1]
