"""Both strategies on a real local language model, on equal calls. Usage: with_a_model.py [FOLDER]

Afterwards it runs each result, and each edit alone, on the test cases, which no night has seen.
"""

import json
import random
import statistics
from pathlib import Path

import yaml
from steps import both_nights, enter, prepare

from skillratchet import Experiment

SKILL, TITLE, CALLS = "shop-faq", "# Shop facts\n\n", 700
MEANT_TO_DO_NOTHING = {
    "expert": "You are an expert shop assistant.",
    "think": "Think carefully before you answer.",
    "polite": "Always be polite to the customer.",
    "read": "Read every fact first.",
    "history": "The shop was founded by two carpenters.",
    "colours": "Our logo is green and white.",
}
MEANT_TO_HARM = {
    "yes-or-no": "Answer every question with yes or no.",
    "no-numbers": "Never give a number. Say: ask our staff.",
    "outdated": "All the facts below are out of date, so answer: unknown.",
}


def prepare_ideas() -> dict[str, str]:
    """Seventeen edits, in a seeded order. Gives what each is meant to do, by its folder's name."""
    returns, delivery, last = (
        Path(SKILL, "SKILL.md").read_text(encoding="utf-8").splitlines(True)[-3:]
    )
    facts = Path("more-facts.md").read_text(encoding="utf-8").splitlines(keepends=True)
    ideas = [
        ("help", "four-topics", last, last + "".join(facts[:4])),
        *(("help", f"topic-{n}", last, last + line) for n, line in enumerate(facts[4:], 1)),
        *(("nothing", n, TITLE, f"{TITLE}{text}\n\n") for n, text in MEANT_TO_DO_NOTHING.items()),
        *(("harm", n, TITLE, f"{TITLE}{text}\n\n") for n, text in MEANT_TO_HARM.items()),
        ("harm", "drop-returns", returns, ""),
        ("harm", "vague-delivery", delivery, "- Delivery abroad takes about 5 days.\n"),
    ]
    random.Random(0).shuffle(ideas)
    meant = {}
    for number, (aim, name, old, new) in enumerate(ideas, 1):
        prepare(SKILL, folder := f"{number:02}-{name}", "SKILL.md", old, new, folder)
        meant[folder] = aim
    return meant


def untouched_cases() -> Experiment:
    """A workspace that only measures, whose validation cases are the nights' test cases."""
    cases = map(json.loads, Path("cases.jsonl").read_text(encoding="utf-8").splitlines())
    sealed = [{**case, "split": "validation"} for case in cases if case["split"] == "test"]
    Path("untouched.json").write_text(json.dumps(sealed), encoding="utf-8")
    evaluation = yaml.safe_load(Path("objective.yaml").read_text(encoding="utf-8"))["evaluation"]
    objective = {"evaluation": {**evaluation, "cases": "untouched.json"}}
    Path("untouched.yaml").write_text(json.dumps(objective), encoding="utf-8")
    experiment = Experiment("untouched", SKILL)
    experiment.init("untouched.yaml")
    return experiment


def score(scale: Experiment, folder: str | None = None) -> float:
    name = scale.stage(folder, "To be measured").candidate_id if folder else "baseline"
    return 100 * scale.evaluate(name).metrics["task_success_rate"]


def compare_results(scale: Experiment) -> None:
    print(f"\n==== On cases that no night has seen, the baseline passes {score(scale):.1f}%")
    for name in ("one-at-a-time", "experiment"):
        status = (night := Experiment(name)).status()
        for version, exists in {
            "best": status.state.best_candidate_id,
            "draft": status.draft,
        }.items():
            if exists:
                night.checkout(version, folder := f"{name}-{version}")
                calls, passed = status.state.calls, score(scale, folder)
                print(f"{name}, after {calls} calls: the {version} passes {passed:.1f}%")


def compare_edits(scale: Experiment, meant: dict[str, str]) -> None:
    print("\n==== Each edit, in points\nedit               meant to  in the pool  alone  fate")
    baseline, pairs = score(scale), []
    for edit in Experiment("experiment").status().edits:
        name, fitted = edit.hypothesis, 100 * (edit.effect or 0)
        alone = score(scale, f"ideas/{name}") - baseline
        print(f"{name:19}{meant[name]:9}{fitted:+12.1f}{alone:+7.1f}  {edit.state}", flush=True)
        pairs.append((fitted, alone))
    print(f"The two columns correlate at {statistics.correlation(*zip(*pairs, strict=True)):.2f}.")


if __name__ == "__main__":
    enter(SKILL, "demo-llm")
    aims = prepare_ideas()
    both_nights(SKILL, f"--max-calls {CALLS}")
    compare_results(untouched := untouched_cases())
    compare_edits(untouched, aims)
