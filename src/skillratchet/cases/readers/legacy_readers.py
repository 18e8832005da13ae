"""The readers as they were under rules 1 and 2, whose experiments froze a hash of what they read.

Each takes back what today's reader has learnt since, down to the words for what it could not run.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

from skillratchet.base.json_text import compact_json, dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.case_world import WORLD_KEYS
from skillratchet.cases.readers.evals_json import KINDS, SkillCreatorReader
from skillratchet.cases.readers.own_format import OwnReader
from skillratchet.cases.readers.promptfoo import PromptfooReader
from skillratchet.cases.readers.promptfoo_assertions import checks_of, is_judged
from skillratchet.cases.readers.promptfoo_config import Config, Variables
from skillratchet.cases.readers.reader import (
    CaseReader,
    CaseRecord,
    Check,
    Unsupported,
    as_list,
    items_in,
    noting,
)
from skillratchet.contracts.cases import Case

_REFUSED = re.compile(
    r"input_files|setup|setup_script|turns|fixtures?"
    r"|(?!should_trigger$|forbidden_skills$)(must|should|forbidden|required)_\w+"
)
_UNREAD = (
    *WORLD_KEYS,
    "pass_at",
    "timeout_s",
    "unsupported",
    "expected_keywords",
    "expected_tools",
)
_WITH_FLAGS = re.compile(r"\A\(\?[ims]+\)|(?<!\\)\(\?-?i:")


def _as_then(entry: CaseRecord) -> CaseRecord:
    values = {
        k: v for k, v in entry.values.items() if k not in _UNREAD and not _REFUSED.fullmatch(k)
    }
    for key in values.keys() & {"files", "hidden_files"}:
        values[key] = list(map(text_of, items_in(values[key])))
    return replace(entry, record=values)


def _with_unread_keys(case: Case, entry: CaseRecord) -> Case:
    return replace(case, unread=tuple(key for key in WORLD_KEYS if entry.values.get(key)))


class _OwnReader(OwnReader):
    def case_of(self, entry: CaseRecord) -> Case:
        return _with_unread_keys(super().case_of(_as_then(entry)), entry)


class _SkillCreatorReader(SkillCreatorReader):
    kinds: ClassVar = {
        name: kind for name, kind in KINDS.items() if not name.startswith("content_")
    }

    def recognises(self, entry: CaseRecord) -> bool:
        return super().recognises(_as_then(entry))

    def case_of(self, entry: CaseRecord) -> Case:
        values, case = entry.values, super().case_of(_as_then(entry))
        problems = [f"the key `{key}`" for key in values if values[key] and _REFUSED.fullmatch(key)]
        if not all(isinstance(name, str) for name in as_list(values.get("files")) if name):
            problems.append("`files` that are not paths")
        return _with_unread_keys(replace(case, unsupported=(*problems, *case.unsupported)), entry)


class _Variables(Variables):
    blanks_references = False


class _Config(Config):
    options = tuple(name for name in Config.options if not name.startswith("timeout"))
    variables = _Variables
    script = None

    def graded(
        self, assertions: list[Any], threshold: object, variables: Variables, problems: list[str]
    ) -> tuple[list[Check], float | None]:
        checks, filled = list[Check](), partial(self.value_of, variables)
        for assertion in self._all_of(assertions, threshold, problems):
            with noting(problems):
                _require_known(assertion, filled)
                checks += checks_of(assertion, filled)
        return checks, None

    def _all_of(self, assertions: list[Any], threshold: Any, problems: list[str]) -> Iterator[Any]:
        weights = [1 if (weight := dig(item, "weight")) is None else weight for item in assertions]
        if odd := [w for w in weights if not (isinstance(w, int | float) and w > 0)]:
            problems.append(f"an assertion with `weight: {clip(str(odd[0]))}`")
        elif threshold is not None and not _needs_all(threshold, assertions, weights):
            problems.append(f"the `threshold` of {clip(str(threshold))} on a total score")
        for item in assertions:
            if dig(item, "type") == "assert-set":
                yield from self._all_of(self.assertions_of(item), item.get("threshold"), problems)
            else:
                yield item


def _needs_all(threshold: object, assertions: list[Any], weights: list[float]) -> bool:
    if not assertions or threshold == 1:
        return True
    if any(is_judged(item) or dig(item, "type") == "assert-set" for item in assertions):
        return False
    one_failed = (sum(weights) - min(weights)) / sum(weights)
    return isinstance(threshold, int | float) and one_failed < threshold <= 1


def _require_known(assertion: Any, filled: "partial[Any]") -> None:
    name = dig(assertion, "type")
    if name in ("latency", "cost"):
        raise Unsupported(f"the `{name}` assertion")
    if dig(assertion, "transform") is not None:
        return
    if is_judged(assertion) and assertion.get("threshold") is not None:
        raise Unsupported(f"the `threshold` of the `{name}` assertion")
    is_plain = is_judged(assertion) and assertion.get("rubricPrompt") is None
    if is_plain and isinstance(value := filled(assertion), list):
        raise Unsupported(f"the `{name}` assertion with the value {clip(compact_json(value))}")
    if name in ("regex", "not-regex") and _WITH_FLAGS.search(source := text_of(filled(assertion))):
        raise Unsupported(f"the pattern `{clip(source)}` (JavaScript has no such `(?`)")


class _PromptfooReader(PromptfooReader):
    reads_routers = False

    @cached_property
    def config(self) -> Config:
        return _Config(self.document, self.path.parent)


READERS: tuple[type[CaseReader], ...] = (_SkillCreatorReader, _OwnReader, _PromptfooReader)
