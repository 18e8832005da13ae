import io
import json
import random
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest
import zstandard

from tests.support import EVALUATORS, cli, codes, refused, write

PAIRS = json.loads((EVALUATORS / "expected.json").read_text())["pairs"]
ITERATION = EVALUATORS / "skill-creator" / "iteration-1"
ARMS = "--parent-arm", "old_skill", "--candidate-arm", "with_skill"
USUAL = PAIRS[0]["counts"]


def counts(result):
    return {
        **result["paired_outcomes"],
        "infrastructure_failures": result["infrastructure_failures"],
    }


def load(name):
    return json.loads((EVALUATORS / name).read_text())


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair["candidate"])
def test_true_counts_whatever_the_file_is_called(pair, tmp_path):
    files = [
        shutil.copy(EVALUATORS / pair[side], tmp_path / f"{side}.dat")
        for side in ("parent", "candidate")
    ]
    arms = [
        f"--{side}-arm={pair['select'][side]}"
        for side in ("parent", "candidate")
        if "select" in pair
    ]
    result = cli("compare", *files, *arms)
    assert (counts(result), result["missing_pairs"]) == (pair["counts"], 0)


def test_zstandard_needs_no_evaluator_in_the_process():
    script = (
        "import sys, skillratchet; result = skillratchet.compare(*sys.argv[1:]);"
        "print(result.paired_outcomes.repairs, {'inspect_ai', 'pytest', 'harbor'} & "
        "set(sys.modules))"
    )
    logs = [EVALUATORS / "inspect" / f"{side}.eval" for side in ("parent", "candidate")]
    assert subprocess.check_output([sys.executable, "-c", script, *logs], text=True) == "5 set()\n"


@pytest.mark.parametrize(
    ("parent", "candidate"),
    [
        ("promptfoo/parent.csv", "promptfoo/candidate.jsonl"),
        ("inspect/parent.json", "inspect/candidate.eval"),
    ],
)
def test_one_tools_formats_mix(parent, candidate):
    result = cli("compare", EVALUATORS / parent, EVALUATORS / candidate)
    assert (counts(result), codes(result)) == (USUAL, ["infrastructure_failures"])


@pytest.mark.parametrize(
    ("path", "choices"),
    [
        (EVALUATORS / "promptfoo/two-prompts.json", ["parent", "candidate"]),
        (EVALUATORS / "promptfoo/two-prompts.csv", ["parent", "candidate"]),
        (ITERATION, ["old_skill", "with_skill"]),
    ],
)
def test_several_arms_need_a_choice(path, choices):
    for flags in ((), ("--parent-arm", "other")):
        error = cli("compare", path, path, *flags, status=2)["error"]
        assert (error["code"], error["details"]["choices"]) == ("ambiguous_results", choices)


@pytest.mark.parametrize("label", [None, "same", "numbered"])
def test_promptfoo_cases_pair_on_their_variables(tmp_path, label):
    files = []
    for seed, side in enumerate(("parent", "candidate")):
        document = load(f"promptfoo/{side}.json")
        random.Random(seed).shuffle(rows := document["results"]["results"])
        for position, row in enumerate(rows):
            row["testIdx"] = position
            row["testCase"]["description"] = f"Test {position}" if label == "numbered" else label
            row["testCase"]["vars"]["skill"] = f"The text of the {side}"
        files.append(write(tmp_path / side, document))
    assert counts(cli("compare", *files)) == USUAL


def test_inspect_auto_numbered_ids_pair_on_their_inputs(tmp_path):
    files = []
    for seed, side in enumerate(("parent", "candidate")):
        log = load(f"inspect/{side}.json")
        random.Random(seed).shuffle(log["samples"])
        for number, sample in enumerate(log["samples"], 1):
            messages = [("system", side), ("user", sample["input"])]
            sample.update(
                id=number, input=[{"id": side, "role": r, "content": c} for r, c in messages]
            )
        files.append(write(tmp_path / side, log))
    result = cli("compare", *files)
    assert counts(result) == USUAL
    assert "paired_by_input" in codes(result)


@pytest.mark.parametrize("tool", ["promptfoo", "inspect"])
def test_one_id_with_two_inputs_is_not_paired(tmp_path, tool):
    text = (EVALUATORS / tool / "candidate.json").read_text().replace("2500 m", "25 m")
    result = cli("compare", EVALUATORS / tool / "parent.json", write(tmp_path / "c", text))
    assert (result["paired_outcomes"]["repairs"], result["missing_pairs"]) == (4, 2)
    assert result["parent_only_cases"] == result["candidate_only_cases"] == ["unit-km"]
    assert "input_changed" in codes(result)


