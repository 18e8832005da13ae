"""`verify` and `questions`: checking a task's criteria against a working tree.

In order: snapshot the tree, inquire, record the verdicts, log questions, and last tick the boxes.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.canonical import sha256, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.text import lines_of, read_bytes
from skillratchet.contracts.calls import Listener
from skillratchet.contracts.events import QuestionLogged, Version
from skillratchet.release import log
from skillratchet.release.panel import Panelist, open_panel
from skillratchet.release.verify import working_tree
from skillratchet.release.verify.inquiry import Inquirer
from skillratchet.release.verify.outcome import Tasks, is_named, outcome, triviality
from skillratchet.release.verify.task import AcceptanceCriterion, Task, read_task, under
from skillratchet.release.verify.verify_contracts import CriterionResult, Verifying, VerifyResult
from skillratchet.release.verify.working_tree import TreeCopies
from skillratchet.skill.folder import read_skill
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.redaction import scrubbed
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.trials.call_cache import CallCache, kept_calls
from skillratchet.trials.jobs import temporary_folder
from skillratchet.workspace import disk, ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import utc_now

Questions = dict[str, QuestionLogged]


@dataclass(frozen=True)
class QuestionLog:
    """Questions for a person, in a workspace's ledger or a file of the same form.

    Each is open, then answered, then implemented at a place.
    """

    place: Path
    workspace: Workspace | None

    @staticmethod
    def of(workspace: Workspace | None, file: Path | None, root: Path) -> "QuestionLog":
        """The default is outside the tree, where no enumeration or agent comes across it."""
        if workspace and file:
            raise Refusal(
                "usage_error", "With --workspace, the ledger is the log: leave out --log."
            )
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        name = f"{root.name}-{sha256(os.fsencode(root))[:12]}.jsonl"
        place = workspace.root if workspace else file or state / "skillratchet/questions" / name
        return QuestionLog(place, workspace)

    def read(self) -> Questions:
        if self.workspace:
            self.workspace.refresh()
        records = (self.workspace or _read_file(self.place)).records
        return {r.event.id: r.event for r in records if isinstance(r.event, QuestionLogged)}

    def update(self, changes: Callable[[Questions], list[QuestionLogged]]) -> Questions:
        """`changes` is asked again under the lock, so two commands never give out one id."""
        if not changes(self.read()):
            return self.read()
        if self.workspace:
            with self.workspace.transaction():
                for event in changes(self.read()):
                    self.workspace.commit(event)
        else:
            with disk.locked_beside(self.place):
                _read_file(self.place).append(self.place, changes(self.read()), utc_now())
        return self.read()


def after_verdicts(
    known: Questions, task: str, results: list[CriterionResult], listed: set[str]
) -> Iterator[QuestionLogged]:
    """A question for each UNCLEAR that has none open. A definite verdict answers an open one."""
    waiting = {q.criterion: q for q in known.values() if q.task == task and q.state == "open"}
    unclear, number = {r.text for r in results if r.verdict == "UNCLEAR"}, len(known)
    for result in results:
        if result.verdict == "UNCLEAR" and result.text not in waiting:
            number += 1
            waiting[result.text] = QuestionLogged(
                id=f"q{number}",
                state="open",
                task=task,
                criterion=result.text,
                question=_wording(result),
            )
            yield waiting[result.text]
        elif result.verdict == "UNCLEAR" and result.root_cause != "no_agent":
            if (asked := waiting[result.text]).question != _wording(result):
                yield asked.model_copy(update={"question": _wording(result)})
        elif result.text not in unclear and (question := waiting.pop(result.text, None)):
            answer = f"A later run gave {result.verdict}."
            yield question.model_copy(update={"state": "answered", "answer": answer})
    for question in (q for text, q in waiting.items() if text not in listed):
        answer = "The task no longer has this criterion."
        yield question.model_copy(update={"state": "answered", "answer": answer})


def updated_question(
    known: Questions, name: str, answer: str | None, place: str | None
) -> QuestionLogged:
    """The question after a person's answer, or the place where that was acted on, or both."""
    if (question := known.get(name.strip().lower())) is None:
        names = join_truncated(known) or "none"
        raise Refusal("usage_error", f"There is no question {name!r}. There are: {names}.")
    if answer:
        changes = {"state": "answered", "answer": answer, "by_person": True, "implemented_at": None}
        question = question.model_copy(update=changes)
    if place and question.state == "open":
        raise Refusal("usage_error", f"{question.id} is still open. Give --answer too.")
    if place:
        return question.model_copy(update={"state": "implemented", "implemented_at": place})
    return question


