"""Saving what a run of the writer came to, and telling it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillratchet.analysis import sizing
from skillratchet.analysis.split import groups_of
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.errors import Refusal, clip, count, join_truncated
from skillratchet.contracts.growing import GrowResult
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.budget import Budget
from skillratchet.evaluation.checks import wants_a_judge
from skillratchet.formats.shell import Word, command, typed
from skillratchet.growing import outlook
from skillratchet.growing.loop import Stop
from skillratchet.growing.output import Destination
from skillratchet.growing.records import with_splits
from skillratchet.growing.suite import GrowingSuite
from skillratchet.importers.attached import place_of
from skillratchet.rules.provenance import model_labelled_notices

_RESUME = "The same command carries on from here, and pays for no reply again."


@dataclass(frozen=True, kw_only=True)
class Harvest:
    """Each public method ends a run in its own way, and saves the file at most once."""

    suite: GrowingSuite
    destination: Destination
    budget: Budget
    gain: float
    start: list[Word]
    """The `start` command that comes next, up to the flag that names the grown file."""

    def interrupted(self) -> str:
        if not self.suite.kept:
            return "Interrupted before any case was kept. Nothing was written."
        path, _ = self._save()
        return (
            f"Interrupted {self._short()}. {path} holds the seeds and "
            f"{count(len(self.suite.kept), 'new case')}. {_RESUME}"
        )

    def nothing_written(self, stop: Stop) -> Refusal:
        is_capped = stop.reason.startswith("max_")
        return Refusal(
            "budget_exhausted" if is_capped else "agent_unavailable",
            f"No case was written, because {stop.cause}. "
            f"{'Raise that cap' if is_capped else 'Mend that'}, or name another --writer.",
            stop_reason=stop.reason,
            dropped=self.suite.dropped.total(),
            dropped_by_reason=dict(self.suite.dropped),
            calls=self.budget.calls,
            cost=self.budget.cost,
        )

    def result(self, stop: Stop, judge_failure: str | None) -> GrowResult:
        suite, cases, seeds = self.suite, self._cases, self.suite.seeds.cases
        path, files = self._save()
        stop = stop if suite.missing else Stop("reached")
        written, families = len(suite.kept), len(groups_of(cases))
        summary = (
            f"{path} holds {count(len(seeds), 'seed')} and {count(written, 'new case')}, in "
            f"{outlook.in_families(families)}."
        )
        start = command(*self.start, path)
        review = f"Read the new cases, and mend or delete any that are wrong. Then run `{start}`."
        return GrowResult(
            event="cases_grown",
            warnings=list(self._notices(stop, path, judge_failure)),
            output=str(path),
            summary=summary,
            written=written,
            seeds=len(seeds),
            cases=len(cases),
            families=families,
            variants=written - families + len(groups_of(seeds)),
            near_misses=suite.near_misses,
            model_labelled=sum(is_model_labelled(case.tags) for case in cases),
            dropped=suite.dropped.total(),
            dropped_by_reason=dict(suite.dropped.most_common()),
            dropped_cases=suite.dropped_cases,
            target=suite.target.size,
            target_unit=suite.target.unit,
            shortfall=suite.missing,
            stop_reason=stop.reason,
            gain=self.gain,
            flip_rate=sizing.FLIP_RATE,
            families_needed=sizing.units_needed(self.gain),
            detectable_gain=outlook.provable_gain(cases),
            can_prove=outlook.can_prove(cases, self.gain),
            files=list(map(str, files)),
            calls=self.budget.calls,
            cost=self.budget.cost,
            next_step=review if written else "Grow again with another --writer and a new --output.",
        )

    @cached_property
    def _cases(self) -> list[Case]:
        return with_splits(self.suite.cases(), len(self.suite.seeds.cases))

    def _save(self) -> tuple[Path, list[Path]]:
        made = {path: content for draft in self.suite.kept for path, content in draft.made.items()}
        try:
            return self.destination.write(self._cases, len(self.suite.seeds.cases), made)
        except OSError as error:
            raise Refusal(
                "io_error",
                f"{self.destination.path} could not be written ({error.strerror}). The writer's "
                "replies are kept, so mend that and run the same command again.",
                errno=error.errno,
            ) from None

    def _notices(self, stop: Stop, path: Path, judge_failure: str | None) -> Iterator[Notice]:
        seeds, budget = self.suite.seeds, self.budget
        if self.suite.missing:
            message = f"It stopped {self._short()}, because {stop.cause}. "
            message += _with_another_writer(path) if stop.is_final else _RESUME
            yield Notice(code="fell_short", message=message)
        yield from model_labelled_notices(case.tags for case in self._cases)
        judged = [case.id for case in self._cases if wants_a_judge(case)]
        if judged and not seeds.are_judged:
            message = (
                f"The seeds need no judge, but these cases do: {join_truncated(judged)}. Name one "
                "with --judge when you run them, or delete them."
            )
            yield Notice(code="new_cases_need_a_judge", message=message)
        if judge_failure:
            message = (
                f"The judge gave no verdict ({clip(judge_failure, 200)}). From then on, criteria "
                "were screened by their wording alone."
            )
            yield Notice(code="judge_failed", message=message)
        if copied := [word for word in seeds.scripts if place_of(word) in self.destination.copies]:
            message = (
                f"{join_truncated(copied)} was copied beside the file, but nothing that it "
                f"imports. In {seeds.path.parent}, a grown file needs no copies."
            )
            yield Notice(code="scripts_copied", message=message)
        if budget.dearest == 0 and any(cap.rule == "max_cost" for cap in budget.caps):
            message = "No call reported a cost, so --max-cost limited nothing."
            yield Notice(code="cost_unknown", message=message)

    def _short(self) -> str:
        target = self.suite.target
        return f"{self.suite.missing:,} short of {target.size:,} {target.unit}"


def _with_another_writer(path: Path) -> str:
    return f"Another --writer may find more, with --cases {typed(path)} and a new --output."
