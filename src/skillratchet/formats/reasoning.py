"""A model's reply without the reasoning that it wrote between tags, such as `<think>`."""

import re

_NAME = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|scratchpad)"
_OPENING = (
    rf"<{_NAME}(?: [^<>\n]{{0,200}})?>|\[THINK\]|\u25c1think\u25b7|<\|begin_of_thought\|>"
    r"|<\|START_THINKING\|>|<\|channel\|>analysis<\|message\|>|<\|channel>thought"
)
_CLOSING = (
    rf"</{_NAME}\s*>|\[/THINK\]|\u25c1/think\u25b7|<\|end_of_thought\|>"
    r"|<\|END_THINKING\|>|<\|channel\|>final<\|message\|>|<channel\|>"
)
_TAG = re.compile(rf"(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})", re.IGNORECASE)
_LITERAL = r'```(?s:.*?)```|`[^`\n]++`|(?<![\w\\])"(?:[^"\\\n]|\\.)*+"'
_TOKEN = re.compile(rf"{_LITERAL}|{_TAG.pattern}", re.IGNORECASE)
_IN_A_SENTENCE = re.compile(r"(?<=\w )[^\n]{1,40}?[>\]](?=[ ,.)])")
_PAIR_IN_A_SENTENCE = re.compile(r"\W{0,5}(?:and|or)?\W{0,5}")


def names_reasoning(text: str) -> bool:
    """Whether one of the tags is anywhere in it."""
    return _TAG.search(text) is not None


def without_reasoning(text: str) -> str:
    """A tag in code or in quotation marks is text, and so is one that a sentence only names.

    Reasoning that is never closed runs to the end. Some chat templates put the opening tag into
    the prompt, so reasoning that is never opened runs from the start.
    """
    kept, start, position = list[str](), 0, 0
    is_never_closed = False
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token.lastgroup == "closing":
            kept, start = [], position
        elif token.lastgroup == "opening":
            closing = None if is_never_closed else _closing(text, position)
            is_never_closed = closing is None
            is_named = _IN_A_SENTENCE.match(text, token.start()) is not None
            if closing:
                between = text[position : closing.start()]
                is_named = _follows_a_word(token) and bool(_PAIR_IN_A_SENTENCE.fullmatch(between))
                position = closing.end()
            elif not is_named:
                position = len(text)
            if not is_named:
                kept.append(text[start : token.start()])
                start = position
    return "".join([*kept, text[start:]]).strip() if start else text


def _closing(text: str, start: int) -> re.Match[str] | None:
    """The first one. If a later one has no opening, the reasoning ran on to there."""
    return next((tag for tag in _TAG.finditer(text, start) if tag.lastgroup == "closing"), None)


def _follows_a_word(tag: re.Match[str]) -> bool:
    return tag.string[: tag.start()][-2:].strip().isalnum()