def test_inspect_scorers_and_scores(tmp_path):
    files = []
    for side, quality in (("parent", 0.4), ("candidate", 0.8)):
        log = load(f"inspect/{side}.json")
        for sample in log["samples"]:
            sample["scores"]["judge"] = {"value": {"quality": quality, "tone": "P"}}
        files.append(write(tmp_path / side, log))
    error = cli("compare", *files, status=2)["error"]
    assert error["details"]["choices"] == ["includes", "judge.quality", "judge.tone"]
    assert counts(cli("compare", *files, "--scorer", "includes")) == USUAL
    assert "--pass-at" in refused("invalid_report", "compare", *files, "--scorer", "judge.quality")
    scored = counts(cli("compare", *files, "--scorer", "judge.quality", "--pass-at", "0.8"))
    assert (scored["repairs"], scored["infrastructure_failures"]) == (11, 1)
    assert counts(cli("compare", *files, "--scorer", "judge.tone"))["unresolved_failures"] == 11


def zstd_zip(members):
    """A zip with Zstandard members, as (name, packed bytes, stated size, checksum)."""
    body = index = b""
    for name, packed, size, crc in members:
        common = struct.pack("<5H3I2H", 63, 0, 93, 0, 0, crc, len(packed), size, len(name), 0)
        index += b"PK\1\2?\0" + common + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name.encode()
        body += b"PK\3\4" + common + name.encode() + packed
    total = len(members)
    return (
        body
        + index
        + b"PK\5\6"
        + struct.pack("<4H2IH", 0, 0, total, total, len(index), len(body), 0)
    )


def member(name, value):
    data = json.dumps(value).encode()
    frames = zstandard.compress(data[:50]) + zstandard.compress(data[50:])
    return name, frames, len(data), zlib.crc32(data)


def test_inspect_members_may_recur_and_span_frames(tmp_path):
    log = load("inspect/candidate.json")
    samples = log.pop("samples")
    members = [
        member("summaries.json", samples[:1]),
        member("header.json", log),
        member("summaries.json", samples),
    ]
    assert (
        counts(
            cli(
                "compare",
                EVALUATORS / "inspect/parent.eval",
                write(tmp_path / "c", zstd_zip(members)),
            )
        )
        == USUAL
    )


def test_skill_creator_folder_gives_true_tokens():
    for path in (ITERATION, ITERATION / "benchmark.json"):
        result = cli("compare", path, path, *ARMS)
        assert counts(result) == USUAL
        timings = [
            json.loads(p.read_text())["total_tokens"]
            for p in ITERATION.glob("*/with_skill/*/timing.json")
            if "eval-7" not in p.parts
        ]
        assert result["candidate_metrics"]["median_tokens"] == sorted(timings)[5]


def test_skill_creator_without_the_run_level(tmp_path):
    root = shutil.copytree(ITERATION, tmp_path / "iteration")
    for path in list(root.glob("*/*/run-1/*")):
        path.rename(path.parent.parent / path.name)
    for run in list(root.glob("*/*/run-1")):
        run.rmdir()
    for number, folder in enumerate(sorted(root.glob("eval-*"))):
        folder.rename(root / f"named-{number}")
    assert counts(cli("compare", root, root, *ARMS)) == USUAL


def junit(*cases):
    return (
        "<testsuite>"
        + "".join(f'<testcase classname="t" name="{n}">{body}</testcase>' for n, body in cases)
        + "</testsuite>"
    )


def test_junit_teardown_errors_escapes_and_outages(tmp_path):
    parent = write(tmp_path / "p", junit(("a", ""), ("b[caf\\xe9]", ""), ("c", ""), ("d", "")))
    outage = '<failure message="openai.RateLimitError: 429"/>'
    cases = (
        ("a", "<failure/>"),
        ("a", "<error/>"),
        ("b[caf\u00e9]", outage),
        ("c", "<error/>"),
        ("d", "<skipped/>"),
    )
    result = cli("compare", parent, write(tmp_path / "c", junit(*cases).encode("utf-16")))
    assert result["regressed_cases"] == ["t::a", "t::b[caf\u00e9]"]
    assert (result["infrastructure_failures"], result["parent_only_cases"]) == (1, ["t::d"])
    assert "possible_outage" in codes(result)


