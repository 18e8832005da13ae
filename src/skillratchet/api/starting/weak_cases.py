"""Leaving the cases that a decoy passes out of the objective that `start` writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillratchet.api.starting.objective_text import objective_text
from skillratchet.contracts.calls import Options
from skillratchet.contracts.canonical import canonical
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.budget import Budget
from skillratchet.evaluation.cache import CallCache
from skillratchet.evaluation.checkpoints import open_checkpoint
from skillratchet.evaluation.freezing import freeze
from skillratchet.evaluation.retries import RetryPolicy
from skillratchet.evaluation.runner import open_runner
from skillratchet.evaluation.screening import Screening, Weak, left_out_notice
from skillratchet.formats.yaml_text import parse_yaml
from skillratchet.workspace import disk


def finish(screening: Screening, options: Options, budget: Budget) -> None:
    policy = RetryPolicy.of(screening.suite.evaluation)
    with _kept_calls(screening) as cache, open_runner(options, policy, cache, budget) as runner:
        screening.finish(runner)
    screening.require_a_sound_case()


def leave_out(weak: Weak, objective: Path) -> Notice:
    keys = parse_yaml(objective.read_text(encoding="utf-8"), str(objective), "invalid_objective")
    keys["evaluation"]["left_out"] = sorted(weak)
    disk.write_file(objective, objective_text(keys).encode())
    return left_out_notice(weak)


@contextmanager
def _kept_calls(screening: Screening) -> Iterator[CallCache]:
    """The judges' calls outlast a cap or a kill, and go once all are made."""
    if not screening.planned_calls:
        yield CallCache()
        return
    suite = screening.suite
    frozen = freeze(suite, suite.folder)
    inputs = os.fsencode(suite.objective_file.name) + canonical([frozen.cases, frozen.files])
    with open_checkpoint("start", inputs, suite.folder) as checkpoint:
        yield checkpoint.calls
        checkpoint.is_finished = True
