"""Reading the keys that give a case a world and a conversation, such as `setup` and `user`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skillratchet.base.canonical import storable, well_formed
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.reader import Record, in_a_cell, items_in
from skillratchet.contracts.cases import Case

_LATER_TURNS = ("turns", "follow_ups", "followups", "follow_up")
WORLD_KEYS = ("context", "setup", "mocks", "user", *_LATER_TURNS)
_TEXT_OF_A_TURN = ("content", "prompt", "input", "message", "text", "user")
_OF_A_CHOICE = {"when", "reply", "error", "description", "schema"}
_USUAL_TURNS, _MOST_TURNS = 5, 50


class _UnreadableError(Exception):
    """Holds a phrase for the part of a case that cannot be run."""


def with_its_world(case: Case, values: Record) -> Case:
    """A key that cannot be run as it is written is named in `unsupported`.

    One that plainly means something else, such as `user: alice` or `turns: 3`, goes in `unread`.
    """
    given = {key: in_a_cell(values[key]) for key in WORLD_KEYS if text_of(values.get(key)).strip()}
    other = [key for key, value in given.items() if _means_something_else(key, value)]
    given = {key: value for key, value in given.items() if key not in other}
    problems = list[str]()

    def read(key: str, reader: Callable[[Any], Any]) -> Any:
        try:
            return reader(given[key]) if key in given else None
        except _UnreadableError as problem:
            problems.append(f"`{key}` with {problem}")
            return None

    turns = [turn for key in _LATER_TURNS for turn in read(key, _turns) or ()]
    if turns and not case.input.strip():
        case = replace(case, input=turns.pop(0), written=(None, case.written[1]))
    return replace(
        case,
        context=text_of(values.get("context")).strip(),
        setup=read("setup", _commands) or (),
        mocks=read("mocks", _mocks),
        turns=tuple(turns),
        user=read("user", _user),
        unsupported=(*case.unsupported, *problems),
        unread=(*case.unread, *other),
    )


def _means_something_else(key: str, value: Any) -> bool:
    if key == "user":
        return not isinstance(value, dict | list)
    return key == "turns" and text_of(value).strip().isdigit()


def _commands(value: Any) -> tuple[str, ...]:
    commands = items_in(value)
    if odd := [item for item in commands if not isinstance(item, str) or "\0" in item]:
        raise _UnreadableError(f"{clip(repr(odd[0]), 60)} in the place of a shell command")
    return tuple(well_formed(command).replace("\r\n", "\n") for command in commands)


def _turns(value: Any) -> list[str]:
    """A turn is text, or an object with only the user's text. It has no checks of its own."""
    turns = []
    for item in items_in(value):
        texts = [item]
        if isinstance(item, dict):
            keys = item.keys() - {"role"} if item.get("role") == "user" else item.keys()
            texts = [item[key] if key in _TEXT_OF_A_TURN else None for key in keys]
        if len(texts) != 1 or isinstance(texts[0], dict | list | bool | None):
            raise _UnreadableError(f"{clip(repr(item), 60)} in the place of the user's text")
        turns.append(text_of(texts[0]))
    return [turn for turn in turns if turn.strip()]


def _user(value: Any) -> dict[str, Any]:
    if not text_of(dig(value, "goal")).strip():
        raise _UnreadableError("no `goal`")
    if unknown := sorted(map(str, value.keys() - {"goal", "facts", "max_turns"})):
        raise _UnreadableError(f"the key `{unknown[0]}` beside `goal`, `facts` and `max_turns`")
    most = text_of(value.get("max_turns", _USUAL_TURNS)).removesuffix(".0")
    if not (most.isdecimal() and 1 <= int(most) <= _MOST_TURNS):
        raise _UnreadableError(f"a `max_turns` that is no whole number from 1 to {_MOST_TURNS}")
    facts = storable(value.get("facts") or [])
    return {"goal": text_of(value["goal"]), "facts": facts, "max_turns": int(most)}


def _mocks(value: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(value, dict) or not all(isinstance(t, dict | None) for t in value.values()):
        raise _UnreadableError("another form than {server: {tool: reply}}")
    mocks: dict[str, dict[str, Any]] = storable({n: tools or {} for n, tools in value.items()})
    for server, tools in mocks.items():
        for name in (server, *tools):
            if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
                raise _UnreadableError(f"a name that is not letters, digits, - and _ ({name!r})")
        for tool, reply in tools.items():
            if isinstance(reply, dict) and reply.keys() == {"when", "reply"}:
                tools[tool] = [reply]
            elif _mixes_choices_with_data(reply):
                raise _UnreadableError(f"replies of {tool} that are not all {{when, reply}}")
    return mocks


def _mixes_choices_with_data(reply: Any) -> bool:
    """As with a misspelt `reply`. Data may have a `when` too, but as a time and not an object."""
    items = reply if isinstance(reply, list) else [reply]
    keys = [set(item) if isinstance(item, dict) else set() for item in items]
    is_choice = ["reply" in each and each <= _OF_A_CHOICE for each in keys]
    is_a_rule = any(isinstance(dig(item, "when"), dict) for item in items)
    has_replies = isinstance(reply, list) and any("reply" in each for each in keys)
    return (is_a_rule or has_replies) and not all(is_choice)
