"""A model's reply without the reasoning that it wrote between tags, such as `<think>`."""

import re

_NAME = (
    r"(?:\w+:)?(?:(?:inner|internal|private|hidden|my|chain[_-]of|step[_-]by[_-]step)[_-]?)?"
    r"(?:think|thinking|thoughts?|reasoning|scratch[_-]?pad|(?<=[_-])monologue)"
    r"(?:[_-]?(?:process|steps?|trace|content|block))?"
)
_OPENING = (
    rf"<{_NAME}(?: [^<>\n]{{0,200}})?>|\[THINK\]|\u25c1think\u25b7|<\|begin_of_thought\|>"
    r"|<\|START_THINKING\|>|<\|channel\|>analysis<\|message\|>|<\|channel>thought"
)
_CLOSING = (
    rf"</{_NAME}\s*>|\[/THINK\]|\u25c1/think\u25b7|<\|end_of_thought\|>"
    r"|<\|END_THINKING\|>|<\|channel\|>final<\|message\|>|<channel\|>"
    r"|\.\.\.done thinking\.|assistantfinal"
)
_TAG = re.compile(rf"(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})", re.IGNORECASE)
_LITERAL = r'```(?s:.*?)```|`[^`\n]++`|(?<![\w\\])"(?:[^"\\\n]|\\.)*+"'
_TOKEN = re.compile(rf"{_LITERAL}|{_TAG.pattern}", re.IGNORECASE)
_IN_A_SENTENCE = re.compile(r"(?<=\w )[^\n]{1,40}?[>\]](?=[ ,.)])")
_PAIR_IN_A_SENTENCE = re.compile(r"\W{0,5}(?:and|or)?\W{0,5}")
_SECTION_NAME = r"(?:self[_-])?(?:analysis|reflection|reason|rationale|deliberation)"
"""A skill may as well ask for one of these as its answer."""
_SECTION = re.compile(
    rf"{_LITERAL}|(?:^[ \t]*+|(?<=>))<(?P<name>{_SECTION_NAME})>"
    rf"(?:(?!</?(?P=name)>)(?s:.))*+</(?P=name)>",
    re.IGNORECASE | re.MULTILINE,
)
_ANSWER_TAG = r"<(?:final\w*|answer|output|response|result)>"
_SIGN_OFF = r"(?:please )?let me know|(?:I )?hope th|feel free|would you like|do you want"
_BLANK = re.compile(r"\s*+")
_ANSWER = re.compile(rf"\s*+(?:{_ANSWER_TAG}|(?!{_SIGN_OFF})[^<])", re.IGNORECASE)


def names_reasoning(text: str) -> bool:
    """Whether the text holds any tag that could mark reasoning."""
    return bool(_TAG.search(text) or re.search(rf"</?{_SECTION_NAME}>", text, re.IGNORECASE))


def without_reasoning(text: str, asked: str = "") -> str:
    """The reply without its thinking, and without sections such as `<analysis>`.

    Such a section is reasoning only where an answer follows it. It stays if the words in `asked`
    name it, or if the reply ends in another of its kind.
    """
    text, wanted = without_thinking(text), set(re.findall(r"\w+", asked.lower()))
    kept, end = list[str](), len(text)
    for section in reversed([found for found in _SECTION.finditer(text) if found["name"]]):
        name, leads_to_another = section["name"].lower(), _BLANK.fullmatch(text, section.end(), end)
        precedes_answer = (kept and leads_to_another) or _ANSWER.match(text, section.end())
        if name in wanted or not precedes_answer:
            wanted.add(name)
        else:
            kept.append(text[section.end() : end])
            end = section.start()
    return "".join([text[:end], *reversed(kept)]).strip() if kept else text


def without_thinking(text: str) -> str:
    """The reply without what stands between tags such as `<think>`.

    A tag in code or in quotation marks is text, and so is one that a sentence only names. Reasoning
    that is never closed runs to the end. Some chat templates put the opening tag into the prompt,
    so reasoning that is never opened runs from the start.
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
    """The first closing tag after `start`."""
    return next((tag for tag in _TAG.finditer(text, start) if tag.lastgroup == "closing"), None)


def _follows_a_word(tag: re.Match[str]) -> bool:
    return tag.string[: tag.start()][-2:].strip().isalnum()
