"""Finding the run in an evaluator's output folder.

People give the folder that they named to the evaluator, and it writes some levels below that.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.importers import harbor, lm_eval, swe_bench
from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import Request, Results, invalid
from skillratchet.importers.skill_creator import benchmark
from skillratchet.importers.skill_creator import folder as iteration

_DEPTH = 4  # SWE-bench's logs/run_evaluation/RUN/MODEL lies deepest
_BENCHMARK = "benchmark.json"


def folder_reader(path: Path) -> Callable[[Folder, Request], Results] | None:
    """The importer for a run's own folder. None for any other path."""
    if not path.is_dir():
        return None
    if iteration.is_folder(path):
        return iteration.read_folder
    if benchmark.is_document(Folder(path).json(path / _BENCHMARK)):
        return _read_benchmark
    if harbor.is_folder(path):
        return harbor.read_folder
    if swe_bench.is_folder(path):
        return swe_bench.read_folder
    return lm_eval.read_folder if lm_eval.is_folder(path) else None


def find_run(root: Path) -> Path:
    """The folder or file of the only run in `root`. Several are refused, with their paths."""
    found = list(_run_folders(root, _DEPTH))
    if found != [root]:
        found += swe_bench.reports_without_logs(root)
    runs = list({run.resolve(): run for run in found}.values())  # a link such as `latest` is no run
    if not runs:
        raise invalid(
            str(root),
            "this folder holds no skill-creator iteration (*/<configuration>/run-*/grading.json), "
            "Harbor job (*/result.json), SWE-bench run (*/report.json) or lm-eval run "
            "(samples_*.jsonl, which it writes with --log_samples)",
        )
    if len(runs) > 1:
        paths = list(map(str, runs))
        raise Refusal(
            "ambiguous_results",
            f"{root} holds {len(runs)} runs. Give one of them: {join_truncated(paths, 30)}.",
            kind="run",
            choices=paths,
        )
    return runs[0]


def _run_folders(folder: Path, depth: int) -> Iterator[Path]:
    if folder_reader(folder):
        yield folder
    elif depth:
        for inner in sorted(folder.glob("[!.]*/")):
            yield from _run_folders(inner, depth - 1)


def _read_benchmark(folder: Folder, request: Request) -> Results:
    return benchmark.read_document(folder.json(folder.root / _BENCHMARK), folder, request)
