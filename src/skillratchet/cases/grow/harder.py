"""`--harder`: running drafts as they come, to tell the writer which kinds the skill fails.

No draft is kept or dropped for its result. One that is run becomes a train case, so no sealed case
was chosen by luck on the old skill, and none was shown to the writer as a failure.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.base.json_text import text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.grow.drafts import DraftCase
from skillratchet.cases.grow.vetting import GrowingSuite
from skillratchet.contracts.cases import Case
from skillratchet.skill.redaction import scrubbed
from skillratchet.trials.runner import Runner

Trier = Callable[[Sequence[Case], Path, Runner], dict[str, str]]
"""Runs each case once, as if it were in that file. Gives why each failed, or "" for a pass."""
_SHOWN = 8


@dataclass
class Probes:
    trier: Trier
    results: list[tuple[Case, str]] = field(default_factory=list)
    _seen: int = 0

    def try_new(self, suite: GrowingSuite, runner: Runner) -> None:
        """Runs every second new task, and leaves the rest free to be sealed."""
        shown = {suite.families.of(case.id) for case in suite.seeds.shown if case.split == "train"}
        taken = {suite.families.of(case.id) for case in suite.seeds.cases} - shown
        chosen = []
        for number, draft in list(enumerate(suite.kept))[self._seen :]:
            if number % 2 == 0 and suite.families.of(draft.case.id) not in taken:
                suite.kept[number] = replace(draft, case=draft.case.in_split("train"))
                chosen.append(_with_its_files(suite.kept[number]))
        self._seen = len(suite.kept)
        if chosen:
            failures = self.trier(chosen, suite.seeds.path, runner)
            self.results += ((case, failures[case.id]) for case in chosen if case.id in failures)

    @property
    def failed(self) -> list[tuple[Case, str]]:
        return [(case, why) for case, why in self.results if why]

    def paragraphs(self) -> Iterator[str]:
        yield (
            "The agent passes the obvious cases, so write ones that it will get wrong. Make them "
            "hard through the task, and never by a trick, or by a demand that the user did not "
            "make and that a careful expert would not see."
        )
        if not self.results:
            return
        tried, failed = (
            Counter(_kind_of(c) for c, _ in each) for each in (self.results, self.failed)
        )
        tally = ", ".join(f"{kind} ({failed[kind]} of {n})" for kind, n in tried.most_common(40))
        yield f"The agent was run on some of your cases. It failed, by kind: {tally}."
        if not self.failed:
            yield "Those were too easy. Try other kinds, with more steps and more pitfalls."
            return
        lines = (
            f"- {clip(' '.join(text_of(case.given).split()), 300)}\n"
            f"  Why: {clip(scrubbed(why), 400)}"
            for case, why in self.failed[-_SHOWN:]
        )
        yield "These failed:\n" + "\n".join(lines)
        yield (
            "Write most of this batch in the kinds that fail, as different tasks that meet the "
            "same weakness. Use the rest to look for other weaknesses."
        )


def _kind_of(case: Case) -> str:
    return "near miss" if case.should_trigger is False else next(iter(case.tags[1:-1]), "other")


def _with_its_files(draft: DraftCase) -> Case:
    """The writer's files are not yet on the disk."""
    case, made = draft.case, draft.made
    return replace(
        case,
        files=tuple(name for name in case.files if name not in made),
        hidden_files=tuple(name for name in case.hidden_files if name not in made),
        contents=tuple((name, made[name].decode()) for name in case.files if name in made),
    )
