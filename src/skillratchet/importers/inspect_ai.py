"""Inspect AI logs, as `.eval` archives or JSON."""

from collections.abc import Iterator
from typing import Any

from skillratchet.base.json_text import dig, numbers, text_of
from skillratchet.base.model import Notice
from skillratchet.base.tables import check_rows
from skillratchet.importers.result_format import (
    Archive,
    Request,
    ResultRow,
    Results,
    invalid,
    is_verdict,
    placeholders,
    tags_of,
    verdict,
)

_GRADES = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
_HEADERS = ("header.json", "_journal/start.json")
_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "reasoning_effort", "reasoning_tokens")
_KEPT = ("id", "epoch", "input", "target", "scores", "error", "model_usage", "metadata")
_TASK = ("files", "choices", "setup")


def is_document(document: object) -> bool:
    return isinstance(dig(document, "eval"), dict) and dig(document, "eval", "task") is not None


def is_archive(archive: Archive) -> bool:
    return any(name in archive.members for name in _HEADERS)


def read_archive(archive: Archive, request: Request) -> Results:
    header = archive.json(next(name for name in _HEADERS if name in archive.members))
    samples = archive.json("summaries.json") if "summaries.json" in archive.members else None
    names = [n for n in archive.members if n.startswith("samples/") and n.endswith(".json")]
    # Summaries cut long text short, which would make different inputs look alike.
    if samples is None or any(_is_abridged(sample) for sample in samples):
        samples = [_slim(archive.json(name)) for name in names] or samples
    elif _share_inputs(samples):
        # Only a whole sample has the files and images that can tell such cases apart.
        whole = {text_of(s["id"]): s for s in (_slim(archive.json(name)) for name in names)}
        samples = [{**sample, "whole": whole.get(text_of(sample["id"]))} for sample in samples]
    return read_document({**header, "samples": samples}, request)


def read_document(log: dict[str, Any], request: Request) -> Results:
    spec = log["eval"]
    if not log.get("samples"):
        raise request.invalid("the log has no samples. Run Inspect with sample logging on")
    # A retried sample is listed again, and its last entry counts.
    samples = {(text_of(s["id"]), s.get("epoch") or 1): s for s in log["samples"]}
    scorers = [name for sample in samples.values() for name in _scores(sample)]
    scorer = request.choose_scorer(scorers) if scorers else None
    templated = placeholders(text_of(log.get("plan")))
    rows = [_row(sample, scorer, templated, request) for sample in samples.values()]
    notices = []
    if log.get("status") != "success":
        rows += list(_never_run(spec, rows, request.source))
        message = (
            f"{request.source}: the run ended with status {log.get('status', 'started')!r}. Its "
            "unfinished samples count as infrastructure failures."
        )
        notices.append(Notice(code="run_incomplete", message=message))
    options = (s.get("options") for s in spec.get("scorers") or [] if s["name"] == scorer)
    grader = f"{scorer} {text_of(next(options, None))}".strip()
    config = spec.get("model_generate_config") or {}
    settings = {key: value for key, value in config.items() if key in _SETTINGS}
    model = text_of(spec.get("model"))
    return Results(
        tool="inspect",
        rows=rows,
        arm=request.choose_arm([model]),
        model=f"{model} {text_of(settings)}".strip() or None,
        grader=scorer and request.grader(grader),
        stamp=text_of(spec.get("eval_id") or spec.get("run_id")) or None,
        notices=notices,
    )


def _is_abridged(sample: dict[str, Any]) -> bool:
    texts = (_input(sample.get("input")), text_of(sample.get("target")))
    return any(len(text) >= 1000 or "..." in text or "removed" in text for text in texts)


def _slim(sample: dict[str, Any]) -> dict[str, Any]:
    return {key: sample.get(key) for key in (*_KEPT, *_TASK, "total_time")}


