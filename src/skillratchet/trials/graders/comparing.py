"""Graders that compare a reply or a file with what is expected: text, numbers and schemas."""

import atexit
import math
import os
import pickle
import re
import signal
import subprocess
import sys
from abc import abstractmethod
from contextlib import suppress
from copy import copy
from fractions import Fraction
from json import JSONDecodeError
from pathlib import Path
from typing import Any, Self

from skillratchet.base import limits
from skillratchet.base.json_text import text_of
from skillratchet.base.model_output import json_in, strict_json
from skillratchet.base.phrases import clip
from skillratchet.base.tables import read_number
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import (
    FileContainsGrader,
    FileExistsGrader,
    NumericGrader,
    SchemaGrader,
    TextGrader,
)
from skillratchet.gate.metrics import exact
from skillratchet.skill.legacy_text import as_text
from skillratchet.trials.attachments import place_of
from skillratchet.trials.graders import choices, prose
from skillratchet.trials.graders.choices import AnswerSet, key_of
from skillratchet.trials.graders.final_number import final_number, value_of
from skillratchet.trials.graders.grader import ExpectedAnswer, Grade, Grader, Work

LIMIT_S = 2.0
_idle: list["subprocess.Popen[bytes]"] = []

_HEDGED = Grade(passed=False, feedback="It names the answer, but does not give it as its own.")
_NUMBER = r"-?\d+(?:\.\d+)?"
_NUMBER_LIST = re.compile(
    rf"(?<![\d.]){_NUMBER}(?:(?:(?:, |\n){_NUMBER})*,? or {_NUMBER}|(?:(?:, |\n){_NUMBER}){{2,}})"
)
_PLAIN_WORDS = re.compile(r"(?:\w|\\?[ -])+")
_MARKDOWN = re.compile(r"[*_`\\]")
_SHORT_NAME = 4
"""A name of up to this many letters may be another word in lower case, as May and Will are."""

_LARGEST_FILE = 32 * limits.MIB


class ExactMatch(ExpectedAnswer):
    """Passes a reply that is the expected text or JSON value, and no more."""

    settings: TextGrader

    def matches(self, case: Case, text: str) -> bool:
        if isinstance(case.wanted, str):
            return self.is_same_text(case, text)
        value = json_in(text)
        # In Python, True equals 1. As answers they differ.
        return value == case.wanted and isinstance(value, bool) == isinstance(case.wanted, bool)

    def is_same_text(self, case: Case, reply: str) -> bool:
        wanted, said = _comparable(case.expected, reply, case, self.settings.ignore_case)
        return wanted.strip() == said.strip()


class _WithFeedback(ExpectedAnswer):
    """A grader that can say why a reply fails."""

    @abstractmethod
    def graded(self, case: Case, reply: str) -> Grade: ...

    def matches(self, case: Case, text: str) -> bool:
        return self.graded(case, text).passed

    def grade(self, work: Work) -> Grade:
        return self.graded(work.case, work.output.text)


class TextSearch(_WithFeedback):
    """A grader that looks for its answer inside the reply, where other answers can stand too."""

    settings: TextGrader
    answer_set = AnswerSet()

    @abstractmethod
    def answers_of(self, case: Case) -> list[str]:
        """The texts that it looks for."""

    def among(self, answer_set: AnswerSet) -> Self:
        """The same grader, which also fails a reply that hedges between these answers."""
        grader = copy(self)
        grader.answer_set = answer_set
        return grader

    def unless_hedged(self, case: Case, reply: str) -> Grade:
        """The grade of a reply that holds the answer: a pass, unless it is one guess of several."""
        answers, own = self.answer_set, set(map(key_of, self.answers_of(case)))
        if not own or not answers.answers:
            return Grade(passed=True)
        if answers.are_labels:
            label = choices.chosen(answers.mentions(reply, answers.keys))
            return Grade(passed=True) if label in own else _HEDGED
        said = key_of(reply)
        rivals = {key for key in answers.keys if key in said} - own
        if len(own) == 1 and all(
            re.fullmatch(_NUMBER, n) and _is_only_in_lists(n, said) for n in own
        ):
            return _HEDGED
        too_many = math.inf if answers.are_keywords else (len(answers.keys) - len(own)) / 2
        for answer in own:
            mentions = answers.mentions(reply, {answer, *rivals})
            if choices.is_hedged(answer, mentions, too_many):
                return _HEDGED
        return Grade(passed=True)


