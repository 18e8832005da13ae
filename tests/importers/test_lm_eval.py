"""The samples that lm-evaluation-harness logs."""

import json

import pytest

from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from tests.support import cli, refused, write


def sample(n, kind="none", prompt="", **scores):
    return {
        "doc_id": n,
        "doc": {"question": f"{n} + 1?", "hint": float("nan")},
        "target": str(n + 1),
        "arguments": {"gen_args_0": {"arg_0": prompt}},
        "filtered_resps": ["2"],
        "filter": kind,
        "metrics": list(scores),
        **scores,
    }


def lines(path, samples):
    return write(path, "".join(json.dumps(each) + "\n" for each in samples))


def test_documents_pair_whatever_the_prompt(tmp_path):
    parent = lines(tmp_path / "p", [sample(n, acc=n < 1, bleu=["a", "b"]) for n in range(3)])
    candidate = lines(tmp_path / "c", [sample(n, prompt="Skill", acc=1.0) for n in (2, 1, 0)])
    assert cli("compare", parent, candidate)["repaired_cases"] == ["1", "2"]


def test_filters_are_scorers_and_not_trials(tmp_path):
    path = lines(tmp_path / "r", [sample(0, "strict", match=0), sample(0, "loose", match=1)])
    choices = cli("compare", path, path, status=2)["error"]["details"]["choices"]
    assert choices == ["match,strict", "match,loose"]
    result = cli("compare", path, path, "--scorer", "match,loose")
    assert (result["valid_pairs"], result["paired_outcomes"]["preserved_successes"]) == (1, 1)


@pytest.mark.parametrize("scorer", ["f1", "f1,none"])
def test_a_score_needs_a_threshold(tmp_path, scorer):
    path = lines(tmp_path / "r", [sample(0, acc=0, f1=0.7)])
    flags = path, path, "--scorer", scorer
    assert "--pass-at" in refused("invalid_report", "compare", *flags)
    assert cli("compare", *flags, "--pass-at", "0.5")["parent_metrics"]["task_success_rate"] == 1


def test_older_samples_name_no_metrics_or_filter(tmp_path):
    old = {
        key: value for key, value in sample(0, acc=1).items() if key not in ("metrics", "filter")
    }
    assert cli("compare", *[write(tmp_path / "r", [old])] * 2)["valid_pairs"] == 1
    assert "which filter" in refused(
        "invalid_report", "compare", *[write(tmp_path / "r", [old] * 2)] * 2
    )


def test_a_folder_holds_one_run_of_each_task(tmp_path):
    for task in ("add", "add_more"):
        lines(tmp_path / f"samples_{task}_2026-01-02T03-04-05.6.jsonl", [sample(0, acc=1)])
    run = read_results(tmp_path, None, Selection()).run
    assert [case.id for case in run.cases] == ["add/0", "add_more/0"]
    lines(tmp_path / "samples_add_2026-01-03T03-04-05.6.jsonl", [sample(0, acc=1)])
    assert "more than one run" in refused("invalid_report", "compare", tmp_path, tmp_path)


def test_named_columns_still_read_it_as_a_table(tmp_path):
    path = lines(tmp_path / "r", [{**sample(n, acc=1), "doc": {}} for n in range(2)])
    assert (
        read_results(path, None, Selection(id_column="doc_id", pass_column="acc")).run.tool
        == "table"
    )


def test_the_summary_points_to_the_samples(tmp_path):
    path = write(tmp_path / "r", {"results": {}, "configs": {}, "versions": {}})
    assert "--log_samples" in refused("invalid_report", "compare", path, path)
