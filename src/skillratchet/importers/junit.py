"""JUnit XML, as pytest and most other test runners write it. Read by its elements, not totals."""

import io
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from skillratchet.contracts import limits
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.model import Notice
from skillratchet.formats.json_text import too_deep
from skillratchet.formats.numbers import read_number
from skillratchet.formats.tables import column_key
from skillratchet.importers.interface import Request, Results, Row, invalid, numbers, tags_of

_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}))")
_LABELS = ("family", "tags", "input", "expected", "case_id", "model", "trial", "skill_fingerprint")
_CONNECTION = re.compile(r"[\w.]*(?:Connection|RateLimit|Timeout|APIStatus|Authentication)\w*\b")


def read(text: str, request: Request) -> Results:
    rows: dict[tuple[str | None, int | None], Row] = {}
    labels: dict[str, set[str]] = {"model": set(), "skill_fingerprint": set(), "timestamp": set()}
    skipped = suspect = 0
    for element, suite in _test_cases(text, request.source):
        children = {_tag(child): child for child in element}
        properties = {
            column_key(item.get("name", "")): item.get("value", item.text or "")
            for item in element.iter()
            if _tag(item) == "property"
        }
        if "skipped" in children and not children.keys() & {"error", "failure"}:
            skipped += 1
            continue
        for key, values in labels.items():
            values.update(filter(None, [properties.get(key) or suite.get(key)]))
        if "failure" in children:
            suspect += bool(_CONNECTION.match(children["failure"].get("message", "")))
        row = _row(element, suite, children, properties, request.source)
        earlier = rows.get((row.case_id, row.trial))
        # pytest lists a test twice when it fails and then errors in teardown. The failure stands.
        if earlier and None not in (earlier.passed, row.passed):
            raise invalid(row.place, "two tests have this name. Give each its own")
        if earlier is None or earlier.passed is None:
            rows[row.case_id, row.trial] = row
    model, fingerprint, stamp = (", ".join(sorted(values)) or None for values in labels.values())
    return Results(
        tool="junit",
        format="junit",
        rows=rows.values(),
        model=model,
        stamp=stamp,
        skill_fingerprint=fingerprint,
        notices=list(_notices(request.source, skipped, suspect)),
    )


def _notices(source: str, skipped: int, suspect: int) -> Iterator[Notice]:
    if skipped:
        message = f"{source}: left out {count(skipped, 'skipped test')}."
        yield Notice(code="skipped_cases", message=message)
    if suspect:
        message = (
            f"{source}: {count(suspect, 'failure')} may be outages, going by their messages. They "
            "count as failures; call the model in a fixture, so that an outage is an error."
        )
        yield Notice(code="possible_outage", message=message)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _test_cases(text: str, source: str) -> Iterator[tuple[Element, dict[str, str]]]:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    depth = 0
    suite: dict[str, str] = {}
    try:
        for event, element in iterparse(
            io.StringIO(text.lstrip()), ("start", "end"), forbid_dtd=True
        ):
            tag = _tag(element)
            depth += 1 if event == "start" else -1
            if depth > limits.NESTING:
                raise too_deep(source)
            if event == "start" and depth == 1 and tag not in ("testsuites", "testsuite"):
                raise invalid(source, f"this is <{tag}>, not JUnit XML with <testsuite>")
            if event == "start" and tag == "testsuite":
                suite = dict(element.attrib)
            elif event == "end" and tag == "testcase":
                yield element, suite
                element.clear()
    except DefusedXmlException:
        raise Refusal(
            "invalid_report",
            f"{source} declares a DOCTYPE or XML entities. JUnit XML needs neither: remove them.",
        ) from None
    except ParseError as error:
        raise invalid(source, f"the XML is cut short or malformed ({error})") from None


def _row(
    element: Element,
    suite: dict[str, str],
    children: dict[str, Element],
    properties: dict[str, str],
    source: str,
) -> Row:
    if not element.get("name"):
        raise invalid(source, "a <testcase> has no name")
    name = _ESCAPE.sub(lambda m: chr(int(m[m.lastindex or 0], 16)), element.get("name", ""))
    name = f"{element.get('classname') or suite.get('name', '')}::{name}"
    passed = False if "failure" in children else None if "error" in children else True
    measures = {key: _number(value) for key, value in properties.items() if key not in _LABELS}
    seconds, trial = _number(element.get("time", "")), _number(properties.get("trial", ""))
    return Row(
        case_id=properties.get("case_id") or name,
        passed=passed,
        trial=None if trial is None else int(trial),
        error=children["error"].get("message", "error") if passed is None else None,
        values=numbers(**{"duration_ms": seconds and round(1000 * seconds, 3), **measures}),
        input=properties.get("input", ""),
        expected=properties.get("expected", ""),
        family=properties.get("family") or None,
        tags=tags_of(properties.get("tags")),
        place=f"{source}, {name}",
    )


def _number(text: str) -> float | None:
    try:
        return numbers(value=read_number(text, ".")).get("value")
    except ValueError:
        return None
