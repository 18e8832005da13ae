"""A promptfoo test within its config, as the prompt and the checks that run it here."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

from jinja2 import ChainableUndefined, Template, TemplateError, meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

from skillratchet.base import limits
from skillratchet.base.json_text import compact_json, dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.promptfoo_assertions import (
    checks_of,
    is_judged,
    javascript_text,
    row_as_test,
)
from skillratchet.cases.readers.promptfoo_handover import can_hand_over, handed_over, prompts_from
from skillratchet.cases.readers.promptfoo_references import (
    LinkedFiles,
    is_reference,
    is_script,
    is_skill,
    name_in,
    suffix_of,
)
from skillratchet.cases.readers.reader import Check, Unsupported, as_list, map_strings, noting
from skillratchet.contracts.cases import Case

_TAG = re.compile(r"\{[{%#]")
_UNCLOSED_TAG = re.compile(r"\{%[^%\n]*$|\{\{[^}\n]*$|\{#[^#\n]*$", re.MULTILINE)
_SHARED_SYNTAX = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.And, nodes.Or, nodes.Not, nodes.Compare),
)

_FRONT_MATTER = re.compile(r"\s*---\s*\n(?:.*\n){0,20}?description:")
_PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_]\w*)")
_FILE_NAME = re.compile(r"[^\s{]+\.(?:txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s|sh)(?::\w+)?")
_SERVICES = ("exec:", "portkey://", "langfuse://", "helicone://")
_SCRIPTED = "\0"
"""Holds the place of a prompt until its script has been run."""
_BUILT_IN = ("env", "_conversation")

_UNSUPPORTED_IN_CONFIG = ("scenarios", "extensions")
_UNSUPPORTED_IN_TEST = ("provider", "providerOutput", "prompts", "assertScoringFunction")
_NOT_PROMPTFOOS = ("assertions", "checks", "files", "hidden_files", "should_trigger")


class Variables:
    """One test's variables. The agent has the skill installed, so one that carries it is blank."""

    blanks_references = True

    def __init__(
        self, shared: dict[str, Any], own: dict[str, Any], linked: LinkedFiles, *, expand: bool
    ) -> None:
        self._linked = linked
        self._written = {
            name: _only_value(name, value, linked) if expand else value
            for name, value in {**shared, **own}.items()
        }
        self.carriers = {
            name
            for name, value in self._written.items()
            if _carries_skill(name, value, is_shared=name not in own)
            or (self.blanks_references and _is_a_skills_page(value))
        }
        self.names = [name for name in self._written if name not in self.carriers]
        self.used_by_assertions = False
        self._values: dict[str, Any] = dict.fromkeys(self.carriers, "")
        self._open: set[str] = set()

    def for_prompt(self, name: str) -> Any:
        if name in _BUILT_IN and name not in self._written:
            raise Unsupported(f"`{name}` in a template")
        if name not in self._values:
            written = self._written[name]
            if name in self._open:
                raise Unsupported(f"the variable `{clip(name)}`, which refers to itself")
            self._open.add(name)
            try:
                self._values[name] = self._filled(written) if isinstance(written, str) else written
            finally:
                self._open.remove(name)
        return self._values[name]

    def filled(self) -> dict[str, Any]:
        return {name: self.for_prompt(name) for name in self._written}

    def for_assertion(self, name: str) -> Any:
        if name in self.carriers:
            raise Unsupported(f"the skill's text, `{clip(name)}`, in an assertion")
        self.used_by_assertions = True
        return self.for_prompt(name)

    def _filled(self, text: str) -> str:
        if is_reference(text):
            is_yaml = suffix_of(text) in (".yaml", ".yml")
            text = compact_json(self._linked.value(text)) if is_yaml else self._linked.text(text)
            text = text.strip()
        text = text.removesuffix("\n")
        known = {name in self._written or name == "env" for name in _PLACEHOLDER.findall(text)}
        if known == {True, False}:
            raise Unsupported(f"the variable {clip(text)!r}, which names one that is not set")
        return render(text, self.for_prompt) if is_template(text) and known != {False} else text


