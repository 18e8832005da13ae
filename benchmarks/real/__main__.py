"""Runs the nights that the results file lacks, adds each as it ends, and prints the tables."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.real import mailbox
from benchmarks.real.night import Night
from benchmarks.real.tables import BASELINE, OURS, Nights, identity, longest_nights, plot, report
from benchmarks.real.tasks import TASKS
from benchmarks.rivals import RIVALS
from skillratchet.agents.named import agent_named
from skillratchet.trials.jobs import Job, Worker

RESULTS = Path(__file__).with_name("results.jsonl")
BUDGETS, _CHECKPOINTS = (600, 1000), (300, 600)
REPORTED = 1000
"""The first seed to report on. Tune on those below it."""
_KEY = ("task", "proposer", "method", "budget", "seed")


@contextmanager
def _proposer(name: str, box: Path | None) -> Iterator[Callable[[str], str] | None]:
    if box:
        yield partial(mailbox.ask, box)
        mailbox.close(box)
    elif name == "scripted":
        yield None
    else:
        agent = agent_named(name, "--proposer")
        agent.require_installed()

        def ask(prompt: str) -> str:
            job = Job(
                agent=agent.settings, request={"input": prompt}, timeout_s=900, base=agent.folder
            )
            if (output := worker.perform(job)).error:
                sys.exit(f"The proposer failed: {output.error}")
            return output.text

        with closing(Worker()) as worker:
            yield ask


def _night(key: dict, proposer: Callable[[str], str] | None) -> dict:
    """A row of results. Its `curve` has calls, and the true score and pass rate by then."""
    night, more = Night(TASKS[key["task"]], key["seed"], key["budget"], proposer), {}
    if key["method"] == OURS:
        from benchmarks.real import ours

        more = ours.run(night)
    elif key["method"] != BASELINE:
        RIVALS[key["method"]](night)
    assert night.calls <= night.budget
    points = [*(calls for calls in _CHECKPOINTS if calls < night.budget), night.budget]
    curve = [[calls, *night.true_scores(night.kept_at(calls))] for calls in points]
    print(f"{key} ended with this skill:\n{night.kept[-1][1]}\n", file=sys.stderr)
    return {**key, "calls": night.calls, "proposals": night.proposals, "curve": curve, **more}


def _planned(flags: argparse.Namespace) -> Iterator[dict]:
    for task in flags.tasks:
        yield dict(zip(_KEY, (task, None, BASELINE, 0, 0), strict=True))
    for seed, task, method in product(flags.seeds, flags.tasks, flags.methods):
        for budget in flags.budgets if method == OURS else [max(flags.budgets)]:
            yield dict(zip(_KEY, (task, flags.proposer, method, budget, seed), strict=True))


def _rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _run_the_missing(flags: argparse.Namespace) -> None:
    with _proposer(flags.proposer, flags.mailbox) as proposer:
        for key in _planned(flags):
            # Another process may be adding nights to the same file.
            done = longest_nights(_rows(flags.results)).get(identity(key))
            if not done or done["budget"] < key["budget"]:
                row = _night(key, proposer)
                with flags.results.open("a") as stream:
                    print(json.dumps(row), file=stream)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real", description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="*", choices=[OURS, *RIVALS], default=[OURS, *RIVALS])
    parser.add_argument("--budgets", nargs="+", type=int, default=BUDGETS, help="in calls")
    parser.add_argument(
        "--seeds",
        nargs="*",
        type=int,
        default=range(REPORTED, REPORTED + 2),
        help="one for each night. With none, only the tables are printed",
    )
    parser.add_argument(
        "--proposer",
        default="scripted",
        help="`scripted`, or an agent such as `claude`. With --mailbox, a name for the results",
    )
    parser.add_argument("--mailbox", type=Path, help="a folder where prompts wait for a model")
    parser.add_argument("--results", type=Path, default=RESULTS, help="a file to resume from")
    parser.add_argument("--plot", type=Path, help="where to write the plot")
    flags = parser.parse_args()
    if flags.mailbox and flags.proposer == "scripted":
        parser.error("--mailbox needs --proposer, to name the model that answers")
    if flags.seeds:
        _run_the_missing(flags)
    rows = _rows(flags.results)
    print(*report(rows), sep="\n")
    if flags.plot:
        plot(Nights(rows, flags.proposer), [*_CHECKPOINTS, max(flags.budgets)], flags.plot)


if __name__ == "__main__":
    main()
