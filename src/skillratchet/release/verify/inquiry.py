"""Gathering what can be found out about criteria: enumerations, verifiers, then refuters."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from skillratchet.contracts.criteria import Citation, Enumeration, Inquiry, Opinion, Refutation
from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.model import M
from skillratchet.evaluation.cache import scrubbed, without_secrets
from skillratchet.release.panel import NoAnswerError, Panelist, in_parallel
from skillratchet.release.verify import replies
from skillratchet.release.verify.copies import Copies
from skillratchet.release.verify.enumeration import enumerate_in, errored
from skillratchet.release.verify.outcome import needs_refuter
from skillratchet.release.verify.task import Criterion
from skillratchet.release.verify.trivial import is_named

T = TypeVar("T")
_MOST_SENT = 200_000


def _cleaned(found: M) -> M:
    texts = {name: without_secrets(value) for name, value in found if isinstance(value, str)}
    return found.model_copy(update=texts)


@dataclass(frozen=True)
class Inquirer:
    copies: Copies
    verifier: Panelist | None
    refuter: Panelist | None
    task_text: str
    task_path: str | None
    answers: Mapping[str, str]
    """A person's, by criterion."""
    timeout_s: float
    jobs: int

    def inquire(self, criteria: list[Criterion], *, together: bool) -> dict[str, Inquiry]:
        """`together` gives one verifier all the criteria that need one."""
        unlisted = [c for c in criteria if c.command is None]
        groups = [[c] for c in criteria if not together or c.command is not None]
        groups += [unlisted] * (together and bool(unlisted))
        panel = [panelist for panelist in (self.verifier, self.refuter) if panelist]
        firsts = in_parallel(self._first_look, groups, self.jobs, panel)
        found = {
            c.key: first
            for group, looks in zip(groups, firsts, strict=True)
            for c, first in zip(group, looks, strict=True)
        }
        doubted = [c for c in criteria if self.refuter and needs_refuter(found[c.key])]
        for criterion, refutation in zip(
            doubted, in_parallel(self._refute, doubted, self.jobs, panel), strict=True
        ):
            found[criterion.key] = found[criterion.key].model_copy(update={"refuter": refutation})
        return {criterion.key: found[criterion.key] for criterion in criteria}

    def _first_look(self, group: list[Criterion]) -> list[Inquiry]:
        command = group[0].command
        listed = None if command is None else self._enumerate(command)
        opinions = self._verify(self.verifier, group) if self.verifier and not listed else None
        return [
            Inquiry(
                text=scrubbed(criterion.text),
                line=criterion.line,
                enumeration=listed,
                verifier=opinions[position] if opinions else None,
                refuter=None,
            )
            for position, criterion in enumerate(group)
        ]

    def _enumerate(self, command: str) -> Enumeration:
        root = self.copies.root
        listed, changed = self.copies.use(
            lambda copy: enumerate_in(command, copy, root, self.timeout_s)
        )
        return (
            errored(listed.command, f"it changed {join_truncated(changed)} in its copy")
            if changed
            else listed
        )

    def _ask(
        self, who: Panelist, role: str, group: list[Criterion], read: Callable[[dict[str, Any]], T]
    ) -> T:
        request = replies.request_for(
            role, group, self.answers, {} if who.has_tools else self._files()
        )
        if not who.has_tools:
            return who.ask(request, read)
        answer, changed = self.copies.use(lambda copy: who.ask(request, read, copy))
        if changed:
            raise NoAnswerError(
                f"it changed {join_truncated(changed)} in its copy, so what it saw is void"
            )
        return answer

    def _files(self) -> dict[str, str]:
        """For a model with no tools: the files that the task names, with numbered lines."""
        named = (
            p for p in self.copies.paths() if p != self.task_path and is_named(p, self.task_text)
        )
        files = {
            path: "\n".join(f"{n}: {line}" for n, line in enumerate(self.copies.lines(path), 1))
            for path in named
        }
        if not 0 < sum(map(len, files.values())) <= _MOST_SENT:
            amount = "more text than can be sent" if any(files.values()) else "no file to send it"
            raise NoAnswerError(f"it has no tools, and the task names {amount}")
        return {path: scrubbed(text) for path, text in files.items()}

    def _verify(self, who: Panelist, group: list[Criterion]) -> list[Opinion]:
        try:
            found = self._ask(
                who, "verifier", group, lambda reply: replies.opinions(reply, len(group))
            )
        except NoAnswerError as cause:
            evidence = f"The verifier gave no answer: {cause}."
            found = [Opinion(verdict="UNCLEAR", evidence=evidence)] * len(group)
        return [_cleaned(opinion) for opinion in found]

    def _refute(self, criterion: Criterion) -> Refutation:
        assert self.refuter
        try:
            places = self._ask(self.refuter, "refuter", [criterion], replies.cited)
        except NoAnswerError as cause:
            return Refutation(citations=[], error=str(cause))
        return Refutation(citations=[_cleaned(self._spot_check(p)) for p in places], error=None)

    def _spot_check(self, place: dict[str, Any]) -> Citation:
        path = self.copies.inside(place["path"])
        exists = path is not None and os.path.exists(self.copies.snapshot / path)
        usable = None if path == self.task_path else path
        return replies.spot_check(place, usable, exists, lambda: self.copies.lines(path or ""))