class Config:
    """The settings in the `document` that holds the tests. A bare list of tests has none."""

    options: ClassVar[tuple[str, ...]] = (
        *("prefix", "suffix", "disableDefaultAsserts", "disableVarExpansion", "runSerially"),
        *("disableConversationVar", "provider", "repeat", "timeout", "timeoutMs"),
    )
    """Those that are understood. Our own settings stand in for the last four."""
    variables = Variables

    def __init__(self, document: object, folder: Path) -> None:
        self._document, self._folder = document, folder
        self._for_the_script: list[dict[str, Any]] = []
        """The variables of each test whose prompt a script is to give."""
        self.linked = LinkedFiles(document, folder)

    def complete(self, case: Case, record: dict[str, Any], *, is_row: bool) -> Case:
        """The case with the test's prompt and checks, and with what only promptfoo can run."""
        problems = [
            f"the config's `{key}`" for key in _UNSUPPORTED_IN_CONFIG if dig(self._document, key)
        ]
        try:
            with noting(problems):
                test = row_as_test(record) if is_row else self.linked.without_refs(record)
                case = self._with_test(case, test, problems)
        except (RecursionError, ValueError) as problem:
            problems.append(f"a value in this test ({problem})")
        return replace(case, unsupported=tuple(dict.fromkeys(problems)), format="promptfoo")

    def with_scripted_prompts(self, cases: list[Case]) -> list[Case]:
        """One run of promptfoo gives them all."""
        if not (self.script and self._for_the_script):
            return cases
        prompts = iter(prompts_from(self.script, self._folder, self._for_the_script))

        def asking(case: Case, prompt: str | Unsupported) -> Case:
            if isinstance(prompt, str):
                return replace(case, prompt=prompt)
            return replace(case, prompt=None, unsupported=(*case.unsupported, str(prompt)))

        return [asking(case, next(prompts)) if case.prompt == _SCRIPTED else case for case in cases]

    @cached_property
    def script(self) -> str | None:
        """The script that is the config's only prompt, if one is."""
        match as_list(dig(self._document, "prompts")):
            case [str(source)] | [{"id": str(source)}] if _FILE_NAME.fullmatch(source):
                return source if is_script(source) else None
        return None

    @cached_property
    def _default(self) -> dict[str, Any]:
        return self._mapping(self._document, "defaultTest")

    @cached_property
    def _template(self) -> str | None:
        return _template_of(self.linked.without_refs(dig(self._document, "prompts")), self.linked)

    def _mapping(self, holder: object, key: str) -> dict[str, Any]:
        value = self.linked.inline(dig(holder, key)) or {}
        if not isinstance(value, dict):
            raise Unsupported(f"`{key}` written as {clip(repr(value))}")
        return value

    def _with_test(self, case: Case, test: dict[str, Any], problems: list[str]) -> Case:
        default = self._default
        settings = _merged(default, test)
        options = _merged(self._mapping(default, "options"), self._mapping(test, "options"))
        problems += [f"a test's `{key}`" for key in _UNSUPPORTED_IN_TEST if settings.get(key)]
        problems += [f"`{key}` in a promptfoo test" for key in _NOT_PROMPTFOOS if key in settings]
        problems += [f"the option `{clip(key)}`" for key in options if key not in self.options]
        variables = self.variables(
            self._mapping(default, "vars"),
            test.get("vars") or {},
            self.linked,
            expand=not options.get("disableVarExpansion"),
        )
        inherited = [] if options.get("disableDefaultAsserts") else self.assertions_of(default)
        assertions = inherited + self.assertions_of(test)
        checks, pass_at = self.graded(assertions, settings.get("threshold"), variables, problems)
        criteria = [check for check in checks if check["kind"] == "rubric"]
        if not pass_at and criteria == [
            {"kind": "rubric", "expected": line} for line in case.rubric
        ]:
            checks = [check for check in checks if check not in criteria]  # `rubric` says it all
        with noting(problems):
            prompt = self._prompt(variables, options)
            case = replace(case, prompt=None if prompt == case.input else prompt)
        return replace(case, checks=tuple(checks), pass_at=pass_at)

    def graded(
        self, assertions: list[Any], threshold: object, variables: Variables, problems: list[str]
    ) -> tuple[list[Check], float | None]:
        """The checks, and the share of them that passes, if that is not all."""
        assertions = [item for item in assertions if dig(item, "weight") != 0]  # those always pass
        pass_at, checks = _pass_at(threshold, assertions), list[Check]()
        for item in assertions:
            own = [
                _with_a_bare_name(check)
                for assertion in self._flattened([item], problems)
                for check in self._checks_of(assertion, variables, problems)
            ]
            weight = _weight_of(item) / max(1, len(own)) if pass_at else 1
            checks += own if weight == 1 else [{**check, "weight": weight} for check in own]
        return checks, pass_at

    def _checks_of(self, item: Any, variables: Variables, problems: list[str]) -> list[Check]:
        filled = partial(self.value_of, variables)
        with noting(problems):
            try:
                return checks_of(item, filled)
            except Unsupported:
                if not can_hand_over(item):
                    raise
                return [handed_over(item, self._folder, filled, variables.filled())]
        return []

    def _prompt(self, variables: Variables, options: dict[str, Any]) -> str:
        if self.script:
            self._for_the_script.append(variables.filled())
            return _SCRIPTED
        before, after = (text_of(options.get(key)) for key in ("prefix", "suffix"))
        if self._template is None:
            before, after = (render(text, variables.for_prompt) for text in (before, after))
            return before + _prompt_without_template(variables) + after
        if not (prompt := _prompt_of(before + self._template + after, variables)).strip():
            raise Unsupported("a prompt that is empty once its variables are filled in")
        return prompt

    def assertions_of(self, holder: dict[str, Any]) -> list[Any]:
        """The holder's assertions. A file or a `$ref` may stand for some or all of them."""
        items = as_list(holder.get("assert"))
        loaded = (self.linked.inline(item) if is_reference(item) else item for item in items)
        return [assertion for item in loaded for assertion in as_list(item)]

    def _flattened(self, assertions: list[Any], problems: list[str]) -> Iterator[Any]:
        """Every assertion, with those of sets. Each of a set must hold, or that is noted."""
        for item in assertions:
            if dig(item, "type") != "assert-set":
                yield item
                continue
            inner = [each for each in self.assertions_of(item) if dig(each, "weight") != 0]
            if _pass_at(item.get("threshold"), inner):
                problems.append(f"the `threshold` of {item['threshold']} on an `assert-set`")
            yield from self._flattened(inner, problems)

    def value_of(self, variables: Variables, assertion: dict[str, Any]) -> Any:
        def filled(item: Any) -> Any:
            if is_reference(item):
                file, item = item, self.linked.value(item)
                # promptfoo fills these in for some tests only, by where the tests are kept.
                if isinstance(item, str) and has_tags(item) and not is_judged(assertion):
                    raise Unsupported(f"the template in `{clip(file)}`")
            return render(item, variables.for_assertion) if isinstance(item, str) else item

        value = assertion.get("value")
        return list(map(filled, value)) if isinstance(value, list) else filled(value)


