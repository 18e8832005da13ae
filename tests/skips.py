"""A pytest plug-in that lists the skipped tests in a file, for `pytest @FILE` to run."""

from pathlib import Path


def pytest_addoption(parser):
    parser.addoption(
        "--record-skips", metavar="FILE", help="write the ids of the skipped tests here"
    )


def pytest_terminal_summary(terminalreporter, config):
    is_worker = hasattr(config, "workerinput")  # of xdist, which has seen only some of the tests
    if (path := config.getoption("--record-skips")) and not is_worker:
        skipped = {report.nodeid for report in terminalreporter.stats.get("skipped", [])}
        Path(path).write_text("".join(f"{test}\n" for test in sorted(skipped)), encoding="utf-8")
