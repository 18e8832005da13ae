"""The writer's loop: batches of drafts, until there are enough or there is a reason to stop."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count as numbers
from itertools import islice
from typing import Any, cast

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import storable
from skillratchet.base.errors import Refusal
from skillratchet.base.model_output import objects_in
from skillratchet.base.phrases import clip, count
from skillratchet.base.yaml_text import parse_yaml
from skillratchet.cases.grow.vetting import EmptyAnswer, GrowingSuite
from skillratchet.cases.grow.writer_prompt import WriterBatch, prompt_for
from skillratchet.cases.readers.records import has_input
from skillratchet.contracts.suites import StopReason
from skillratchet.skill.redaction import scrubbed
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.call import Call, CallKey, fingerprint_of
from skillratchet.trials.jobs import Job
from skillratchet.trials.runner import Runner
from skillratchet.trials.scheduler import Routine, make
from skillratchet.workspace.journal import IndexedCall

# Finding the cases in a writer's reply, in whichever shape it chose.

LONGEST_REPLY = 2_000_000
_LONGEST_YAML = 200_000
_MOST_CASES = 2_000
_FENCE = re.compile(r"^```[\w-]*[ \t\r]*$", re.MULTILINE)
_LISTS = ("cases", "evals", "tests")
_OTHER_INPUTS = ("request", "task", "message", "user")


def records_in(reply: str) -> list[Any]:
    """Whatever stands where a case should. Of a reply that was cut off, the whole cases."""
    text = reply[:LONGEST_REPLY].lstrip("\ufeff")
    blocks = _FENCE.split(text)[1::2]
    found = (
        _from_json([text])
        or _from_json(blocks)
        or [record for value in objects_in(text) for record in _cases_in(value, listed=False)]
        or _from_yaml(blocks or [text])
    )
    return [_with_an_input(storable(record)) for record in found[:_MOST_CASES]]


def _from_json(texts: list[str]) -> list[Any]:
    """Nothing unless each is JSON. A model may leave a line break inside a string."""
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


# Asking the writer for batches of cases until there are enough, or there is a reason to stop.

BATCH, BATCH_WITH_FILES = 10, 5
PATIENCE = 4
"""The batches in a row that may add nothing."""
_PURPOSE = "grow"
_CUT = re.compile(r"\[\.\.\. [\d,]+ characters cut \.\.\.\]")
_SPARE = 2
"""Asked for beyond what is missing, since some will be dropped."""


@dataclass(frozen=True)
class WriterStop:
    reason: StopReason
    cause: str = ""
    """Why it fell short, as the end of a sentence."""

    @property
    def is_final(self) -> bool:
        """Whether the same command has nothing left to do."""
        return self.reason in ("reached", "writer_stalled")


@dataclass(kw_only=True)
class GrowthLoop:
    suite: GrowingSuite
    writer: NamedAgent
    prose: Mapping[str, str]
    runner: Runner
    empty_answer: EmptyAnswer
    offered: int = 0
    """The drafts that the writer's replies held, sound or not."""
    _numbers: Iterator[int] = field(default_factory=numbers)
    """Of the batches that are still to be asked for."""
    _size: int = BATCH
    _fault: str = ""
    """What was wrong with the latest reply that held no draft."""
    _unread: dict[int, list[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if any(case.files for case in self.suite.seeds.cases):
            self._size = BATCH_WITH_FILES

    def resume(self, calls: Iterable[IndexedCall]) -> int:
        """Take in the replies that an earlier run paid for, and give their number."""
        answered = {
            c.trial - 1: c for c in calls if c.purpose == _PURPOSE and c.trial and not c.failed
        }
        for number, call in answered.items():
            self._unread[number] = records_in(_before_any_cut(call.reply.output))
        self._numbers = (number for number in numbers() if number not in answered)
        return len(answered)

    def run(self) -> WriterStop:
        """At an interrupt too, `suite` holds every sound case that had arrived."""
        try:
            return self._until_done()
        except OutOfBudgetError as spent:
            flag = spent.cap.rule.replace("_", "-")
            self._read()
            fault = f", and {self._fault}" if self._fault and not self.offered else ""
            return WriterStop(cast("StopReason", spent.cap.rule), f"--{flag} was reached{fault}")
        except Refusal as refusal:
            cause = refusal.cause.rstrip(".")
            return WriterStop("writer_unavailable", cause[:1].lower() + cause[1:])
        except KeyboardInterrupt:
            self.empty_answer.runner = None
            raise
        finally:
            self._read()

    def _until_done(self) -> WriterStop:
        self._read()
        suite, barren, offered, most = self.suite, 0, self.offered, self.suite.size
        while suite.missing:
            self._show_progress()
            round_ = self._next_round()
            outputs = self.runner.run(map(self._ask, round_))
            self._read()
            if all(output.error for output in outputs):
                return WriterStop("writer_unavailable", self._fault)
            barren += len(round_)
            # A case that joins two families lowers their number, so only a new high is progress.
            if suite.size > most:
                barren, offered, most = 0, self.offered, suite.size
            if barren >= PATIENCE:
                unit = "case" if suite.target.unit == "cases" else "family"
                cause = f"the writer's last {count(barren, 'reply', 'replies')} added no {unit}"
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
        settings = self.writer.settings
        key = CallKey(
            role="proposer",
            purpose=_PURPOSE,
            agent_fingerprint=fingerprint_of(settings),
            slot=(),
            trial=batch.number + 1,
        )
        job = Job(
            agent=settings,
            request={"input": prompt_for(batch, self.suite, self.prose)},
            timeout_s=self.empty_answer.timeout_s,
            base=self.writer.folder,
        )

        def keep(output: AgentOutput) -> None:
            """It sees the whole reply, and also one that arrives as the run is ending."""
            self._unread[batch.number] = records = records_in(output.text)
            if output.truncated or output.timed_out:
                self._size = min(self._size, max(1, batch.size // 2))
            if not records:
                self._fault = _fault_of(output)

        output = (yield from make(Call(key, job, keep))).output
        if output.error:
            self._fault = f"the writer failed ({clip(' '.join(output.error.split()), 300)})"
        return output

    def _read(self) -> None:
        """In the order of the batches, whichever came first."""
        for number in sorted(self._unread):
            while self._unread[number]:
                self.offered += 1
                self.suite.offer(self._unread[number].pop(0), self.empty_answer)
            del self._unread[number]
            self._show_progress()

    def _show_progress(self) -> None:
        suite, budget = self.suite, self.runner.budget
        done = max(0, suite.wanted - suite.missing)
        label = f"new {suite.target.unit}"
        self.runner.listener.progress(label, done, suite.wanted, budget.calls, budget.cost)


def _before_any_cut(stored: str) -> str:
    """The journal takes the middle out of a very long reply, which could join two cases."""
    return _CUT.split(stored, maxsplit=1)[0]


def _fault_of(output: AgentOutput) -> str:
    if output.timed_out:
        return "the writer ran out of time, which --timeout sets"
    if output.refused:
        return f"the provider refused the request ({clip(scrubbed(output.refused), 200)})"
    if output.truncated:
        return "a limit on tokens cut the writer's reply off before one whole case"
    start = clip(" ".join(scrubbed(output.text[:1000]).split()), 80)
    return f"the writer's reply held no case in JSON or YAML (it began {start!r})"