class Contains(TextSearch):
    """Passes a reply that holds the expected text, or each of a list."""

    def answers_of(self, case: Case) -> list[str]:
        return list(map(text_of, case.wanted)) if isinstance(case.wanted, list) else [case.expected]

    def graded(self, case: Case, reply: str) -> Grade:
        plain = prose.Prose.of(reply).text

        def is_found(answer: str) -> bool:
            texts = (reply, plain) if _MARKDOWN.search(answer) else (plain,)
            return any(self._holds(case, text, answer.strip()) for text in texts)

        if all(map(is_found, self.answers_of(case))):
            return self.unless_hedged(case, reply)
        return Grade(passed=False)

    def _holds(self, case: Case, reply: str, answer: str) -> bool:
        if not self.settings.whole_words or not answer:
            return _is_in(answer, reply, case, self.settings.ignore_case)
        wanted, said = map(prose.with_signs_on_digits, _comparable(answer, reply, case, False))
        if self.settings.ignore_case or self._is_prose(answer, case):
            wanted, said = prose.caseless(wanted), prose.caseless(said)
        return any(prose.whole_words(wanted, said))

    def _is_prose(self, answer: str, case: Case) -> bool:
        """Whether a sentence or a heading may change its case, as it may not that of a code."""
        if self.answer_set.are_labels:
            return len(answer) > 1
        is_the_task = answer not in case.input and answer.lower() in case.input.lower()
        if is_the_task or len(answer) == 1 or "_" in answer:
            return False
        is_a_name = all(word == word.capitalize() or word.islower() for word in answer.split())
        return answer.islower() or (is_a_name and len(answer) > _SHORT_NAME)


class RegexMatch(TextSearch):
    """Passes a reply that the expected pattern matches."""

    @property
    def flags(self) -> int:
        return re.IGNORECASE if self.settings.ignore_case else re.NOFLAG

    def answers_of(self, case: Case) -> list[str]:
        """A pattern of plain words is an answer, as promptfoo's `icontains` becomes one."""
        return [case.expected.replace("\\", "")] if _PLAIN_WORDS.fullmatch(case.expected) else []

    def graded(self, case: Case, reply: str) -> Grade:
        try:
            re.compile(case.expected, self.flags)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"its `expected` is not a regular expression ({error})") from None
        written = case.expected, reply.strip()
        for pattern, text in dict.fromkeys([written, tuple(map(prose.composed, written))]):
            grade = search(pattern, self.flags, text)
            if grade.passed:
                return self.unless_hedged(case, reply)
            if grade.undecided:
                break
        return grade


class LastNumber(ExpectedAnswer):
    """Passes a reply whose result is the expected number, within the tolerance."""

    settings: NumericGrader

    def matches(self, case: Case, text: str) -> bool:
        written = prose.as_read(case.expected).strip().removesuffix("%")
        try:
            wanted = value_of(written) or exact(read_number(written, "."))
        except ValueError:
            raise ValueError("its `expected` is not a number") from None
        number = final_number(text)
        return number is not None and any(self.is_near(each, wanted) for each in number.values)

    def is_near(self, value: Fraction, wanted: Fraction) -> bool:
        relative = abs(wanted) * exact(self.settings.relative_tolerance)
        return abs(value - wanted) <= max(exact(self.settings.tolerance), relative)


class FitsSchema(_WithFeedback):
    """Passes JSON that fits a JSON Schema: the grader's own, or else the case's."""

    settings: SchemaGrader

    def applies_to(self, case: Case) -> bool:
        return self.settings.json_schema is not None or super().applies_to(case)

    def graded(self, case: Case, reply: str) -> Grade:
        schema = self._schema(case)
        try:
            value = strict_json(reply)
        except JSONDecodeError as error:
            return Grade(passed=False, feedback=f"The output is not JSON ({error}).")
        except (ValueError, RecursionError):
            return undecided("it is nested too deep, or holds too long a number")
        return _grade_in_host("schema", schema, value)

    def _schema(self, case: Case) -> dict[str, Any]:
        import jsonschema  # slow to load, and no other grader needs it

        schema = self.settings.json_schema
        if schema is None:
            schema = json_in(case.wanted) if isinstance(case.wanted, str) else case.wanted
        if not isinstance(schema, dict):
            raise ValueError("its `expected` is not a JSON Schema")
        try:
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ValueError(f"its schema is not valid ({error.message})") from None
        return schema


class FileExists(Grader):
    """Passes if the agent left a file at the path."""

    settings: FileExistsGrader
    reads_rubric = False
    needs_tools = True

    def check_case(self, case: Case) -> None:
        if place_of(self.settings.path) in map(place_of, case.hidden_files):
            raise ValueError(f"{self.settings.path} is a hidden file, so it always exists")

    def grade(self, work: Work) -> Grade:
        exists = _place_in(work.folder, self.settings.path) is not None
        state = "exists" if exists else "does not exist"
        return Grade(passed=exists, feedback=f"{self.settings.path} {state}.")