def require_place(root: Path, place: str) -> None:
    path, _, line = place.rpartition(":")
    is_inside = (root / path).is_file() and Path(os.path.normpath(root / path)).is_relative_to(root)
    if not re.fullmatch("[0-9]{1,9}", line) or not is_inside:
        raise Refusal("usage_error", f"--implemented takes PATH:LINE, for a file under {root}.")
    if not 0 < int(line) <= len(lines_of(as_text((root / path).read_bytes()) or "")):
        raise Refusal("usage_error", f"{root / path} has no line {line}.")


def _read_file(path: Path) -> ledger.Ledger:
    data = path.read_bytes() if path.exists() else b""
    if data and not b'{"data":'.startswith(data[:8]):
        raise ledger.damaged(1, "this tool did not write it", str(path))
    return ledger.parse_ledger(data, file=str(path))


def _wording(result: CriterionResult) -> str:
    if result.root_cause == "enumeration_error":
        return f"{result.evidence} How should the command be mended?"
    asked = result.verifier.question if result.verifier else None
    return asked or f"{result.evidence} What would settle it?"


@dataclass(frozen=True)
class VerifyRequest:
    task: Path
    root: Path
    workspace: Workspace | None
    skill_root: Path | None
    verifier: Panelist | None
    refuter: Panelist | None
    log: QuestionLog
    section: str | None
    base: str | None
    left_out: list[str]
    recheck: bool
    jobs: int
    timeout_s: float
    listener: Listener | None = None


def verify(request: VerifyRequest) -> VerifyResult:
    path, root, workspace = request.task, request.root, request.workspace
    data = read_bytes(path, "invalid_task", limits.OBJECTIVE_BYTES)
    task = read_task(data, str(path))
    chosen = under(task, request.section)
    inside = None
    if path.resolve().is_relative_to(root):
        inside = path.resolve().relative_to(root).as_posix()
    name = well_formed(inside or path.name)
    answers = {
        q.criterion: q.answer or ""
        for q in request.log.read().values()
        if q.task == name and q.by_person
    }
    changes = working_tree.changes(
        root, request.base, lambda p: p != inside and is_named(p, task.text)
    )
    panel = list({id(p): p for p in (request.verifier, request.refuter) if p}.values())
    left_out = {request.log.place.resolve(), *(root / part for part in request.left_out)}
    with (
        temporary_folder("verify-") as scratch,
        open_panel(request.jobs, request.listener) as runner,
    ):
        copies = TreeCopies(root, scratch.resolve(), left_out)
        version = _version_in(copies, workspace, request.skill_root) if workspace else None
        proven = (
            log.fold(workspace, Tasks()).confirmed(name, version) if workspace and version else None
        )
        due = [
            c
            for c in chosen
            if not c.ticked or request.recheck or (proven is not None and c.key not in proven)
        ]
        change = triviality(changes, [criterion.text for criterion in due])
        # Opinions outlast an interrupt, and go once all have been gathered.
        opinions: AbstractContextManager[CallCache] = nullcontext(CallCache())
        if panel:
            inputs = os.fsencode(root) + copies.digest().encode() + data
            opinions = kept_calls("verify", inputs, copies.scratch)
        with opinions as kept:
            inquirer = Inquirer(
                runner=runner,
                kept=kept,
                copies=copies,
                verifier=request.verifier,
                refuter=request.refuter,
                task_text=task.text,
                task_path=inside,
                answers=answers,
                timeout_s=request.timeout_s,
            )
            inquiries = inquirer.inquire(due, together=change.trivial)
    pairs = [(criterion, outcome(inquiries[criterion.key])) for criterion in due]
    notices, met = [*task.notices, *_notices(request, copies, pairs)], None
    if workspace and version:
        step = Verifying(
            task=name,
            task_sha256=sha256(data),
            criteria=[criterion.key for criterion in task.criteria],
            inquiries=inquiries,
            left_out=[*map(well_formed, (*request.left_out, *copies.dropped))],
            agents=[panelist.name for panelist in panel],
            calls=runner.budget.calls,
            cost=runner.budget.cost,
        )
        met = log.append(workspace, Tasks(), step, version).met
        notices += log.not_the_best_notices(workspace, version)
    asked = _log_questions(request, name, [result for _, result in pairs], task, notices)
    ticks = [c for c, result in pairs if result.confirmed and not c.ticked and c.mark]
    if ticks and (failure := _tick(path, data, ticks)):
        ticks, notices = [], [*notices, failure]
    return VerifyResult(
        event="verified",
        warnings=notices,
        task=str(path),
        root=str(root),
        passed=all(r.verdict == "PASS" for _, r in pairs)
        and all(n.code != "task_changed" for n in notices),
        criteria=[
            r.model_copy(update={"ticked": c in ticks, "question": asked.get(r.text)})
            for c, r in pairs
        ],
        skipped=len(chosen) - len(due),
        change=change,
        calls=runner.budget.calls,
        cost=runner.budget.cost,
        skill_fingerprint=version.fingerprint if version else None,
        meets_requirement=met,
        head=workspace.head if workspace else None,
    )


