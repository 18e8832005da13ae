"""DeepEval's test runs. A case passes as DeepEval says, unless a metric could not be measured."""

from collections.abc import Iterator
from typing import Any

from skillratchet.base.canonical import text_digest
from skillratchet.base.json_text import dig, numbers, text_of
from skillratchet.base.tables import column_key
from skillratchet.importers.result_format import Request, ResultRow, Results, invalid, tags_of

_LISTS = ("testCases", "conversationalTestCases")
_SPANS = ("agentSpans", "llmSpans", "retrieverSpans", "toolSpans", "baseSpans")
_Record = dict[str, Any]


def is_document(document: object) -> bool:
    keys = ("testRunData", "testRunLink", "conversationalTestCases", "metricsScores")
    return any(dig(document, key) is not None for key in keys)


def read_document(document: _Record, request: Request) -> Results:
    run = document.get("testRunData") or document
    cases = [case for key in _LISTS for case in run.get(key) or []]
    if not cases and "testRunLink" in document:
        raise request.invalid(
            "it holds only a link to the run. Give .deepeval/.latest_run_full.json, or a file from "
            "DEEPEVAL_RESULTS_FOLDER",
        )
    metrics = [metric for case in cases for metric in _metrics(case)]
    scorer = None
    if request.names_a_score:
        scorer = request.choose_scorer(metric["name"] for metric in metrics)
    judges = {text_of(m.get("evaluationModel")) for m in metrics if scorer in (None, m["name"])}
    grader = " judged by ".join(
        filter(None, (scorer or "metrics", ", ".join(sorted(judges - {""}))))
    )
    return Results(
        tool="deepeval",
        rows=[_row(case, scorer, request) for case in cases],
        model=text_of(dig(run, "hyperparameters", "model")) or None,
        grader=request.grader(grader),
        stamp=text_of(run.get("runDuration") or None) or None,
        repeats_unnumbered=True,
        # Every case of one pytest function has that function's name.
        ids_are_labels=True,
    )


def _metrics(case: _Record) -> Iterator[_Record]:
    """The metrics that decide a case: its own and its trace's. One marked flaky decides nothing."""
    trace = case.get("trace") or {}
    owners = [case, trace, *(span for key in _SPANS for span in trace.get(key) or [])]
    for owner in owners:
        yield from (m for m in owner.get("metricsData") or [] if not m.get("flaky"))


def _row(case: _Record, scorer: str | None, request: Request) -> ResultRow:
    place = f"{request.source}, {case.get('name')}"
    metrics = [metric for metric in _metrics(case) if scorer in (None, metric["name"])]
    checks = [*metrics, *([] if scorer else case.get("classifications") or [])]
    errors = [f"{check['name']}: {check['error']}" for check in checks if check.get("error")]
    if not scorer and (unjudged := dig(case, "expectationsData", "error")):
        errors.append(text_of(unjudged))
    passed = None if errors else _verdict(case, metrics if scorer else None, request, place)
    scores = {} if passed is None else {column_key(m["name"]): m.get("score") for m in metrics}
    tokens = numbers(read=case.get("inputTokenCount"), written=case.get("outputTokenCount"))
    seconds = case.get("completionTime")
    usage = {
        "score": next(iter(scores.values())) if len(scores) == 1 else None,
        "tokens": sum(tokens.values()) if tokens else None,
        "cost": case.get("tokenCost"),
        "duration_ms": seconds and round(1000 * seconds, 3),
    }
    files = _files(case)
    text = text_of(case.get("input") or case.get("scenario")) or _turns_of(case, "user")
    for key, name in files.items():
        text = text.replace(key, name)
    bars = sorted({f"{metric['name']} >= {metric.get('threshold')}" for metric in metrics})
    return ResultRow(
        case_id=text_of(dig(case, "metadata", "id") or case.get("name")) or None,
        passed=passed,
        error=next(iter(errors), "not scored") if passed is None else None,
        values=numbers(**{**scores, **usage}),
        input=text,
        files=tuple(files.values()),
        context=text_of([case.get("context"), case.get("userDescription")]),
        expected="\n".join(
            [text_of(case.get("expectedOutput") or case.get("expectedOutcome")), *bars]
        ).strip(),
        output=text_of(case.get("actualOutput")) or _turns_of(case, "assistant"),
        family=text_of(dig(case, "metadata", "family")) or None,
        tags=tags_of(case.get("tags")),
        place=place,
    )


def _verdict(
    case: _Record, chosen: list[_Record] | None, request: Request, place: str
) -> bool | None:
    if chosen is None:
        verdicts = [case.get("success")]
    elif request.selection.pass_at is None:
        verdicts = [metric.get("success") for metric in chosen]
    else:
        scores = [metric.get("score") for metric in chosen]
        verdicts = [None if score is None else request.passes(score, place) for score in scores]
    if not all(isinstance(verdict, bool | None) for verdict in verdicts):
        raise invalid(place, "`success` is not true or false")
    return all(verdicts) if verdicts and None not in verdicts else None


def _turns_of(case: _Record, role: str) -> str:
    turns = case.get("turns") or []
    return "\n".join(text_of(turn.get("content")) for turn in turns if turn.get("role") == role)


def _files(case: _Record) -> dict[str, str]:
    """A name for each image in the input. Its key there is random, and differs in every run."""
    asked = text_of(case.get("input")) + _turns_of(case, "user")
    return {
        key: text_of(dig(image, "url")) or text_digest(text_of(dig(image, "dataBase64")))
        for key, image in (case.get("imagesMapping") or {}).items()
        if key in asked
    }
