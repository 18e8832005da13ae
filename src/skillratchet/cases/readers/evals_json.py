"""The reader of skill-creator's `evals.json`.

Its schema has only sentences for expectations. Models and people write objects there too, and those
become checks where their meaning is sure.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.base.tables import column_key
from skillratchet.cases.readers.own_format import FOREIGN, foreign_checks, own_case
from skillratchet.cases.readers.reader import CaseReader, CaseRecord, as_list
from skillratchet.contracts.cases import Case
from skillratchet.trials.attachments import place_of

Check = dict[str, Any]

_LISTS = (
    *("rubric", "expectations", "assertions", "expected_behavior", "expected_behaviors"),
    *("criteria", "success_criteria", "scorers", "graders"),
)
_UNSUPPORTED = re.compile(
    r"input_files|setup_script|fixtures?|(must|should|forbidden|required)_\w+"
)
_SUPPORTED = ("should_trigger", "forbidden_skills")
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
_KINDS = {
    **dict.fromkeys(("contains", "contains_all", "output_contains"), "contains"),
    **dict.fromkeys(("regex", "regex_match", "matches_regex"), "regex"),
    **dict.fromkeys(("equals", "exact_match"), "exact"),
    **{kind: kind for kind in ("file_exists", "file_contains")},
}


class SkillCreatorReader(CaseReader):
    @staticmethod
    def places(skill: Path) -> list[Path]:
        return [skill / "evals" / "evals"]

    def recognises(self, entry: CaseRecord) -> bool:
        values, document = entry.values, self.document
        if dig(document, "skill_name") is not None:
            return True
        if any(_listed(values.get(key)) for key in ("expectations", "assertions")):
            return True
        if values.keys() >= {"query", "expected_behavior"} and "expected" not in values:
            return True
        has_marks = any(key in values for key in ("expected_output", "expectations", "assertions"))
        is_listed = dig(document, "evals") is not None
        return document is not None and "prompt" in values and (has_marks or is_listed)

    def case_of(self, entry: CaseRecord) -> Case:
        values = entry.values
        case = own_case(values)
        checks = list(case.checks)
        in_rubric = [{"kind": "rubric", "expected": line} for line in case.rubric]
        problems = [
            f"the key `{key}`"
            for key, value in values.items()
            if value and key not in _SUPPORTED and _UNSUPPORTED.fullmatch(key)
        ]
        if not all(isinstance(name, str) for name in _listed(values.get("files"))):
            problems.append("`files` that are not paths")
        stated = [item for key in _LISTS for item in _listed(values.get(key))]
        for item in [*stated, *foreign_checks(values)]:
            try:
                check = _check(item)
            except ValueError:  # a number that JSON does not have
                check = None
            if check is None:
                problems.append(f"the assertion {clip(repr(item))}")
            elif check not in checks and check not in in_rubric:
                checks.append(check)
        return replace(
            case,
            checks=tuple(checks),
            prompt=_prompt(case),
            unsupported=(*problems, *(p for p in case.unsupported if not p.startswith(FOREIGN))),
            unread=tuple(key for key in case.unread if key not in _LISTS),
            format="skill-creator",
        )


def _listed(value: Any) -> list[Any]:
    return [item for item in as_list(value) if item not in (None, "", [], {})]


def _prompt(case: Case) -> str | None:
    """The input with its files listed beneath, as skill-creator does. None if it names them."""
    places = list(dict.fromkeys(map(place_of, case.files)))
    named = (rf"(?<![\w/\\.-])(?:\./)?{re.escape(place)}(?![\w-]|\.\w)" for place in places)
    if not case.input.strip() or all(re.search(name, case.input, re.ASCII) for name in named):
        return None
    return f"{case.input}\n\nInput files: {', '.join(places)}"


def _check(item: object) -> Check | None:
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
        is_sure = sentence and (plain not in _KINDS or len(sentence.split()) > 2)
        return {"kind": "rubric", "expected": sentence} if is_sure else None
    if plain not in _KINDS or item.keys() - _NOTES - operands:
        return None
    check = _programmatic(_KINDS[plain], {key: item[key] for key in operands})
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
