"""The evidence on acceptance criteria: enumerations, verifiers, and then refuters."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.process import Processes
from skillratchet.base.model import M, Model
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import lines_of
from skillratchet.release.panel import NoAnswerError, Panelist
from skillratchet.release.verify.enumeration import enumerate_in, errored
from skillratchet.release.verify.outcome import is_named, needs_refuter
from skillratchet.release.verify.task import AcceptanceCriterion
from skillratchet.release.verify.verifier_replies import (
    CitationReader,
    OpinionReader,
    request_for,
    spot_check,
)
from skillratchet.release.verify.verify_contracts import (
    Citation,
    Enumeration,
    Inquiry,
    Opinion,
    Refutation,
)
from skillratchet.release.verify.working_tree import TreeCopies
from skillratchet.skill.redaction import scrubbed, without_secrets
from skillratchet.trials.call import CallKey, fingerprint_of
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.runner import Runner
from skillratchet.trials.scheduler import Routine

T = TypeVar("T")
_MOST_SENT = 200_000


class _CopyChangedError(NoAnswerError):
    """The agent changed the files that it was to judge."""


@dataclass(frozen=True, kw_only=True)
class Inquirer:
    """Runs the criteria's commands, then asks verifiers, and then refuters."""

    runner: Runner
    kept: CallCache
    """The opinions on this very tree that an unfinished run paid for."""
    copies: TreeCopies
    verifier: Panelist | None
    refuter: Panelist | None
    task_text: str
    task_path: str | None
    answers: Mapping[str, str]
    """A person's, by criterion."""
    timeout_s: float

    def inquire(self, criteria: list[AcceptanceCriterion], *, together: bool) -> dict[str, Inquiry]:
        """`together` gives one verifier all the criteria that need one."""
        enumerations, opinions = self._enumerations(criteria), dict[str, Opinion]()
        if self.verifier and (unlisted := [c for c in criteria if c.command is None]):
            groups = [unlisted] if together else [[criterion] for criterion in unlisted]
            asked = [self._verify(self.verifier, group) for group in groups]
            for found in self.runner.run_step("verifying", asked):
                opinions |= found
        inquiries = {
            criterion.key: Inquiry(
                text=scrubbed(criterion.text),
                line=criterion.line,
                enumeration=enumerations.get(criterion.key),
                verifier=opinions.get(criterion.key),
                refuter=None,
            )
            for criterion in criteria
        }
        if self.refuter:
            doubted = [c for c in criteria if needs_refuter(inquiries[c.key])]
            refutations = self.runner.run_step(
                "refuting", [self._refute(self.refuter, c) for c in doubted]
            )
            for c, refutation in zip(doubted, refutations, strict=True):
                inquiries[c.key] = inquiries[c.key].model_copy(update={"refuter": refutation})
        return inquiries

    def _enumerations(self, criteria: list[AcceptanceCriterion]) -> dict[str, Enumeration]:
        """An interrupt ends the commands that are running, and starts no more."""
        commands = {c.key: c.command for c in criteria if c.command is not None}
        self.runner.listener.note_step("running the criteria's commands", 0)
        with ThreadPoolExecutor(self.runner.executor.jobs) as pool, closing(Processes()) as running:
            found = pool.map(partial(self._enumerate, running), commands.values())
            return dict(zip(commands, found, strict=True))

    def _enumerate(self, processes: Processes, command: str) -> Enumeration:
        with self.copies.borrowed() as copy:
            listed = enumerate_in(processes, command, copy.folder, self.copies.root, self.timeout_s)
        if copy.changed:
            return errored(listed.command, f"it changed {join_truncated(copy.changed)} in its copy")
        return listed

    def _ask(
        self, who: Panelist, role: str, group: list[AcceptanceCriterion], read: Callable[[str], T]
    ) -> Routine[T]:
        request = request_for(role, group, self.answers, {} if who.has_tools else self._files())
        if not who.has_tools:
            return (yield from who.ask(request, read))
        with self.copies.borrowed() as copy:
            answer = yield from who.ask(request, read, copy.folder)
        if changed := copy.changed:
            raise _CopyChangedError(
                f"it changed {join_truncated(changed)} in its copy, so what it saw is void"
            )
        return answer

    def _files(self) -> dict[str, str]:
        """For a model with no tools: the files that the task names, with numbered lines."""
        named = (
            p for p in self.copies.paths() if p != self.task_path and is_named(p, self.task_text)
        )
        files = {path: self._as_sent(path) for path in named}
        if not 0 < sum(map(len, files.values())) <= _MOST_SENT:
            amount = "more text than can be sent" if any(files.values()) else "no file to send it"
            raise NoAnswerError(f"it has no tools, and the task names {amount}")
        unsent = "[It is binary or too large, so it was not sent. Assume nothing about it.]"
        return {p: unsent if self.copies.is_opaque(p) else text for p, text in files.items()}

    def _as_sent(self, path: str) -> str:
        lines = enumerate(self.copies.lines(path), 1)
        return scrubbed("\n".join(f"{number}: {line}" for number, line in lines))

    def _verify(
        self, who: Panelist, group: list[AcceptanceCriterion]
    ) -> Routine[dict[str, Opinion]]:
        keys = {c.key: self._key(who, "verifier", c) for c in group}
        earlier = {name: o for name, key in keys.items() if (o := self._recalled(key, Opinion))}
        if len(earlier) == len(group):
            return earlier
        opinions = OpinionReader(len(group))
        try:
            found = yield from self._ask(who, "verifier", group, opinions.read)
            for criterion, opinion in zip(group, found, strict=True):
                self._keep(keys[criterion.key], _cleaned(opinion))
        except NoAnswerError as cause:
            evidence = f"The verifier gave no answer: {cause}."
            found = [Opinion(verdict="UNCLEAR", evidence=evidence)] * len(group)
            found = found if isinstance(cause, _CopyChangedError) else opinions.with_failures(found)
        return {c.key: _cleaned(opinion) for c, opinion in zip(group, found, strict=True)}

    def _refute(self, who: Panelist, criterion: AcceptanceCriterion) -> Routine[Refutation]:
        key = self._key(who, "refuter", criterion)
        if earlier := self._recalled(key, Refutation):
            return earlier
        refutation = yield from self._seek_refutation(who, criterion)
        if refutation.error is None:
            self._keep(key, refutation)
        return refutation

    def _key(self, who: Panelist, role: str, criterion: AcceptanceCriterion) -> CallKey:
        return CallKey(
            role="judge",
            purpose=role,
            agent_fingerprint=fingerprint_of(who.agent),
            slot=(criterion.key, request_for(role, [criterion], self.answers, {})),
        )

    def _keep(self, key: CallKey, found: Model) -> None:
        """Store an opinion, once the agent is known to have left its copy alone."""
        self.kept.put(key, AgentOutput(text=found.model_dump_json()), attempt=1)

    def _recalled(self, key: CallKey, shape: type[M]) -> M | None:
        result = self.kept.get(key)
        return (
            shape.model_validate_json(result.original.text) if result and result.original else None
        )

    def _seek_refutation(
        self, who: Panelist, criterion: AcceptanceCriterion
    ) -> Routine[Refutation]:
        """Ask the refuter. A place that holds in the snapshot stands, whatever else failed."""
        places, error = CitationReader(), None
        try:
            yield from self._ask(who, "refuter", [criterion], places.read)
        except NoAnswerError as cause:
            error = str(cause)
        citations = [_cleaned(self._spot_check(place)) for place in places.cited]
        if any(citation.stands for citation in citations):
            return Refutation(citations=citations, error=None)
        pinpointed = [(c.path, self.copies.inside(c.path)) for c in citations if c.quote or c.line]
        if unread := [cited for cited, path in pinpointed if path and self.copies.is_opaque(path)]:
            error = error or f"it cites {join_truncated(unread)}, which could not be read as text"
        return Refutation(citations=citations, error=error)

    def _spot_check(self, place: dict[str, Any]) -> Citation:
        path = self.copies.inside(place["path"])
        exists = path is not None and os.path.exists(self.copies.snapshot / path)
        usable = None if path == self.task_path else path
        found = spot_check(place, usable, exists, lambda: self.copies.lines(path or ""))
        if found.stands or not exists:
            return found
        # A model with no tools quotes the file as it was sent, without its secrets.
        sent = spot_check(place, usable, exists, lambda: lines_of(self._as_sent(path or "")))
        return sent if sent.stands and sent.quote else found


def _cleaned(found: M) -> M:
    texts = {name: without_secrets(value) for name, value in found if isinstance(value, str)}
    return found.model_copy(update=texts)
