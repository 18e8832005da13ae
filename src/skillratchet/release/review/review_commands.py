"""The `review` commands: freezing a packet, gathering reviews of it, and resolving findings."""

import json
import re
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice, parse
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import decode, lines_of
from skillratchet.contracts.calls import Listener
from skillratchet.contracts.events import Version
from skillratchet.importers.documents import read_document, read_settings
from skillratchet.release import log
from skillratchet.release.panel import NoAnswerError, Panelist, open_panel
from skillratchet.release.review import packet
from skillratchet.release.review.packet import ReviewReader, cleaned
from skillratchet.release.review.review_contracts import (
    Adding,
    Analysis,
    Lens,
    Resolution,
    ReviewBrief,
    ReviewResult,
    ReviewRound,
    ReviewSubmission,
)
from skillratchet.release.review.synthesis import Reviews, invalid, packet_id, summary
from skillratchet.skill.diff import file_changes
from skillratchet.skill.tree import File, Package
from skillratchet.trials.scheduler import Routine
from skillratchet.workspace import outputs
from skillratchet.workspace.handle import Workspace

_CUT_SHORT = re.compile(r"[\s-]*(?:invariant|evidence|consequence|change): +[^\s'\"|>#].* #")


def freeze(
    workspace: Workspace, path: Path, version: str, against: Sequence[str], reopen: Sequence[Lens]
) -> ReviewResult:
    state, reviews = workspace.state, log.fold(workspace, Reviews())
    brief = read_document(ReviewBrief, path, "invalid_review")
    subject, clean = state.version(version), packet.Cleaner(workspace.leak_index)
    designs = _labelled(workspace, [subject, *map(state.version, against)])
    context = packet.context_of(
        brief, clean, [*state.candidates, *(v.fingerprint for v in state.versions())]
    )
    seats = packet.seats_for(brief, workspace.package(subject))
    shown = {label: packet.design_of(workspace.package(v), clean) for label, v in designs.items()}
    content = canonical(
        packet.packet_of(context, shown, [*reviews.seats, *(s.lens for s in seats)])
    )
    before = reviews.current[1] if reviews.rounds else subject
    edited = {
        c.path: [*c.added, *c.deleted]
        for c in file_changes(*map(workspace.package, (before, subject)))
    }
    step = ReviewRound(
        packet=sha256(content),
        context=sha256(canonical(context)),
        designs=designs,
        seats=seats,
        touched=[*packet.touched(edited), *reopen],
        changed_paths=list(edited),
    )
    reviews = log.append(workspace, Reviews(), step, subject, files=[content])
    notices = []
    if removed := +clean.removed:
        message = f"Taken out of the packet: {join_truncated(removed)}."
        notices.append(Notice(code="packet_cleaned", message=message))
    return _result(workspace, reviews, "review_frozen", notices)


def write_packet(workspace: Workspace, output: Path) -> ReviewResult:
    reviews = log.fold(workspace, Reviews())
    stored = reviews.current[0].packet
    name, content = packet_id(stored), json.loads(workspace.objects.get(stored))
    outputs.check_output(output, folder=True, workspace=workspace.root)
    cover = {"packet": name, "context": content["context"], "lenses": content["lenses"]}
    files = {"packet.json": json.dumps(cover, ensure_ascii=False, indent=2) + "\n"}
    files |= {
        f"designs/{label}/{path}": text
        for label, design in content["designs"].items()
        for path, text in design.items()
    }
    files |= {f"reviews/{lens}.yaml": packet.blank_review(name, lens) for lens in reviews.seats}
    outputs.write_folder(
        output, Package.of({path: File(text.encode()) for path, text in files.items()})
    )
    return _result(workspace, reviews, "review_packet_written", output=str(output))


