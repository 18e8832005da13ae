"""Vetting drafts against the suite as it grows. `GrowingSuite.offer` is the whole flow of one."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from skillratchet.agents.command_files import resolved
from skillratchet.agents.exit_status import CIRCUMSTANCES
from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import label_key
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.decoys import (
    Decoy,
    DecoyTrial,
    criteria_asked,
    decoys_for,
    is_met,
    only_forbids,
)
from skillratchet.cases.grow.drafts import DraftCase, draft_of
from skillratchet.cases.grow.likeness import Boilerplate, SkillText, Wording
from skillratchet.cases.grow.seeds import Dropped, SeedGrading
from skillratchet.cases.similarity import CommonAnswers
from skillratchet.cases.splits import groups_of
from skillratchet.contracts.cases import LEANS_HARD, Case
from skillratchet.contracts.suites import DroppedCase, DropReason
from skillratchet.skill.redaction import scrubbed
from skillratchet.skill.tree import ENTRY_POINT, File
from skillratchet.trials.attachments import placed
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.call import Call, CallKey, UnusableOutputError, fingerprint_of
from skillratchet.trials.case_checks import GradingCheck
from skillratchet.trials.graders.grader import Grade, GradingCall
from skillratchet.trials.jobs import Files, Job, temporary_folder, unpack
from skillratchet.trials.runner import Runner
from skillratchet.trials.scheduler import make

_NONSENSE = Decoy("a reply that says nothing", "Zqx " * 60)
"""A pattern such as `.{200}` fails the other decoys, which are shorter."""

_LISTED = 200
_MOST_NEAR_MISSES = 0.5


@dataclass(kw_only=True)
class EmptyAnswerCheck:
    """Drops a draft that a decoy passes. Commands and judges try only the empty one."""

    runner: Runner | None
    """None once no further call may be made."""
    judge: NamedAgent | None
    """Without one, a criterion in words counts as met if it only forbids something."""
    folders: tuple[Path, ...]
    """Where the scripts of the seeds' commands are looked for."""
    timeout_s: float
    judge_failure: str | None = None
    """Why the judge gave no verdict. After that it is not asked again."""

    def require_failure(
        self, checks: list[GradingCheck], lent: Files, made: Files, *, is_wanted: bool
    ) -> None:
        """Drops a case whose checks a decoy passes. No call is spent unless it `is_wanted`.

        `lent` are the seeds' files that the case has, and `made` are the writer's.
        """
        if not checks:
            return
        with temporary_folder("empty-") as folder:
            unpack(files := {**lent, **made}, folder)
            decoys = [*decoys_for(())[:-1], _NONSENSE]
            try:
                empty, *others = (DecoyTrial.of(decoy, checks, folder, files) for decoy in decoys)
            except Exception as problem:  # in a trial, it would be an infrastructure failure
                raise Dropped("malformed", f"grading it failed: {problem}") from None
            for check, answer in others[-1].answers:
                is_a_pattern = check.grader.settings.kind == "regex"
                if is_a_pattern and isinstance(answer, Grade) and answer.undecided:
                    raise Dropped("malformed", "its pattern takes too long to match")
            if any(attempt.has_passed for attempt in others):
                raise Dropped("empty_answer_passes", "its checks pass an answer that says nothing")
            if empty.has_failed or (empty.calls and not is_wanted):
                return
            if all(self._passes(check, call, lent) for check, call in empty.calls):
                raise Dropped("empty_answer_passes", "an empty answer meets all that it asks")

    def _passes(self, check: GradingCheck, answer: GradingCall, lent: Files) -> bool:
        if answer.role == "grader":
            grade = self._call(answer, lent)
            return grade is not None and is_met(check, grade)
        if self.judge and not self.judge_failure and (grade := self._call(answer, lent)):
            return is_met(check, grade)
        return all(only_forbids(line) != check.negate for line in criteria_asked(check))

    def _call(self, asked: GradingCall, lent: Files) -> Grade | None:
        """The call's grade, if any. A command gets no file of the writer's, as it may run one."""
        agent, base = asked.agent, self.folders[0]
        request = asked.request()
        if asked.role == "judge" and self.judge:
            agent, base = self.judge.settings, self.judge.folder
        elif command := getattr(agent, "command", None):
            agent = agent.model_copy(update={"command": resolved(command, *self.folders, but=lent)})
            request |= {"workdir": None}
            request.pop(CIRCUMSTANCES, None)  # they are of a folder that it does not get

        def review(output: AgentOutput) -> Grade:
            try:
                return asked.read(output.text)
            except ValueError as problem:
                raise UnusableOutputError(str(problem), retry=False) from None

        key = CallKey(
            role=asked.role,
            purpose="empty",
            agent_fingerprint=fingerprint_of(agent),
            slot=(request,),
        )
        if key.metered and self.runner and (kept := self.runner.cache.get(key)) and kept.grade:
            return kept.grade
        job = Job(
            agent=agent,
            request=request,
            timeout_s=self.timeout_s,
            base=base,
            files=lent,
            own_files=frozenset(lent),
        )
        try:
            [result] = self.runner.run([make(Call(key, job, review))]) if self.runner else [None]
        except (OutOfBudgetError, Refusal):
            result = None
        if result and result.grade:
            return result.grade
        if asked.role == "judge":
            self.judge_failure = result.output.error if result else "no further call could be made"
        elif result is None:
            raise Dropped("unchecked", "the run ended before its command could be tried")
        return None