def _version_in(copies: TreeCopies, workspace: Workspace, skill_root: Path | None) -> Version:
    """The one recorded version that the tree holds. Verdicts are of the bytes that were seen."""
    if skill_root is None:
        folders = [str(Path(p).parent) for p in copies.paths() if Path(p).name == ENTRY_POINT]
    elif (inside := copies.inside(str(skill_root.resolve()))) is None:
        raise Refusal(
            "usage_error", f"{skill_root} is outside {copies.root}, so no verifier sees it."
        )
    else:
        folders = [inside]
    known = {v.fingerprint: v for v in (*workspace.state.versions(), workspace.state.best)}
    found = {}
    for folder in folders:
        with suppress(Refusal):
            found[folder] = known.get(read_skill(copies.snapshot / folder, known).fingerprint())
    versions = set(filter(None, found.values()))
    if len(versions) > 1:
        several = join_truncated(folder for folder, version in found.items() if version)
        raise Refusal(
            "usage_error", f"{several} hold different versions. Name one with --skill-root."
        )
    if not versions:
        raise Refusal(
            "skill_fingerprint_mismatch",
            f"No skill in {skill_root or copies.root} is a version of this experiment. Put the "
            "best one there with `checkout` or `diff`.",
        )
    return versions.pop()


def _tick(path: Path, read: bytes, criteria: list[AcceptanceCriterion]) -> Notice | None:
    """Overwrites each box's one character in place, so links, modes and all other bytes stay."""
    try:
        with path.open("r+b", buffering=0) as stream:
            if stream.readall() != read:
                message = f"{path} changed meanwhile, so nothing was ticked. Verify it again."
                return Notice(code="task_changed", message=message)
            for criterion in criteria:
                stream.seek(criterion.offset)
                stream.write(criterion.mark)
            os.fsync(stream.fileno())
    except OSError as error:
        return Notice(code="not_ticked", message=f"{path} could not be ticked ({error.strerror}).")
    return None


def _log_questions(
    request: VerifyRequest,
    name: str,
    results: list[CriterionResult],
    task: Task,
    notices: list[Notice],
) -> dict[str, str]:
    """Update the log, and return the id of each criterion's open question."""
    listed = {scrubbed(criterion.text) for criterion in task.criteria}
    try:
        known = request.log.update(lambda known: list(after_verdicts(known, name, results, listed)))
    except OSError as error:
        message = f"No question was logged: {error.filename}: {error.strerror}. Give --log FILE."
        notices.append(Notice(code="questions_not_logged", message=message))
        return {}
    return {q.criterion: q.id for q in known.values() if q.task == name and q.state == "open"}


def _notices(
    request: VerifyRequest,
    copies: TreeCopies,
    pairs: list[tuple[AcceptanceCriterion, CriterionResult]],
) -> Iterator[Notice]:
    if not request.refuter:
        message = "No agent was given, so only enumerations ran and nothing was ticked."
        yield Notice(code="no_agent", message=message)
    if not pairs and not request.workspace:
        message = "Every box is ticked already, so nothing was checked. --recheck checks them."
        yield Notice(code="nothing_checked", message=message)
    if unseen := [*request.left_out, *copies.dropped]:
        names = join_truncated(unseen)
        message = f"Nothing saw {names}: excluded, unreadable, or linked outside the tree."
        yield Notice(code="not_copied", message=well_formed(message))
    if wrong := [c.line for c, result in pairs if c.ticked and result.verdict != "PASS"]:
        message = (
            f"{count(len(wrong), 'ticked box', 'ticked boxes')} did not pass (line "
            f"{join_truncated(wrong)}). None is ever unticked."
        )
        yield Notice(code="ticked_but_unproven", message=message)
    if odd := [c.line for c, result in pairs if result.confirmed and not c.ticked and not c.mark]:
        lines = join_truncated(odd)
        message = f"The box on line {lines} holds a no-break space, so it was not ticked."
        yield Notice(code="not_ticked", message=message)
