"""Three tasks from public data that people labelled. The data is read in place.

| Task | Data | Credit |
|---|---|---|
| routing | BANKING77 | PolyAI (Casanueva et al., 2020), CC BY 4.0 |
| booking | RESTAURANTS-8K | PolyAI (Coope et al., 2020), CC BY 4.0 |
| entries | The cleaned E2E data | Novikova et al. (2017) and Dušek et al. (2019), CC BY-SA 4.0 |

The grouping of intents into queues, the first skills and the scripted rules are model-labelled.
"""

import csv
import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / ".data"
UNSEEN = 200


@dataclass(frozen=True)
class Case:
    text: str
    label: str = ""
    patterns: tuple[tuple[str, str], ...] = ()
    """With no label: each criterion in words, and the pattern that a reply must match for it."""
    about: dict[str, str] = field(default_factory=dict, compare=False)
    """What the scripted proposer knows of it."""

    def __str__(self) -> str:
        return self.text

    def unmet(self, reply: str) -> list[str]:
        if self.label:
            return [] if reply == self.label else [f"The right answer is {self.label}"]
        return [name for name, rule in self.patterns if not re.search(rule, reply, re.IGNORECASE)]

    def score(self, reply: str) -> float:
        return 1 - len(self.unmet(reply)) / max(1, len(self.patterns))


@dataclass(frozen=True)
class Task:
    start: str
    """The skill that every method begins with."""
    labels: tuple[str, ...]
    read: Callable[[], list[Case]]
    rules: Callable[[Case, str], list[str]]
    """The rules that could be written from a failed case and its reply."""

    @cached_property
    def _shuffled(self) -> list[Case]:
        cases = sorted({case.text: case for case in self.read()}.values(), key=str)
        random.Random(0).shuffle(cases)
        return cases

    @property
    def unseen(self) -> list[Case]:
        """No method gets these. They give a skill's true score."""
        return self._shuffled[:UNSEEN]

    def suite(self, seed: int, size: int) -> list[Case]:
        return random.Random(seed).sample(self._shuffled[UNSEEN:], size)


