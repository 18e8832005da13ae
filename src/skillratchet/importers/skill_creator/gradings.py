"""One run's grading. A model writes the file, so its keys vary."""

from dataclasses import dataclass
from typing import Any

from skillratchet.contracts.errors import join_truncated
from skillratchet.importers import columns
from skillratchet.importers.interface import dig, invalid, numbers, text_of

_LISTS = ("expectations", "assertion_results", "assertions")
_VERDICTS = ("passed", "pass", "met", "verdict", "result", "status", "success")
_TEXTS = ("text", "assertion", "expectation", "criterion", "check", "description", "name", "id")
# The grader's remarks on the reply and on the eval. They decide nothing.
_REMARKS = ("claims", "eval_feedback", "user_notes_summary", "summary", "timing")


@dataclass(frozen=True)
class Grading:
    score: float | None = None
    """The share of expectations that were met, or None if the run has no verdict."""
    wording: tuple[str, ...] = ()
    """The expectations' texts, sorted."""
    binding: bool = True
    """Whether later runs must repeat the wording. Totals beside a list of another form need not."""


def read_grading(document: object, totals: object, place: str) -> Grading:
    """The listed expectations decide. Where there are none, the totals do."""
    stated, standard = _share(totals), dig(document, "expectations")
    if (
        isinstance(standard, list)
        and standard
        and all(dig(i, "passed") is not None for i in standard)
    ):
        items, binding = standard, all("text" in item for item in standard)
    else:
        items, binding = _listed(document, stated is not None, place), stated is None
    if not items:
        return Grading(stated)
    verdicts = [_verdict(item, place) for item in items]
    score = None if None in verdicts else verdicts.count(True) / len(verdicts)
    return Grading(score, wording_of(items), binding)


def wording_of(items: object) -> tuple[str, ...]:
    """The sorted texts of a list of expectations, each plain text or an object."""
    texts = (
        next((item[key] for key in _TEXTS if key in item), "") if isinstance(item, dict) else item
        for item in (items if isinstance(items, list) else [])
    )
    return tuple(sorted(map(text_of, texts)))


def _share(totals: object) -> float | None:
    stated = numbers(**{key: dig(totals, key) for key in ("passed", "total", "pass_rate")})
    if "total" in stated:
        # The aggregator writes a total of 0, and a rate of 0, for a grading that it could not read.
        return stated.get("passed", 0) / stated["total"] if stated["total"] else None
    return rate if 0 <= (rate := stated.get("pass_rate", -1)) <= 1 else None


def _listed(document: object, has_totals: bool, place: str) -> list[dict[str, Any]]:
    """The items of the one list of verdicts, whatever it is called."""
    if not isinstance(document, dict):
        return _items(document)
    lists = {
        key: items
        for key, value in document.items()
        if key not in _REMARKS and (items := _items(value, named=key in _LISTS))
    }
    if known := next((key for key in _LISTS if key in lists), None):
        lists = {known: lists[known]}
    readable = all(_is_readable(item) for items in lists.values() for item in items)
    if has_totals and (len(lists) > 1 or not readable):
        return []
    if len(lists) > 1:
        raise invalid(
            place,
            f"{join_truncated(map(repr, lists))} each hold verdicts. Put those that count under "
            "`expectations`",
        )
    return next(iter(lists.values()), [])


def _items(value: object, *, named: bool = False) -> list[dict[str, Any]]:
    """A list of verdicts. An object keyed by expectation is one too."""
    if isinstance(value, dict):
        value = [
            {"text": key, **item} if isinstance(item, dict) else {"text": key, "passed": item}
            for key, item in value.items()
            if named or isinstance(item, dict)
        ]
    items = value if isinstance(value, list) else []
    graded = any(isinstance(item, dict) and item.keys() & _VERDICTS for item in items)
    return items if graded and all(isinstance(item, dict) for item in items) else []


def _word(item: dict[str, Any]) -> str:
    return text_of(next((item[key] for key in _VERDICTS if key in item), None)).strip()


def _is_readable(item: dict[str, Any]) -> bool:
    return columns.is_verdict(_word(item)) and columns.verdict(_word(item)) is not None


def _verdict(item: dict[str, Any], place: str) -> bool | None:
    if not columns.is_verdict(word := _word(item)):
        raise invalid(place, f"an expectation's verdict is {word[:40]!r}, not true or false")
    return columns.verdict(word)