def ask(
    workspace: Workspace,
    panelist: Panelist,
    chosen: Sequence[Lens],
    jobs: int,
    listener: Listener | None = None,
) -> ReviewResult:
    """Each lens gets its own call, which holds the packet and nothing of any other review."""
    reviews = log.fold(workspace, Reviews())
    step, version = reviews.current
    content = json.loads(workspace.objects.get(step.packet))
    reviews.require_seated(chosen)

    def review(lens: Lens) -> Routine[Notice | None]:
        nonlocal reviews
        request = {"input": packet.prompt_for(lens, content), "role": "reviewer", "lens": lens}
        reader = ReviewReader(list(step.designs))
        try:
            analysis = yield from panelist.ask(request, reader.read)
        except NoAnswerError as cause:
            if not reader.blockers:
                message = f"The {lens} lens got no review: {cause}."
                return Notice(code="no_review", message=message)
            analysis = Analysis(findings=reader.blockers)
        submission = ReviewSubmission(
            **dict(analysis),
            packet=packet_id(step.packet),
            lens=lens,
            reviewer=panelist.name,
            author="model",
        )
        reviews = log.append(workspace, Reviews(), Adding(submission=submission), version)
        return _uncounted(reviews)

    with open_panel(jobs, listener) as runner:
        due = dict.fromkeys(chosen or reviews.due())
        outcomes = runner.run_step("reviewing", [review(lens) for lens in due])
    notices = [notice for notice in outcomes if notice]
    if outcomes and all(notice and notice.code == "no_review" for notice in outcomes):
        raise Refusal("agent_unavailable", notices[0].message)
    return _result(workspace, reviews, "review_added", notices, calls=runner.budget.calls)


def add(workspace: Workspace, paths: Sequence[Path]) -> ReviewResult:
    """All the files are checked before any is recorded."""
    reviews, steps, notices = log.fold(workspace, Reviews()), [], list[Notice]()
    version = reviews.current[1]
    for path in paths:
        steps.append(Adding(submission=_read_review(path)))
        try:
            reviews.apply(workspace.rules, steps[-1], version, "")
        except Refusal as refusal:
            raise invalid(f"{path}: {refusal.message}") from None
    for step in steps:
        reviews = log.append(workspace, Reviews(), step, version)
        if notice := _uncounted(reviews):
            notices.append(notice)
    return _result(workspace, reviews, "review_added", notices)


def resolve(workspace: Workspace, resolution: Resolution) -> ReviewResult:
    version = log.fold(workspace, Reviews()).current[1]
    reviews = log.append(workspace, Reviews(), resolution, version)
    return _result(workspace, reviews, "finding_resolved")


def status(workspace: Workspace) -> ReviewResult:
    return _result(workspace, log.fold(workspace, Reviews()), "review_status")


def _result(
    workspace: Workspace, reviews: Reviews, event: str, notices: Sequence[Notice] = (), **more: Any
) -> ReviewResult:
    result = summary(reviews, workspace.head)
    not_best = log.not_the_best_notices(workspace, reviews.current[1])
    warnings = [*notices, *result.warnings, *not_best]
    return result.model_copy(update={"event": event, "warnings": warnings, **more})


def _labelled(workspace: Workspace, versions: list[Version]) -> dict[str, Version]:
    """The versions by label, in an order that only the holder of the workspace can work out."""
    if len(versions := list(dict.fromkeys(versions))) > len(string.ascii_uppercase):
        raise invalid("A packet holds at most 26 designs.")
    shuffled = sorted(
        versions, key=lambda v: sha256(f"{workspace.state.start.nonce}{v.manifest}".encode())
    )
    return dict(zip(string.ascii_uppercase, shuffled, strict=False))


def _read_review(path: Path) -> ReviewSubmission:
    """A review is free text, in which YAML takes `: ` for a key and ` #` for a comment."""
    mend = "Put such text in quotes, or on the line below a `|`."
    try:
        document = read_settings(path, "invalid_review")
    except Refusal as refusal:
        if refusal.details.get("syntax") == "yaml":
            refusal.add_advice(mend)
        raise
    text = decode(path.read_bytes(), str(path), "invalid_review")
    for number, line in enumerate(lines_of(text), 1):
        if _CUT_SHORT.match(line):
            raise invalid(f"{path}, line {number}: all after the `#` would be lost. {mend}")
    return parse(ReviewSubmission, cleaned(document), str(path), "invalid_review")


def _uncounted(reviews: Reviews) -> Notice | None:
    last = reviews.reviews[-1]
    who = f"The {last.submission.lens} review by {last.submission.reviewer}"
    message = f"{who} does not count: {last.not_counted}."
    return Notice(code="review_not_counted", message=message) if last.not_counted else None