def harbor_job(root, trials):
    write(root / "result.json", {"n_total_trials": len(trials), "stats": {}})
    for number, (task, reward, more) in enumerate(trials):
        trial = {
            "task_name": task,
            "trial_name": f"{task}__{root.name}{number}",
            "task_checksum": f"sum-{task}",
            "agent_info": {"name": "agent", "model_info": {"name": "model"}},
            "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
            "agent_result": {
                "n_input_tokens": 90,
                "n_cache_tokens": 50,
                "n_output_tokens": 10,
                "cost_usd": None,
            },
            "agent_execution": {
                "started_at": "2026-01-01T10:00:00Z",
                "finished_at": "2026-01-01T10:00:02.5Z",
            },
            "exception_info": None,
        }
        write(root / trial["trial_name"] / "result.json", {**trial, **more})
    return root


def test_harbor(tmp_path):
    def raised(kind, **more):
        return {"exception_info": {"exception_type": kind, "exception_message": "x"}, **more}

    parent = harbor_job(tmp_path / "p", [(task, 0, {}) for task in "aabcdefgh"])
    candidate = harbor_job(
        tmp_path / "c",
        [
            ("a", 1, {}),
            ("a", 0.0, {}),
            ("b", 1, raised("AgentTimeoutError")),
            ("c", 1, raised("ApiRateLimitError")),
            ("d", 1, raised("ContextWindowExceededError", reward_valid=True)),
            ("e", None, {}),
            ("f", 1, {"step_results": [raised("ApiRateLimitError")]}),
            ("g", 1, {"task_checksum": "edited"}),
        ],
    )
    write(candidate / "h__zzz" / "config.json", {})
    result = cli("compare", parent, candidate)
    assert result["repaired_cases"] == ["a", "b", "d"]
    assert (result["valid_pairs"], result["infrastructure_failures"]) == (4, 4)
    assert result["candidate_only_cases"] == ["g"]
    metrics = result["candidate_metrics"]
    assert (metrics["median_tokens"], metrics["median_duration_ms"]) == (100, 2500)
    assert "job's folder" in refused("invalid_report", "compare", parent / "result.json", candidate)


def deflated(name, content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


def cut(name):
    data = (EVALUATORS / name).read_bytes()
    return data[: len(data) * 3 // 5]


BAD = {
    "empty": (lambda: b"", "invalid_report", "empty"),
    "picture": (lambda: b"\x89PNG\r\n\x1a\n\0\0\0", "invalid_report", "binary"),
    "prose": (lambda: "All tests passed.\n", "invalid_report", "no header row"),
    "html": (lambda: "<html><body/></html>", "invalid_report", "<html>"),
    "other json": (lambda: {"hello": 1}, "invalid_report", "case_id"),
    "comment": (lambda: '// today\n{"id": 1}\n{"id": 2}', "invalid_json", "no comments"),
    "empty list": (list, "invalid_report", "no results"),
    "numbers": (lambda: [1, 2], "invalid_report", "row 1"),
    "report": (lambda: {"report_type": "paired"}, "invalid_report", "--report"),
    "wrong shape": (lambda: {"eval": {"task": "t"}, "samples": [{}]}, "invalid_report", "'id'"),
    "spreadsheet": (lambda: deflated("xl/workbook.xml", ""), "invalid_report", "CSV"),
    "cut json": (lambda: cut("promptfoo/parent.json"), "invalid_json", "cut short"),
    "cut jsonl": (lambda: cut("promptfoo/parent.jsonl"), "invalid_json", "cut short"),
    "cut csv": (lambda: cut("promptfoo/parent.csv"), "invalid_report", "cut short"),
    "cut zip": (lambda: cut("inspect/parent.eval"), "invalid_report", "cut short"),
    "cut xml": (lambda: cut("pytest/parent.xml"), "invalid_report", "cut short"),
    "zip bomb": (lambda: deflated("header.json", b" " * 2**25), "limit_exceeded", "times its size"),
    "stated bomb": (lambda: zstd_zip([("header.json", b"", 2**31, 0)]), "limit_exceeded", "MiB"),
    "lying bomb": (
        lambda: zstd_zip([("header.json", zstandard.compress(b" " * 2**26), 9, 0)]),
        "invalid_report",
        "damaged",
    ),
    "entities": (
        lambda: '<!DOCTYPE a [<!ENTITY b "c">]><testsuite>&b;</testsuite>',
        "invalid_report",
        "entities",
    ),
    "deep xml": (lambda: "<testsuite>" * 500, "limit_exceeded", "nested"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    make, code, cause = BAD[name]
    path = write(tmp_path / "results.dat", make())
    message = refused(code, "compare", path, path)
    assert "results.dat" in message
    assert cause in message


def test_a_folder_of_nothing(tmp_path):
    assert "holds no" in refused("invalid_report", "compare", tmp_path, tmp_path)
