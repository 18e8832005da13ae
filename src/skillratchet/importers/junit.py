"""JUnit XML, as pytest and most other test runners write it. Read by its elements, not totals."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import numbers, too_deep
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.tables import column_key, read_number
from skillratchet.importers.collect import name_for
from skillratchet.importers.result_format import (
    Request,
    ResultRow,
    Results,
    as_figure,
    invalid,
    tags_of,
)

_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}))")
_LABELS = ("family", "tags", "input", "expected", "case_id", "model", "trial", "skill_fingerprint")
_CONNECTION = re.compile(r"[\w.]*(?:Connection|RateLimit|Timeout|APIStatus|Authentication)\w*\b")


class _Listing(NamedTuple):
    """One <testcase>. Several can have one name."""

    row: ResultRow
    file: str
    suite: "_Suite"


@dataclass(eq=False)
class _Suite:
    attributes: dict[str, str]
    listed: int = 0

    @property
    def lists_retries(self) -> bool:
        """pytest lists each attempt at a retried test, but counts the test once."""
        stated = _number(self.attributes.get("tests", ""))
        return stated is not None and 0 < stated < self.listed


def read(text: str, request: Request) -> Results:
    named: dict[tuple[str | None, int | None], list[_Listing]] = defaultdict(list)
    labels: dict[str, set[str]] = {"model": set(), "skill_fingerprint": set(), "timestamp": set()}
    skipped = suspect = 0
    seen_when_skipped: dict[str, str] = {}
    for element, suite in _test_cases(text, request.source):
        children = {_tag(child): child for child in element}
        properties = {
            column_key(item.get("name", "")): item.get("value", item.text or "")
            for item in element.iter()
            if _tag(item) == "property"
        }
        if "skipped" in children and not children.keys() & {"error", "failure"}:
            skipped += 1
            seen = (key for key, value in _measures(properties).items() if (value or 0) > 0)
            seen_when_skipped |= dict.fromkeys(seen, f"{request.source}, {element.get('name')}")
            continue
        for key, values in labels.items():
            values.update(filter(None, [properties.get(key) or suite.attributes.get(key)]))
        if "failure" in children:
            suspect += bool(_CONNECTION.match(children["failure"].get("message", "")))
        row = _row(element, suite.attributes, children, properties, request.source)
        file = element.get("file") or suite.attributes.get("file", "")
        named[row.case_id, row.trial].append(_Listing(row, file, suite))
    rows = [row for listings in named.values() for row in _rows_of_name(listings)]
    model, fingerprint, stamp = (", ".join(sorted(values)) or None for values in labels.values())
    return Results(
        tool="junit",
        rows=rows,
        model=model,
        stamp=stamp,
        skill_fingerprint=fingerprint,
        repeats_unnumbered=True,
        seen_when_skipped=seen_when_skipped,
        notices=list(_notices(request.source, skipped, suspect, rows)),
    )


def _rows_of_name(listings: list[_Listing]) -> Iterator[ResultRow]:
    """Tests of one name are separate cases if their files or inputs differ, and else its trials."""
    graded = sum(listing.row.passed is not None for listing in listings)
    tests = defaultdict(list)
    for listing in listings:
        tests[f"{listing.file} {listing.row.input}".strip() if graded > 1 else ""].append(listing)
    for mark, own in tests.items():
        rows = _trials(own)
        if len(rows) > 1 and rows[0].trial is not None:
            raise invalid(rows[0].place, f"two tests have this name and the trial {rows[0].trial}")
        for row in rows:
            yield row._replace(case_id=name_for(row.case_id, mark)) if len(tests) > 1 else row


def _trials(listings: list[_Listing]) -> list[ResultRow]:
    rows = [listing.row for listing in listings]
    suite = listings[0].suite
    if suite.lists_retries and all(listing.suite is suite for listing in listings):
        # An attempt that was retried is written with no failure in it, so it looks like a pass.
        rows = [row for row in rows[:-1] if not row.passed] + rows[-1:]
    graded = [row for row in rows if row.passed is not None]
    # A test is listed again when it errors in set-up or teardown. Its verdict stands.
    return rows if len(graded) > 1 else graded or rows[-1:]


def _notices(source: str, skipped: int, suspect: int, rows: list[ResultRow]) -> Iterator[Notice]:
    uses = Counter(row.case_id for row in rows if row.trial is None)
    if repeated := [name for name, times in uses.items() if times > 1]:
        message = (
            f"{source}: tests that share a name count as trials of one case "
            f"({join_truncated(repeated)}). If they are different tests, give each its own name."
        )
        yield Notice(code="repeated_names", message=message)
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


def _test_cases(text: str, source: str) -> Iterator[tuple[Element, _Suite]]:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    depth = 0
    suite = _Suite({})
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
                suite = _Suite(dict(element.attrib))
            elif event == "end" and tag == "testcase":
                suite.listed += 1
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
) -> ResultRow:
    if not element.get("name"):
        raise invalid(source, "a <testcase> has no name")
    name = _ESCAPE.sub(lambda m: chr(int(m[m.lastindex or 0], 16)), element.get("name", ""))
    name = f"{element.get('classname') or suite.get('name', '')}::{name}"
    passed = False if "failure" in children else None if "error" in children else True
    measures = _measures(properties)
    seconds, trial = _number(element.get("time", "")), _number(properties.get("trial", ""))
    return ResultRow(
        case_id=properties.get("case_id") or name,
        passed=passed,
        trial=None if trial is None else int(trial),
        error=children["error"].get("message", "error") if passed is None else None,
        values=numbers(**{"duration_ms": seconds and round(1000 * seconds, 3), **measures}),
        input=properties.get("input", ""),
        expected=properties.get("expected", ""),
        files=tags_of(properties.get("files")) if measures.get("files") is None else (),
        family=properties.get("family") or None,
        tags=tags_of(properties.get("tags")),
        place=f"{source}, {name}",
        reason="" if passed else _reason(children),
    )


def _reason(children: dict[str, Element]) -> str:
    """Why a test did not pass. An error's message can be bare, so its last line is added."""
    fault = children["failure" if "failure" in children else "error"]
    message, last = fault.get("message", ""), (fault.text or "").strip().rpartition("\n")[2]
    return message if message and "failure" in children else f"{message} {last}".strip()


def _measures(properties: dict[str, str]) -> dict[str, float | None]:
    return {key: _number(as_figure(text)) for key, text in properties.items() if key not in _LABELS}


def _number(text: str) -> float | None:
    try:
        return numbers(value=read_number(text, ".")).get("value")
    except ValueError:
        return None
