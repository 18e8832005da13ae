import pytest

from skillratchet.base.reasoning import without_reasoning


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Oslo? No.</think>\n\nBergen",
        "<think>\n\n</think>Bergen",
        "<Thinking>Oslo?</Thinking> Bergen",
        '<thinking mode="deep">Oslo?</thinking>Bergen',
        "<reasoning>Oslo?</reasoning>Bergen",
        "<seed:think>Oslo?</seed:think>Bergen",
        "<thinking_process>Oslo?</thinking_process>Bergen",
        "<thought-process>Oslo?</thought-process>Bergen",
        "<chain_of_thought>Oslo?</chain_of_thought>Bergen",
        "<inner_monologue>Oslo?</inner_monologue>Bergen",
        "Thinking...\nOslo?\n...done thinking.\n\nBergen",
        "analysisOslo?assistantfinalBergen",
        "<analysis>Oslo?</analysis>Bergen",
        "<analysis>Oslo?</analysis>\n<reflection>Oslo!</reflection>\nBergen",
        "<think>Hm</think><Reflection>Oslo?</Reflection>Bergen",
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


@pytest.mark.parametrize(
    "reply",
    [
        "<analysis>The disk is full.</analysis>",
        "Here it is:\n<analysis>The disk is full.</analysis>\nLet me know if that helps.",
        "<analysis>The disk is full.</analysis>\n<fix>Empty it.</fix>",
        "Web:\n<analysis>It is full.</analysis>\nMail:\n<analysis>It is down.</analysis>",
        "<analysis>The disk is full, and",
        "Write it so:\n```\n<analysis>Why</analysis>\nWhat\n```",
        "<thought_leader>Ada</thought_leader> spoke.",
    ],
)
def test_a_section_that_is_the_answer_stays(reply):
    assert without_reasoning(reply) == reply


def test_a_section_before_a_tagged_answer_is_reasoning():
    answer = "<answer>Bergen</answer>"
    assert without_reasoning(f"<analysis>Oslo?</analysis>\n{answer}") == answer


@pytest.mark.parametrize(
    "piece",
    [
        "<analysis>",
        "<reason>a</reason>",
        "a <think> b ",
        "<think>a</think>",
        '"',
        ' "\\',
        "`",
        "<a:",
    ],
)
def test_hostile_text_takes_no_long_time(piece):
    """Most would take minutes if the time grew with the square of the length."""
    text = piece * (300_000 // len(piece))
    assert without_reasoning(f"{text}\n\n</think>Bergen").endswith("Bergen")