@dataclass(frozen=True)
class GrowthTarget:
    size: int
    unit: Literal["cases", "families"]
    near_misses: float
    """The share of the new cases to ask for."""
    leans_hard: bool = False


class GrowingSuite:
    """The seeds, and the drafts that have been kept so far."""

    def __init__(
        self, grading: SeedGrading, prose: Mapping[str, str], target: GrowthTarget, folder: str
    ):
        """The writer's files will go in `folder`, beside the grown file."""
        self.seeds = seeds = grading.seeds
        self.target, self.families = target, Families(seeds.cases)
        self.kept: list[DraftCase] = []
        self.vetted = 0
        self.dropped: Counter[DropReason] = Counter()
        self.dropped_cases: list[DroppedCase] = []
        self.grading, self.prose, self._folder = grading, prose, folder
        self.wanted = self.missing
        self._skill = SkillText(prose.values(), seeds.cases)
        self._boilerplate = Boilerplate.of(seeds.cases)
        self._wordings = {case.id: self._wording(case, {}) for case in seeds.cases}
        self._labels = CommonAnswers.of(seeds.own, prose[ENTRY_POINT])
        self._tasks = {
            case.id: self._labels.task_of(case, self._wordings[case.id].files)
            for case in seeds.cases
        }
        self._taken = {label_key(n) for case in seeds.cases for n in (case.id, case.family) if n}

    @property
    def size(self) -> int:
        """The suite's size in the target's unit."""
        if self.target.unit == "families":
            return len(self.families)
        return len(self.seeds.cases) + len(self.kept)

    @property
    def missing(self) -> int:
        return max(0, self.target.size - self.size)

    @property
    def near_misses(self) -> int:
        return sum(draft.case.should_trigger is False for draft in self.kept)

    @property
    def near_misses_missing(self) -> int:
        share = self.target.near_misses
        wanted = max(1, round(share * self.wanted)) if share else 0
        return max(0, wanted - self.near_misses)

    def offer(self, record: Any, empty_answer: EmptyAnswerCheck, weakness: str | None) -> None:
        """Keeps the record, or notes why not. A sound case beyond the target is neither.

        `weakness` is what a second model found: "" for nothing, or None if none looked.
        """
        try:
            place = f"{self._folder}/{len(self.kept) + 1:03d}"
            draft = draft_of(record, self.seeds, place, self._taken)
            case = self.grading.fitted(draft.case)
            checks = self.grading.checks(case)
            wording = self._wording(case, draft.made)
            self._require_new(wording)
            self._skill.require_own_words(case, draft.made.values())
            made = {path: File(content) for path, content in draft.made.items()}
            names = [name for name in (*case.files, *case.hidden_files) if name not in made]
            lent = placed(names, self.seeds.attachments)
            if weakness:
                raise Dropped("weak", f"a second model found it weak ({weakness})")
            empty_answer.require_failure(checks, lent, made, is_wanted=bool(self.missing))
            if case.should_trigger is False:
                self._require_room_for_a_near_miss()
        except Dropped as dropped:
            self._note_drop(record, dropped)
            return
        if self.missing:
            tags = (*case.tags, LEANS_HARD) if self.target.leans_hard else case.tags
            self._keep(replace(draft, case=replace(case, tags=tags)), wording)
            self.vetted += weakness is not None

    def cases(self) -> list[Case]:
        return self.families.applied([draft.case for draft in self.kept])

    def _wording(self, case: Case, made: Mapping[str, bytes]) -> Wording:
        lent = placed((name for name in case.files if name not in made), self.seeds.attachments)
        contents = [file.content for file in lent.values()]
        contents += [made[name] for name in case.files if name in made]
        contents += [text.encode() for _, text in case.contents]
        digests = (hashlib.sha256(content).digest() for content in contents)
        return Wording.of(case, digests, self._boilerplate)

    def _require_new(self, wording: Wording) -> None:
        for name, other in self._wordings.items():
            if wording.is_duplicate_of(other):
                raise Dropped("duplicate", f"it asks the same as {clip(name)}")
        for name, other in self._wordings.items():
            if wording.is_near_duplicate_of(other):
                raise Dropped("near_duplicate", f"it asks nearly the same as {clip(name)}")

    def _require_room_for_a_near_miss(self) -> None:
        """Doing nothing passes a near miss, so they may not crowd out the tasks."""
        share = self.target.near_misses
        most = max(1, max(share, _MOST_NEAR_MISSES) * self.wanted) if share else 0
        if self.missing and self.near_misses >= most:
            raise Dropped("extra_near_miss", "no more near misses were wanted")

    def _keep(self, draft: DraftCase, wording: Wording) -> None:
        scores = {name: wording.kinship(other) for name, other in self._wordings.items()}
        kin = sorted(filter(scores.get, scores), key=lambda name: -scores[name])
        if task := self._labels.task_of(draft.case, wording.files):
            kin += [name for name, other in self._tasks.items() if other and task.is_like(other)]
        self._tasks[draft.case.id] = task
        self.families.add(draft.case.id, kin, draft.claims, draft.alias)
        self.kept.append(draft)
        self._wordings[draft.case.id] = wording
        self._taken.add(label_key(draft.case.id))

    def _note_drop(self, record: Any, dropped: Dropped) -> None:
        self.dropped[dropped.reason] += 1
        if len(self.dropped_cases) < _LISTED:
            asked = text_of(dig(record, "input") or dig(record, "prompt") or record)
            start, detail = (scrubbed(text[:1000]) for text in (asked, dropped.detail))
            self.dropped_cases.append(
                DroppedCase(reason=dropped.reason, input=clip(start), detail=clip(detail, 300))
            )


