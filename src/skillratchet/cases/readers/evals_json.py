"""The reader of skill-creator's `evals.json`.

Its schema has only sentences for expectations. Models and people write objects there too, and those
become checks where their meaning is sure.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.base.tables import column_key
from skillratchet.cases.readers.case_parts import CaseParts, tool_named
from skillratchet.cases.readers.own_format import FOREIGN, files_of, foreign_checks, own_case
from skillratchet.cases.readers.patterns import from_go_or_dotnet
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseRecord,
    Check,
    Unsupported,
    as_list,
    has_input,
    noting,
)
from skillratchet.contracts.cases import Case
from skillratchet.trials.attachments import is_sent, place_of, sent_to

_LISTS = (
    *("rubric", "expectations", "assertions", "expected_behavior", "expected_behaviors"),
    *("criteria", "success_criteria", "scorers", "graders"),
)
_UNSUPPORTED = ("setup_script", "fixture", "fixtures")
_DEMAND = re.compile(r"(?:must|should|forbidden|required)(?:_\w+)?|expected_(?:keywords|tools)")
_OF_TEXT = re.compile(r"(?<![a-z])(?:contains?|keywords|strings|substrings|terms|phrases|words)$")
_OF_PATTERNS = re.compile(r"_(?:match|regex|regexes)$")
_UNCLEAR = re.compile(r"_(?:patterns?|files?|skills?|exist|env|any|one_of)$")
"""A pattern may be a regular expression or a habit, and a file may be an input or a result."""
_SUPPORTED = ("should_trigger", "forbidden_skills")
_READ = ("input_files", "skills", "skill")
_SENTENCES = ("description", "criterion", "assertion", "expectation", "statement", "check")
_VALUES = ("value", "values", "pattern", "expected")
_PATHS = ("path", "file")
_OPERANDS = {
    *_VALUES,
    *_PATHS,
    *("command", "script", "code", "regex", "patterns", "terms", "keywords", "min", "max"),
}
_NOTES = {"text", "type", "name", "id", "category", "weight", "ignore_case", *_SENTENCES}
_JUDGED = ("llm", "llm_judge", "llm_rubric", "judge", "rubric")
KINDS = {
    **dict.fromkeys(
        ("contains", "contains_all", "output_contains", "content_contains"), "contains"
    ),
    **dict.fromkeys(("regex", "regex_match", "matches_regex", "content_regex"), "regex"),
    **dict.fromkeys(("equals", "exact_match"), "exact"),
    **{kind: kind for kind in ("file_exists", "file_contains")},
}


class SkillCreatorReader(CaseReader):
    kinds: ClassVar = KINDS

    @staticmethod
    def places(skill: Path) -> list[Path]:
        return [skill / "evals" / "evals"]

    def recognises(self, entry: CaseRecord) -> bool:
        is_demanding = has_input(entry.values) and any(map(_is_a_sure_demand, entry.values))
        return self._is_an_eval(entry) or (is_demanding and "assert" not in entry.values)

    def _is_an_eval(self, entry: CaseRecord) -> bool:
        values, document = entry.values, self.document
        if dig(document, "skill_name") is not None:
            return True
        if any(_listed(values.get(key)) for key in ("expectations", "assertions")):
            return True
        if values.keys() >= {"query", "expected_behavior"} and "expected" not in values:
            return True
        has_marks = any(key in values for key in ("expected_output", "expectations", "assertions"))
        if document is not None and "prompt" in values and any(map(_is_a_demand, values)):
            return True
        is_listed = dig(document, "evals") is not None
        return document is not None and "prompt" in values and (has_marks or is_listed)

    def case_of(self, entry: CaseRecord) -> Case:
        values = entry.values
        case = own_case(values)
        checks = list(case.checks)
        in_rubric = [{"kind": "rubric", "expected": line} for line in case.rubric]
        problems = [f"the key `{key}`" for key in _UNSUPPORTED if values.get(key)]
        names, contents = files_of(_listed(values.get("input_files")), problems)
        names = tuple(name if is_sent(name) else sent_to(name, place_of(name)) for name in names)
        case = replace(case, files=(*case.files, *names), contents=(*case.contents, *contents))
        demands = list(filter(_is_a_demand, values))
        for key in demands:
            with noting(problems):
                checks += _demanded(key, _listed(values[key]))
        stated = [item for key in _LISTS for item in _listed(values.get(key))]
        for item in [*stated, *foreign_checks(values)]:
            try:
                check = _check(item, self.kinds)
            except ValueError:  # a number that JSON does not have
                check = None
            if check is None:
                problems.append(f"the assertion {clip(repr(item))}")
            elif check not in checks and check not in in_rubric:
                checks.append(check)
        owners = values.get("skills") or values.get("skill") or dig(self.document, "skill_name")
        return replace(
            case,
            checks=tuple(checks),
            prompt=_prompt(case),
            unsupported=(*problems, *(p for p in case.unsupported if not p.startswith(FOREIGN))),
            unread=tuple(key for key in case.unread if key not in (*_LISTS, *_READ, *demands)),
            owners=tuple(map(text_of, _listed(owners))),
            format=case.format
            if case.expected and not self._is_an_eval(entry)
            else "skill-creator",
        )


def _listed(value: Any) -> list[Any]:
    return [item for item in as_list(value) if item not in (None, "", [], {})]


def _is_a_demand(key: str) -> bool:
    return key not in _SUPPORTED and bool(_DEMAND.fullmatch(key))


def _is_a_sure_demand(key: str) -> bool:
    """Among our own keys, one such as `should_refuse` may be only a note."""
    return _is_a_demand(key) and (key.startswith("must") or bool(_OF_TEXT.search(key)))


def _demanded(key: str, items: list[Any]) -> list[Check]:
    """A key such as `must_not_contain` or `must_have`. Unless it says text, a judge reads it."""
    parts, negate = (
        CaseParts("", "", Path()),
        bool(re.search(r"^forbidden|_(not|never|avoid)", key)),
    )
    if items and (_UNCLEAR.search(key) or not all(type(item) in (str, int) for item in items)):
        raise Unsupported(f"the key `{key}`")
    for item in map(text_of, items):
        if _OF_TEXT.search(key):
            parts.says(item, negate=negate)
        elif _OF_PATTERNS.search(key):
            parts.matches(from_go_or_dotnet(item), f"matches: {item}", negate=negate)
        elif key.endswith("_tools"):
            parts.calls(tool_named(item), negate=negate)
        else:
            demand = key.replace("_", " ")
            if not key.startswith(("must", "should")):
                demand = "does not show this" if negate else "shows this"
            parts.add("rubric", "", expected=f"The response {demand}: {item}")
    return parts.checks


def _prompt(case: Case) -> str | None:
    """The input with its files listed beneath, as skill-creator does. None if it names them."""
    places = list(dict.fromkeys([*map(place_of, case.files), *dict(case.contents)]))
    named = (rf"(?<![\w/\\.-])(?:\./)?{re.escape(place)}(?![\w-]|\.\w)" for place in places)
    if not case.input.strip() or all(re.search(name, case.input, re.ASCII) for name in named):
        return None
    return f"{case.input}\n\nInput files: {', '.join(places)}"


def _check(item: object, kinds: dict[str, str]) -> Check | None:
    """An expectation as a check, or None if its meaning is not sure."""
    if not isinstance(item, dict):
        return {"kind": "rubric", "expected": text_of(item)}
    kind = column_key(text_of(item.get("type")))
    plain = re.sub(r"(?<![a-z])not_", "", kind)
    operands = {key for key in item.keys() & _OPERANDS if text_of(item[key])}
    sentence = _sentence(item)
    if kind in _JUDGED and operands == {"value"}:
        return {"kind": "rubric", "expected": text_of(item["value"])}
    if not operands:
        # Under a type like `not_contains`, a word or two is the text to look for, or a label.
        is_sure = sentence and (plain not in kinds or len(sentence.split()) > 2)
        return {"kind": "rubric", "expected": sentence} if is_sure else None
    if plain not in kinds or item.keys() - _NOTES - operands:
        return None
    check = _programmatic(kinds[plain], {key: item[key] for key in operands})
    if check is None or (plain != kind and isinstance(check.get("expected"), list)):
        return None  # "not all of them" or "none of them"
    extras = {"negate": plain != kind, "ignore_case": item.get("ignore_case"), "label": sentence}
    return check | {key: value for key, value in extras.items() if value}


def _sentence(item: dict[str, Any]) -> str:
    said = [item[key] for key in _SENTENCES if isinstance(item.get(key), str) and item[key].strip()]
    name = text_of(item.get("name"))
    return text_of(item.get("text")) or ": ".join(said) or (name if " " in name else "")


def _programmatic(kind: str, operands: dict[str, Any]) -> Check | None:
    """A check that needs no judge, or None if the operands do not fit its kind."""
    names = {**dict.fromkeys(_VALUES, "expected"), **dict.fromkeys(_PATHS, "path")}
    if kind == "file_exists":
        names["value"] = "path"
    if kind != "regex":
        del names["pattern"]  # it may be plain text or a regular expression
    given = {names.get(key, key): value for key, value in operands.items()}
    wanted = {"file_exists": {"path"}, "file_contains": {"path", "expected"}}.get(
        kind, {"expected"}
    )
    texts = [t for v in given.values() for t in (_listed(v) if kind == "contains" else [v])]
    if given.keys() != wanted or len(given) != len(operands):
        return None
    if not all(isinstance(text, str) for text in texts):
        return None
    return {"kind": kind, **dict(sorted(given.items()))}