class FileContains(Grader):
    """Passes if a file that the agent left holds the expected text, or each of a list."""

    settings: FileContainsGrader
    reads_rubric = False
    needs_tools = True

    def applies_to(self, case: Case) -> bool:
        return any(map(str.strip, self._parts(case)))

    def check_case(self, case: Case) -> None:
        if not self.applies_to(case):
            raise ValueError("it has no `expected`, which the file_contains grader needs")

    def grade(self, work: Work) -> Grade:
        path = self.settings.path

        def unread(why: str) -> Grade:
            return Grade(passed=False, feedback=f"{path} {why}.", undecided=True)

        if (place := _place_in(work.folder, path)) is None:
            return unread("does not exist")
        if not place.is_file() or not os.access(place, os.R_OK):
            return unread("is not a file that can be read")
        if place.stat().st_size > _LARGEST_FILE:
            return unread(f"is over {_LARGEST_FILE // limits.MIB} MiB")
        content = place.read_bytes()
        if (text := as_text(content) if content else "") is None:
            return unread("is not text")
        parts = self._parts(work.case)
        lacking = self.lacking(work.case, parts, text)
        listing = clip(", ".join(map(repr, lacking or parts)), 300)
        feedback = f"{path} {'lacks' if lacking else 'holds'} {listing}."
        return Grade(passed=not lacking, feedback=feedback)

    def _parts(self, case: Case) -> list[str]:
        wanted = case.wanted if self.settings.expected is None else self.settings.expected
        return list(map(text_of, wanted if isinstance(wanted, list) else [wanted]))

    def lacking(self, case: Case, parts: list[str], content: str) -> list[str]:
        return [p for p in parts if not _is_in(p, content, case, self.settings.ignore_case)]


def _comparable(answer: str, text: str, case: Case, ignore_case: bool) -> tuple[str, str]:
    """The answer and the text, in the spelling in which they are compared."""
    is_literal = prose.is_about_spelling(answer, case.input)
    answer, text = map(prose.composed if is_literal else prose.as_read, (answer, text))
    return (prose.caseless(answer), prose.caseless(text)) if ignore_case else (answer, text)


def _is_in(answer: str, text: str, case: Case, ignore_case: bool) -> bool:
    wanted, said = _comparable(answer, text, case, ignore_case)
    return wanted in said


def _is_only_in_lists(number: str, reply: str) -> bool:
    """Whether the reply has the number only in lists such as `3, 4, 5` or `4 or 5`."""
    rest = _NUMBER_LIST.sub(" ", reply)
    return any(prose.whole_words(number, reply)) and not any(prose.whole_words(number, rest))


def _place_in(folder: Path, path: str) -> Path | None:
    """The real path, if anything is there. A link out of the folder is not the agent's work."""
    place = Path(os.path.realpath(folder / path))
    return place if place.is_relative_to(folder.resolve()) and os.path.exists(place) else None


# Matching a pattern or a JSON Schema against an agent's output, within a limit on time.
#
# Python cannot stop a regular expression from another thread, and a signal stops one only on the
# main thread, and late. So matches run in a process of their own, which is kept for the next one.
# The limit is on processor time, so that a busy machine changes no grade.


def search(pattern: str, flags: int, text: str) -> Grade:
    return _grade_in_host("regex", pattern, int(flags), text)


def undecided(cause: object) -> Grade:
    """The failing grade of an output that could not be checked."""
    feedback = f"The output could not be checked: {cause}."
    return Grade(passed=False, feedback=feedback, undecided=True)


def _grade_in_host(*request: object) -> Grade:
    """Raises ValueError if the pattern or the schema itself is at fault."""
    try:
        verdict, detail = _exchange(pickle.dumps((LIMIT_S, *request)))
    except RecursionError:
        return undecided("it is nested too deep")
    if verdict == "invalid":
        raise ValueError(detail)
    if verdict == "undecided":
        return undecided(detail)
    return Grade(passed=verdict == "fits", feedback=detail.encode(errors="replace").decode())


def _exchange(request: bytes) -> tuple[str, str]:
    host = _host()
    assert host.stdin and host.stdout
    try:
        host.stdin.write(request)
        host.stdin.flush()
        answer: tuple[str, str] = pickle.load(host.stdout)
    except (EOFError, BrokenPipeError):
        status = host.wait()
        _close(host)
        if status != -signal.SIGVTALRM:
            raise OSError(f"the process for matching ended with status {status}") from None
        return "undecided", f"matching it took over {LIMIT_S:g} s, as a pattern that backtracks can"
    except BaseException:
        _close(host)
        raise
    _idle.append(host)
    return answer


def _host() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (host := _idle.pop()).poll() is not None:
            _close(host)
        return host
    script = Path(__file__).with_name("matching_host.py")
    return subprocess.Popen(
        [sys.executable, "-P", str(script)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _close(host: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), host:
        host.kill()


@atexit.register
def _close_all() -> None:
    while _idle:
        _close(_idle.pop())