def _table(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


# Routing: send a bank customer's message to one of eight queues.

_QUEUES = {
    "fees": "exchange|fiat|_charge$|fee_|extra_charge",
    "fraud": "stolen|compromised|not_recognised",
    "cash": "withdrawal|cash_received|atm|swallowed",
    "deposits": "top_up|topping|deposit|apple_pay|supported_cards",
    "transfers": "transfer|beneficiary|receiving",
    "payments": "payment|refund|charged_twice",
    "cards": "card|pin|contactless",
    "account": "",
}
"""An intent goes to the first queue whose pattern its name matches."""
_TOPICS = {
    "fees": ["Charges and fees", "Exchange rates and currencies"],
    "fraud": ["Lost and stolen things", "Payments that the customer does not recognise"],
    "cash": ["Cash machines", "ATM withdrawals"],
    "deposits": ["Top-ups", "Adding money by card, cheque or phone"],
    "transfers": ["Money sent or received", "Bank transfers and beneficiaries"],
    "payments": ["Refunds", "Pending or declined purchases"],
    "cards": ["Getting or activating a card", "PINs and cards that do not work"],
    "account": ["Proof of identity", "Personal details and who may have an account"],
}


def _messages() -> list[Case]:
    def case(row: dict[str, str]) -> Case:
        intent = row["category"].lower().rstrip("?")
        queue = next(name for name, pattern in _QUEUES.items() if re.search(pattern, intent))
        message = " ".join(row["text"].split())
        about = {"intent": intent.replace("_", " "), "message": message}
        return Case(f"Message: {message}\nWhich queue?", queue, about=about)

    rows = _table("task-specific-datasets/banking_data/test.csv")
    return [case(row) for row in rows if len(row["text"]) < 90]


def _routing_rules(case: Case, reply: str) -> list[str]:
    queue, intent = case.label, case.about["intent"]
    return [
        *(f"{topic}: {queue}." for topic in _TOPICS[queue] * 2),
        f"A question on {intent} belongs in {queue}.",
        f"For {intent}, choose {queue}.",
        f"{intent.capitalize()} is {queue}, not {reply}.",
        f'"{case.about["message"]}": {queue}.',
        "Look for the customer's main concern.",
    ]


# Booking: note a table booking's date, time and party, and little else. It has 3 or 4 criteria.

_DETAILS = {"date": "date", "time": "time", "people": "party"}
_SPARE_WORDS = 2


def _requests() -> list[Case]:
    folder = DATA / "task-specific-datasets/span_extraction/restaurant8k"
    files = (folder / name for name in ("train_0.json", "test.json"))
    cases = []
    for row in (row for file in files for row in json.loads(file.read_text(encoding="utf-8"))):
        text = row["userInput"].get("text", "")
        spans = {label["slot"]: label["valueSpan"] for label in row.get("labels", [])}
        if not (45 < len(text) < 110 and len(spans) >= 2 and spans.keys() <= _DETAILS.keys()):
            continue
        found = {
            name: text[span.get("startIndex", 0) : span["endIndex"]].strip(" .,?!")
            for slot, name in _DETAILS.items()
            if (span := spans.get(slot))
        }
        most = sum(len(words.split()) for words in found.values()) + _SPARE_WORDS
        patterns = (
            *(
                (f'Gives the {name} as "{words}"', re.escape(words))
                for name, words in found.items()
            ),
            (f"Has at most {most} words", rf"^\s*\S+(\s+\S+){{0,{most - 1}}}\s*$"),
        )
        message = " ".join(text.split())
        about = {**found, "message": message}
        cases.append(Case(f"Message: {message}\nNote:", patterns=patterns, about=about))
    return cases


def _booking_rules(case: Case, reply: str) -> list[str]:
    details = {name: words for name, words in case.about.items() if name != "message"}
    rules = [f"Message: {case.about['message']} Note: {', '.join(details.values())}"] * 2
    for name, words in details.items():
        if words.lower() not in reply.lower():
            rules += [f"Include the {name}.", f'Copy the {name} exactly, such as "{words}".']
    if case.unmet(reply)[-1].startswith("Has at most"):
        rules += ["Use as few words as you can.", "Write a list, not a sentence."]
    return [*rules, "Read the message with care."]


# Entries: say whether a description of a restaurant bears out an entry in a directory.

_VALUES = {
    "food": ["French", "Italian", "Japanese", "Indian", "Chinese", "English"],
    "area": ["riverside", "city centre"],
    "eatType": ["pub", "restaurant", "coffee shop"],
}
_ACTIONS = {"keep": "says the same", "fix": "says something else", "ask": "does not say"}


def _entries() -> list[Case]:
    """People wrote each text from a record. An entry is in the record, against it, or absent."""
    rows, luck, cases = _table("e2e-cleaning/cleaned-data/test-fixed.csv"), random.Random(0), []
    for row in (row for row in rows if row["fixed"] == "0" and len(row["ref"]) < 130):
        record, action = dict(re.findall(r"(\w+)\[(.*?)\]", row["mr"])), luck.choice([*_ACTIONS])
        if keys := [key for key in _VALUES if (key in record) != (action == "ask")]:
            key = luck.choice(keys)
            others = [value for value in _VALUES[key] if value != record.get(key)]
            value = record[key] if action == "keep" else luck.choice(others)
            about = {"key": key.replace("eatType", "kind"), "value": value, "text": row["ref"]}
            text = "Text: {text}\nEntry: {key} = {value}\nAction:".format(**about)
            cases.append(Case(text, action, about=about))
    return cases


def _entry_rules(case: Case, reply: str) -> list[str]:
    action, key, value = case.label, case.about["key"], case.about["value"]
    when = _ACTIONS[action]
    return [
        f"If the text {when}, answer {action}.",
        f"Answer {action} when the text {when} about the {key}.",
        f"If the entry is {value} and the text {when}: {action}.",
        f"Do not answer {reply} when the text {when}.",
        f"Prefer {action} to {reply}.",
        " ".join([*case.text.split(), action]),
        "Compare the entry with the text word by word.",
    ]


TASKS = {
    "routing": Task(
        f"Send a bank customer's message to one queue: {', '.join(sorted(_QUEUES))}.",
        tuple(_QUEUES),
        _messages,
        _routing_rules,
    ),
    "booking": Task(
        "Note down the details of this booking request.", (), _requests, _booking_rules
    ),
    "entries": Task(
        "Check a directory entry against the text. Answer keep, fix or ask.",
        tuple(_ACTIONS),
        _entries,
        _entry_rules,
    ),
}
