"""The suite as it grows. `GrowingSuite.offer` is the whole flow of one draft."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from skillratchet.analysis.shared_answers import Labels
from skillratchet.contracts.canonical import label_key
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import clip
from skillratchet.contracts.growing import DroppedCase, DropReason
from skillratchet.evaluation.attachments import placed
from skillratchet.evaluation.redaction import scrubbed
from skillratchet.growing.drafts import Draft, draft_of
from skillratchet.growing.dropping import Dropped
from skillratchet.growing.empty_answer import EmptyAnswer
from skillratchet.growing.families import Families
from skillratchet.growing.grading import Grading
from skillratchet.growing.likeness import Boilerplate, Wording
from skillratchet.growing.skill_text import SkillText
from skillratchet.importers.interface import dig, text_of
from skillratchet.skill.tree import ENTRY_POINT, File

_LISTED = 200
_MOST_NEAR_MISSES = 0.5


@dataclass(frozen=True)
class Target:
    size: int
    unit: Literal["cases", "families"]
    near_misses: float
    """The share of the new cases to ask for."""


class GrowingSuite:
    def __init__(self, grading: Grading, prose: Mapping[str, str], target: Target, folder: str):
        """The writer's files will go in `folder`, beside the grown file."""
        self.seeds = seeds = grading.seeds
        self.target, self.families = target, Families(seeds.cases)
        self.kept: list[Draft] = []
        self.dropped: Counter[DropReason] = Counter()
        self.dropped_cases: list[DroppedCase] = []
        self.grading, self._folder, self.wanted = grading, folder, self.missing
        self._skill = SkillText(prose.values(), seeds.cases)
        self._boilerplate = Boilerplate.of(seeds.cases)
        self._wordings = {case.id: self._wording(case, {}) for case in seeds.cases}
        self._labels = Labels.of(seeds.own, prose[ENTRY_POINT])
        self._tasks = {
            case.id: self._labels.task_of(case, self._wordings[case.id].files)
            for case in seeds.cases
        }
        self._taken = {label_key(n) for case in seeds.cases for n in (case.id, case.family) if n}

    @property
    def size(self) -> int:
        """In the target's unit."""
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
        return max(0, max(share > 0, round(share * self.wanted)) - self.near_misses)

    def offer(self, record: Any, empty_answer: EmptyAnswer) -> None:
        """Keep it, or note why not. A sound case beyond the target is neither."""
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
            empty_answer.require_failure(checks, lent, made, is_wanted=bool(self.missing))
            if case.should_trigger is False:
                self._require_room_for_a_near_miss()
        except Dropped as dropped:
            self._note(record, dropped)
            return
        if self.missing:
            self._keep(replace(draft, case=case), wording)

    def cases(self) -> list[Case]:
        return self.families.applied([draft.case for draft in self.kept])

    def _wording(self, case: Case, made: Mapping[str, bytes]) -> Wording:
        lent = placed((name for name in case.files if name not in made), self.seeds.attachments)
        contents = [file.content for file in lent.values()]
        contents += [made[name] for name in case.files if name in made]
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
        """Doing nothing passes them, so they may not crowd out the tasks."""
        share = self.target.near_misses
        most = max(1, max(share, _MOST_NEAR_MISSES) * self.wanted) if share else 0
        if self.missing and self.near_misses >= most:
            raise Dropped("extra_near_miss", "no more near misses were wanted")

    def _keep(self, draft: Draft, wording: Wording) -> None:
        scores = {name: wording.kinship(other) for name, other in self._wordings.items()}
        kin = sorted(filter(scores.get, scores), key=lambda name: -scores[name])
        if task := self._labels.task_of(draft.case, wording.files):
            kin += [name for name, other in self._tasks.items() if other and task.is_like(other)]
        self._tasks[draft.case.id] = task
        self.families.add(draft.case.id, kin, draft.claims, draft.alias)
        self.kept.append(draft)
        self._wordings[draft.case.id] = wording
        self._taken.add(label_key(draft.case.id))

    def _note(self, record: Any, dropped: Dropped) -> None:
        self.dropped[dropped.reason] += 1
        if len(self.dropped_cases) < _LISTED:
            asked = text_of(dig(record, "input") or dig(record, "prompt") or record)
            start, detail = (scrubbed(text[:1000]) for text in (asked, dropped.detail))
            self.dropped_cases.append(
                DroppedCase(reason=dropped.reason, input=clip(start), detail=clip(detail, 300))
            )