class Families:
    """Which family each case belongs to. A family is known by the id of its first case.

    The writer's word that a case is a variant is taken, but not its word that a case is new. The
    seeds' own families are never joined.
    """

    def __init__(self, seeds: Sequence[Case]) -> None:
        self._seeds = seeds
        self._first = {case.id: group[0].id for group in groups_of(list(seeds)) for case in group}
        self._of_seeds = set(self._first.values())
        self._named = {label_key(case.input): case.id for case in seeds}
        self._named |= {label_key(case.family): case.id for case in seeds if case.family}
        self._named |= {label_key(case.id): case.id for case in seeds}

    def __len__(self) -> int:
        return len(set(self._first.values()))

    def of(self, case_id: str) -> str:
        return self._first[case_id]

    def add(self, case_id: str, kin: Iterable[str], claims: Sequence[str], alias: str) -> None:
        """`kin` are the cases that its text is a variant of, the closest first."""
        claimed = (self._named[claim] for claim in claims if claim in self._named)
        found = [self._first[other] for other in (*kin, *claimed)]
        own = next((first for first in found if first in self._of_seeds), [*found, case_id][0])
        if joined := set(found) - self._of_seeds - {own}:
            self._first = {n: own if first in joined else first for n, first in self._first.items()}
        self._first[case_id] = own
        for name in filter(None, (label_key(case_id), alias, *claims)):
            self._named.setdefault(name, case_id)

    def applied(self, new: Sequence[Case]) -> list[Case]:
        """The seeds and then the new cases. A seed gets a family only if it has a variant."""
        labels = {self.of(case.id): case.family for case in reversed(self._seeds) if case.family}
        taken = set(map(label_key, labels.values()))
        grown = dict.fromkeys(self.of(case.id) for case in new)
        for first in (first for first in grown if first not in labels):
            names = (first if number == 1 else f"{first}-{number}" for number in count(1))
            labels[first] = next(name for name in names if label_key(name) not in taken)
            taken.add(label_key(labels[first]))
        return [
            replace(case, family=case.family or labels[self.of(case.id)])
            if self.of(case.id) in grown
            else case
            for case in (*self._seeds, *new)
        ]
