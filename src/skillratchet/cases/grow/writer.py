"""The writer's loop: batches of drafts, until there are enough or there is a reason to stop."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count as numbers
from itertools import islice
from typing import Any, cast

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.canonical import storable
from skillratchet.base.errors import Refusal
from skillratchet.base.model_output import objects_in
from skillratchet.base.phrases import clip, count
from skillratchet.base.yaml_text import parse_yaml
from skillratchet.cases.grow.second_opinion import SecondOpinion
from skillratchet.cases.grow.vetting import EmptyAnswerCheck, GrowingSuite
from skillratchet.cases.grow.writer_prompt import Brief, WriterBatch, material, paragraphs
from skillratchet.cases.readers.reader import has_input
from skillratchet.contracts.suites import StopReason
from skillratchet.skill.redaction import scrubbed
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.call import Call, CallKey, fingerprint_of
from skillratchet.trials.jobs import Job
from skillratchet.trials.runner import Runner
from skillratchet.trials.scheduler import Routine, make
from skillratchet.workspace.journal import IndexedCall

_LONGEST_REPLY = 2_000_000
_LONGEST_YAML = 200_000
_MOST_CASES = 2_000
_FENCE = re.compile(r"^```[\w-]*[ \t\r]*$", re.MULTILINE)
_LISTS = ("cases", "evals", "tests")
_OTHER_INPUTS = ("request", "task", "message", "user")

_BATCH, BATCH_WITH_FILES = 10, 5
PATIENCE = 4
"""The batches in a row that may add nothing."""
_PURPOSE = "grow"
_CUT = re.compile(r"\[\.\.\. [\d,]+ characters cut \.\.\.\]")
_SPARE = 2
"""How many more drafts are asked for than are missing, since some will be dropped."""


@dataclass(frozen=True)
class WriterStop:
    reason: StopReason
    cause: str = ""
    """Why it fell short, as the end of a sentence."""

    @property
    def is_final(self) -> bool:
        """Whether the same command has nothing left to do."""
        return self.reason in ("reached", "writer_stalled")


class GrowthLoop:
    """Asks the writer for batches of drafts, and offers each draft to the suite."""

    def __init__(
        self,
        suite: GrowingSuite,
        brief: Brief,
        runner: Runner,
        empty_answer: EmptyAnswerCheck,
        second_opinion: SecondOpinion | None,
    ) -> None:
        self.suite, self.brief, self.runner = suite, brief, runner
        self.empty_answer, self.second_opinion = empty_answer, second_opinion
        self.offered = 0
        """The drafts that the writer's replies held, sound or not."""
        self._numbers: Iterator[int] = numbers()
        """The numbers of the batches that are still to be asked for."""
        self._size = BATCH_WITH_FILES if suite.seeds.may_have_files else _BATCH
        self._fault = ""
        """What was wrong with the latest reply that held no draft."""
        self._unread: dict[int, list[Any]] = {}

    def resume(self, calls: Iterable[IndexedCall]) -> None:
        """Takes in the replies that an earlier run paid for."""
        answered = {
            c.trial - 1: c for c in calls if c.purpose == _PURPOSE and c.trial and not c.failed
        }
        for number, call in answered.items():
            # The journal takes the middle out of a very long reply, which could join two cases.
            self._unread[number] = records_in(_CUT.split(call.reply.output, maxsplit=1)[0])
        self._numbers = (number for number in numbers() if number not in answered)
        if answered:
            kept = count(len(answered), "kept reply", "kept replies")
            self.runner.listener.log(f"Carrying on from {kept}.")

    def run(self) -> WriterStop:
        """Runs until there is a reason to stop. At an interrupt too, every reply is vetted."""
        try:
            return self._until_done()
        except OutOfBudgetError as spent:
            self._offer_unread()
            fault = f", and {self._fault}" if self._fault and not self.offered else ""
            cause = f"{spent.cap.flag} was reached{fault}"
            return WriterStop(cast("StopReason", spent.cap.rule), cause)
        except Refusal as refusal:
            cause = refusal.cause.rstrip(".")
            return WriterStop("writer_unavailable", cause[:1].lower() + cause[1:])
        except KeyboardInterrupt:
            self.empty_answer.runner = None
            if self.second_opinion:
                self.second_opinion.runner = None
            raise
        finally:
            self._offer_unread()

    def _until_done(self) -> WriterStop:
        self._offer_unread()
        suite, fruitless, offered, most = self.suite, 0, self.offered, self.suite.size
        while suite.missing:
            self._show_progress()
            if self.brief.probes:
                self.brief.probes.try_new(suite, self.runner)
            round_ = self._next_round()
            outputs = self.runner.run(map(self._ask, round_))
            self._offer_unread()
            if all(output.error for output in outputs):
                return WriterStop("writer_unavailable", self._fault)
            fruitless += len(round_)
            # A case that joins two families lowers their number, so only a new high is progress.
            if suite.size > most:
                fruitless, offered, most = 0, self.offered, suite.size
            if fruitless >= PATIENCE:
                unit = "case" if suite.target.unit == "cases" else "family"
                cause = f"the writer's last {count(fruitless, 'reply', 'replies')} added no {unit}"
                return WriterStop(
                    "writer_stalled", cause if self.offered > offered else self._fault
                )
        return WriterStop("reached")

    def _next_round(self) -> list[WriterBatch]:
        """The first batch goes alone, so that a writer that does not work costs one call."""
        missing, near_misses = self.suite.missing, self.suite.near_misses_missing
        width = self.runner.executor.jobs if self.suite.kept else 1
        size = min(self._size, missing + _SPARE)
        each = min(size, math.ceil(near_misses * min(1, size / missing)))
        batches = min(width, math.ceil(missing / size))
        return [WriterBatch(number, size, each) for number in islice(self._numbers, batches)]

    def _ask(self, batch: WriterBatch) -> Routine[AgentOutput]:
        writer = self.suite.grading.writer
        key = CallKey(
            role="proposer",
            purpose=_PURPOSE,
            agent_fingerprint=fingerprint_of(writer.settings),
            slot=(),
            trial=batch.number + 1,
        )
        job = Job(
            agent=writer.settings,
            request={"input": "\n\n".join(paragraphs(batch, self.suite, self.brief))},
            timeout_s=self.empty_answer.timeout_s,
            base=writer.folder,
        )

        def keep(output: AgentOutput) -> None:
            """As the call's review, this sees a reply uncut, even as the run is ending."""
            self._unread[batch.number] = records = records_in(output.text)
            if output.truncated or output.timed_out:
                self._size = min(self._size, max(1, batch.size // 2))
            if not records:
                self._fault = _fault_of(output)

        output = (yield from make(Call(key, job, keep))).output
        if output.error:
            self._fault = f"the writer failed ({clip(' '.join(output.error.split()), 300)})"
        return output

    def _offer_unread(self) -> None:
        """Offers the drafts in the order of their batches, whichever reply came first."""
        for number in sorted(self._unread):
            records, opinions = self._unread[number], list[str | None]()
            if self.second_opinion and self.suite.missing:
                opinions = self.second_opinion.of(records, material(number, self.suite, self.brief))
            while records:
                self.offered += 1
                self.suite.offer(
                    records.pop(0), self.empty_answer, opinions.pop(0) if opinions else None
                )
            del self._unread[number]
            self._show_progress()

    def _show_progress(self) -> None:
        suite = self.suite
        done = max(0, suite.wanted - suite.missing)
        self.runner.listener.advance(f"new {suite.target.unit}", done, suite.wanted)


def _fault_of(output: AgentOutput) -> str:
    if output.timed_out:
        return "the writer ran out of time, which --timeout sets"
    if output.refused:
        return f"the provider refused the request ({clip(scrubbed(output.refused), 200)})"
    if output.truncated:
        return "a limit on tokens cut the writer's reply off before one whole case"
    start = clip(" ".join(scrubbed(output.text[:1000]).split()), 80)
    return f"the writer's reply held no case in JSON or YAML (it began {start!r})"


# Finding the cases in a writer's reply, in whichever shape it chose.


def records_in(reply: str) -> list[Any]:
    """Whatever stands where a case should. A reply that was cut off gives its whole cases."""
    text = reply[:_LONGEST_REPLY].lstrip("\ufeff")
    blocks = _FENCE.split(text)[1::2]
    found = (
        _from_json([text])
        or _from_json(blocks)
        or [record for value in objects_in(text) for record in _cases_in(value, listed=False)]
        or _from_yaml(blocks or [text])
    )
    return [_with_an_input(storable(record)) for record in found[:_MOST_CASES]]


def _from_json(texts: list[str]) -> list[Any]:
    """The records, if every text is JSON. A model may leave a line break inside a string."""
    try:
        return [r for text in texts for r in _cases_in(json.loads(text, strict=False))]
    except (ValueError, RecursionError):
        return []


def _from_yaml(texts: list[str]) -> list[Any]:
    """A list in prose is YAML too, so it counts only if it has a case in it."""
    found: list[Any] = []
    for text in texts:
        with suppress(Refusal):
            found += _cases_in(parse_yaml(text[:_LONGEST_YAML], "the reply", "invalid_cases"))
    return found if any(map(_is_a_case, found)) else []


def _cases_in(value: Any, *, listed: bool = True) -> Iterator[Any]:
    """Every item of a list of cases counts, so that a broken one is reported."""
    if isinstance(value, list):
        yield from value if listed or any(map(_is_a_case, value)) else ()
    elif isinstance(value, dict):
        if _is_a_case(value) and not any(isinstance(value.get(key), list) for key in _LISTS):
            yield value
            return
        for key, inner in value.items():
            if key != "checks":
                yield from _cases_in(inner, listed=key in _LISTS)


def _is_a_case(value: Any) -> bool:
    """A `tool_used` check has an `input` too."""
    is_a_check = isinstance(value, dict) and value.get("kind") == "tool_used"
    return has_input(_with_an_input(value)) and not is_a_check


def _with_an_input(record: Any) -> Any:
    if not isinstance(record, dict) or has_input(record):
        return record
    key = next((key for key in _OTHER_INPUTS if isinstance(record.get(key), str)), None)
    return {"input" if name == key else name: value for name, value in record.items()}