def _share_inputs(samples: list[dict[str, Any]]) -> bool:
    inputs = {text_of(sample["id"]): _input(sample.get("input")) for sample in samples}
    return len(set(inputs.values())) < len(inputs)


def _scores(sample: dict[str, Any]) -> dict[str, Any]:
    """Values by scorer. A scorer that gives several values offers each as `scorer.key`."""
    found = {}
    for name, score in (sample.get("scores") or {}).items():
        value = dig(score, "value")
        if isinstance(value, dict):
            found.update({f"{name}.{key}": item for key, item in value.items()})
        else:
            found[name] = value
    return found


def _score(value: object, place: str) -> float | None:
    if value is None or isinstance(value, int | float):
        return numbers(value=value).get("value")
    text = text_of(value)
    if text in _GRADES:
        return _GRADES[text]
    if is_verdict(text):
        return numbers(value=verdict(text)).get("value")
    try:
        return numbers(value=float(text)).get("value")
    except ValueError:
        raise invalid(place, f"the score {text[:40]!r} is not C, I, P, N or a number") from None


def _input(value: object) -> str:
    """A sample's input as text, without the messages' random ids or a system message.

    The system message may be the skill itself.
    """
    if not isinstance(value, list):
        return text_of(value)
    parts = []
    for message in value:
        if dig(message, "role") != "system":
            content = dig(message, "content")
            parts += content if isinstance(content, list) else [content]
    return "\n".join(text_of(dig(part, "text") or part) for part in parts)


def _context(sample: dict[str, Any], templated: set[str]) -> str:
    """What a sample puts to the model beside its text, such as metadata that a template names."""
    text = _input(sample.get("input"))
    names = templated | placeholders(text)
    filled = {key: value for key, value in (sample.get("metadata") or {}).items() if key in names}
    choices = sorted(map(text_of, sample.get("choices") or []))
    return text_of([text, choices, sample.get("setup"), text_of(filled)])


def _row(
    sample: dict[str, Any], scorer: str | None, templated: set[str], request: Request
) -> ResultRow:
    place = f"{request.source}, sample {sample['id']}"
    error = sample.get("error")
    value = _scores(sample).get(scorer or "")
    score = None if error else _score(value, place)
    passed = None
    if score is not None:
        partial = value == "P" and request.selection.pass_at is None
        passed = False if partial else request.passes(score, place)
    usage = (sample.get("model_usage") or {}).values()
    totals = {
        name: sum(found)
        for name, key in (("tokens", "total_tokens"), ("cost", "total_cost"))
        if (found := [use[key] for use in usage if use.get(key) is not None])
    }
    seconds, whole = sample.get("total_time"), sample.get("whole") or sample
    return ResultRow(
        case_id=text_of(sample["id"]),
        passed=passed,
        trial=sample.get("epoch") or 1,
        error=text_of(dig(error, "message") or error or "not scored") if passed is None else None,
        values=numbers(score=score, duration_ms=seconds and round(1000 * seconds, 3), **totals),
        input=_input(sample.get("input")),
        files=tuple(map(text_of, whole.get("files") or ())),
        context=_context(whole, templated),
        expected=text_of(sample.get("target")),
        output=text_of(
            dig(sample, "output", "completion") or dig(sample, "scores", scorer or "", "answer")
        ),
        family=text_of(dig(sample, "metadata", "family")) or None,
        tags=tags_of(dig(sample, "metadata", "tags")),
        place=place,
    )


def _never_run(spec: dict[str, Any], rows: list[ResultRow], source: str) -> Iterator[ResultRow]:
    seen = {(row.case_id, row.trial) for row in rows}
    names, epochs = dig(spec, "dataset", "sample_ids") or [], dig(spec, "config", "epochs") or 1
    check_rows(len(names) * epochs, source)
    for name in map(text_of, names):
        for epoch in range(1, epochs + 1):
            if (name, epoch) not in seen:
                yield ResultRow(name, None, epoch, "not run", place=f"{source}, sample {name}")