def _merged(default: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return {k: v for part in (default, own) for k, v in part.items() if v not in (None, "")}


def _with_a_bare_name(check: Check) -> Check:
    """promptfoo knows a plug-in's skill as `plugin:skill`."""
    is_of_a_skill = check["kind"] == "skill_used"
    return {**check, "name": check["name"].rpartition(":")[2]} if is_of_a_skill else check


def _weight_of(assertion: object) -> float:
    weight = 1 if (written := dig(assertion, "weight")) is None else written
    if not isinstance(weight, int | float) or weight < 0:
        raise Unsupported(f"an assertion with `weight: {clip(str(weight))}`")
    return weight


def _pass_at(threshold: object, assertions: list[Any]) -> float | None:
    """None if the weighted score reaches `threshold` only when every assertion holds."""
    weights = list(map(_weight_of, assertions))
    if threshold is None or not weights:
        return None
    if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
        raise Unsupported(f"the `threshold` of {clip(str(threshold))} on a total score")
    one_failed = (sum(weights) - min(weights)) / sum(weights)
    has_a_set = any(dig(item, "type") == "assert-set" for item in assertions)
    return threshold if threshold < 1 and (has_a_set or threshold <= one_failed) else None


def _only_value(name: str, value: Any, linked: LinkedFiles) -> Any:
    """A variable's one value. Of a list or a pattern, promptfoo would make several tests."""
    if is_reference(value):
        value = linked.matches(value)
    if not (isinstance(value, list) and value and isinstance(value[0], str)):
        return value
    if len(value) > 1:
        raise Unsupported(f"the variable `{clip(name)}`, whose {len(value)} values are a test each")
    return value[0]


def _is_a_skills_page(value: Any) -> bool:
    return is_reference(value) and bool(re.search(r"skills/.+/references/", name_in(value)))


def _carries_skill(name: str, value: object, *, is_shared: bool) -> bool:
    if not isinstance(value, str):
        return False
    is_named = "skill" in name.casefold()
    if is_reference(value):
        return is_skill(value) or (is_named and is_shared)
    if _FRONT_MATTER.match(value):
        return is_named or is_shared
    return is_named and is_shared and len(value.split()) > 1  # one word is the skill's name


def _template_of(prompts: object, linked: LinkedFiles) -> str | None:
    """The text of a config's only prompt."""
    items = list(prompts) if isinstance(prompts, dict) else as_list(prompts or None)
    sources = [dig(item, "raw") or dig(item, "id") or item for item in items]
    texts = [text for source in sources for text in _texts(text_of(source), linked)]
    if len(texts) > 1:
        raise Unsupported(f"{len(texts)} `prompts` in one config")
    return texts[0] if texts else None


def _texts(source: str, linked: LinkedFiles) -> list[str]:
    if source.startswith(_SERVICES):
        raise Unsupported(f"the prompt `{clip(source)}`")
    if not is_reference(source) and not _FILE_NAME.fullmatch(source):
        return [source]
    texts: list[str] = []
    for file in linked.matches(source):
        text, suffix = linked.text(file), suffix_of(file)
        if suffix == ".txt":
            texts += filter(None, map(str.strip, re.split(r"(?m)^[ \t]*---[ \t]*$", text)))
        elif suffix in (".md", ".j2"):
            texts.append(text)
        elif suffix in (".json", ".yaml", ".yml"):
            texts.append(compact_json(map_strings(linked.value(file), partial(_loaded, linked))))
        else:
            raise Unsupported(f"the prompt `{clip(file)}`")
    return texts


def _loaded(linked: LinkedFiles, text: str) -> str:
    if not is_reference(text):
        return text
    return "" if is_skill(text) else linked.text(text)


def _prompt_of(template: str, variables: Variables) -> str:
    try:
        document = json.loads(template) if template.lstrip().startswith(("[", "{")) else None
    except ValueError:
        document = None
    if document is None:
        text = render(template, variables.for_prompt) if is_template(template) else template
        return text.strip() if variables.carriers else text
    document = map_strings(document, lambda text: render(text, variables.for_prompt))
    if not (isinstance(document, list) and any(dig(message, "role") for message in document)):
        return json.dumps(document, ensure_ascii=False, indent=2)
    match [message for message in document if text_of(dig(message, "content")).strip()]:
        case [{"role": "user", "content": str(content)}]:
            return content
    raise Unsupported("a chat prompt that holds more than the skill and one user's message")


def _prompt_without_template(variables: Variables) -> str:
    """The variable `prompt`, which is promptfoo's default, or else all the variables."""
    names = ["prompt"] if "prompt" in variables.names else variables.names
    texts = {name: text for name in names if (text := text_of(variables.for_prompt(name)).strip())}
    if len(texts) > 1 and variables.used_by_assertions:
        raise Unsupported("variables in assertions, with no `prompts` to say which the agent sees")
    return text_of(list(texts.values()) if len(texts) == 1 else texts)


# promptfoo's Nunjucks templates, as far as Jinja gives them the same meaning.


def render(text: str, value_of: Callable[[str], Any]) -> str:
    """Fills in a template. `value_of` gives a variable that it uses, or raises KeyError."""
    if not has_tags(text):
        return text
    try:
        template, names = _compiled(text)
        values = {}
        for name in names:
            with suppress(KeyError):
                values[name] = _as_in_javascript(value_of(name))
        parts, size = [], 0
        for part in template.generate(values):
            parts.append(part)
            if (size := size + len(part)) > limits.YAML_BYTES:
                raise ValueError("its text is too long")
    except (TemplateError, TypeError, ValueError, AttributeError, SyntaxError) as error:
        raise Unsupported(f"the template {clip(text)!r} ({str(error).rstrip('.')})") from None
    return "".join(parts)


def has_tags(text: str) -> bool:
    return bool(_TAG.search(text))


def is_template(text: str) -> bool:
    """Whether promptfoo would fill it in, which it does not if a tag is never closed."""
    return has_tags(text) and ("endraw" in text or not _UNCLOSED_TAG.search(text))


class _Nunjucks(SandboxedEnvironment):
    """A dot or a bracket gives an item, never a Python attribute: `order.items` is data."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, LoopContext):
            return super().getattr(obj, argument)
        if argument == "length" and isinstance(obj, list | str):
            return len(obj)
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined()

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


class _List(list[Any]):
    def __bool__(self) -> bool:
        return True


class _Object(dict[str, Any]):
    def __bool__(self) -> bool:
        return True


def _as_in_javascript(value: Any) -> Any:
    """The same value, in which an empty list or object is true, as in JavaScript."""
    if isinstance(value, dict):
        return _Object({key: _as_in_javascript(item) for key, item in value.items()})
    return _List(map(_as_in_javascript, value)) if isinstance(value, list) else value


_ENGINE = _Nunjucks(
    undefined=ChainableUndefined, finalize=javascript_text, keep_trailing_newline=True
)
_ENGINE.globals.clear()
_ENGINE.filters = {
    **{name: _ENGINE.filters[name] for name in ("default", "length", "lower", "trim", "upper")},
    "dump": compact_json,
    "join": lambda items, between="": between.join(map(javascript_text, items)),
    "load": json.loads,
    "safe": javascript_text,
}


@lru_cache(maxsize=64)
def _compiled(text: str) -> tuple[Template, list[str]]:
    tree = _ENGINE.parse(text)
    for node in tree.find_all(nodes.Node):
        if isinstance(node, nodes.Filter) and node.name not in _ENGINE.filters:
            raise ValueError(f"it uses the filter `{node.name}`")
        if not _is_shared(node):
            raise ValueError("it does more than fill in, choose and repeat")
    return _ENGINE.from_string(text), sorted(meta.find_undeclared_variables(tree))


def _is_shared(node: nodes.Node) -> bool:
    """Whether the node means the same in Nunjucks as in Jinja."""
    if isinstance(node, nodes.Operand):  # JavaScript would find "1" equal to 1
        is_text = isinstance(node.expr, nodes.Const) and isinstance(node.expr.value, str)
        return is_text and node.op in ("eq", "ne")
    return isinstance(node, (*_SHARED_SYNTAX, nodes.For, nodes.Filter))
