import pytest

from skillratchet.formats.reasoning import without_reasoning


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Oslo? No.</think>\n\nBergen",
        "<think>\n\n</think>Bergen",
        "<Thinking>Oslo?</Thinking> Bergen",
        '<thinking mode="deep">Oslo?</thinking>Bergen',
        "<reasoning>Oslo?</reasoning>Bergen",
        "<seed:think>Oslo?</seed:think>Bergen",
        "[THINK]Oslo?[/THINK]Bergen",
        "\u25c1think\u25b7Oslo?\u25c1/think\u25b7Bergen",
        "<|channel|>analysis<|message|>Oslo?<|end|><|channel|>final<|message|>Bergen",
        "It may be Oslo, or not </think> Bergen",
        'It is 5" from Oslo.</think>Bergen',
        "Bergen\n<think>Or is it Oslo",
        "Bergen <think>Or is it Oslo",
        "<think>Oslo?</think>Ber<think>Oslo!</think>gen",
        "<think>Oslo <think>or not</think> Oslo, then.</think>Bergen",
        "<think>I could print ``` and Oslo</think>Bergen",
    ],
)
def test_only_the_answer_is_left(reply):
    assert without_reasoning(reply) == "Bergen"


@pytest.mark.parametrize("reply", ["<think>It must be Oslo", "<think>Oslo</think>", "Oslo</think>"])
def test_reasoning_alone_is_no_answer(reply):
    assert without_reasoning(reply) == ""


@pytest.mark.parametrize(
    "reply",
    [
        " I think so.\n",
        "<thinker>Rodin</thinker>",
        "Strip `<think>` and `</think>` first.",
        "Use this prompt:\n```\n<thinking>\nSteps\n</thinking>\n```\nThen run it.",
        '{"closing": "</think>", "both": "<think>x</think>"}',
        "Such models open with a <think> tag, and then answer.",
        "It goes between <think> and </think> tags.",
    ],
)
def test_an_answer_about_the_tags_stays_whole(reply):
    assert without_reasoning(reply) == reply


@pytest.mark.parametrize("piece", ["a <think> b ", "<think>a</think>", '"', ' "\\', "`", "<a:"])
def test_hostile_text_takes_no_long_time(piece):
    """Most would take minutes if the time grew with the square of the length."""
    text = piece * (300_000 // len(piece))
    assert without_reasoning(f"{text}\n\n</think>Bergen").endswith("Bergen")
