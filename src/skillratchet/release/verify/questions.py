"""Questions for a person: open, then answered, then implemented at a place.

They are kept in a workspace's ledger or, with no workspace, in a file of the same form.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import lines_of
from skillratchet.contracts.events import Event, QuestionLogged
from skillratchet.release.verify.verify_contracts import CriterionResult
from skillratchet.skill.legacy_text import as_text
from skillratchet.workspace import disk, ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import utc_now

Questions = dict[str, QuestionLogged]


@dataclass(frozen=True)
class QuestionLog:
    """A workspace's ledger, or a file in the same form."""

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
            _append_to_file(self.place, lambda: changes(self.read()))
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
        raise Refusal(
            "usage_error",
            f"There is no question {name!r}. There are: {join_truncated(known) or 'none'}.",
        )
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


def _append_to_file(path: Path, events: Callable[[], Sequence[Event]]) -> None:
    """`events` is called under the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with disk.locked(path.with_name(f".{path.name}.lock")):
        current = _read_file(path)
        size = len(current.data)
        disk.append(path, current.extended(events(), utc_now()).data[size:], size)


def _wording(result: CriterionResult) -> str:
    if result.root_cause == "enumeration_error":
        return f"{result.evidence} How should the command be mended?"
    asked = result.verifier.question if result.verifier else None
    return asked or f"{result.evidence} What would settle it?"
