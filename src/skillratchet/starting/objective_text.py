"""The short objective that `start` writes. No comment holds any of the user's text."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skillratchet.base.yaml_text import dump_yaml, parse_yaml
from skillratchet.contracts.evaluation import Evaluation
from skillratchet.contracts.objective import ALLOWED_PATHS, MIN_DELTA, PASS_RATE, Objective
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.workspace import disk

PLATEAU_LIMIT = 20
_NO_MORE_COLLISIONS = {"metric": "collision_rate", "op": "<=", "value": 0, "relative_to": "parent"}
_FOR_TRIGGERS = {
    "allowed_paths": [ENTRY_POINT],
    "only_frontmatter": ["description"],
    "hard_constraints": [_NO_MORE_COLLISIONS],
}
_OPENING = (
    "The workspace beside this file has frozen it. Every key that is left out has its default: "
    "`optimize-skill schema objective` lists them. To change one, edit a copy in this folder and "
    "run `optimize-skill init --from WORKSPACE --workspace NEW --objective COPY`."
)
_COMMENTS = {
    "evaluation": "What is run, and how it is graded. Paths start from this file's folder.",
    "primary_metric": "The share of cases that pass is what an edit must raise.",
    "min_delta": "The gain must be above this (0.03 is 3 points), and pass a paired test.",
    "plateau_limit": "The search ends after this many rejections in a row.",
    "search": "`pool` tests many edits in each call. `one_at_a_time` takes each to the gate alone.",
    "allowed_paths": "The files that an edit may touch. Nothing under evals/ ever is one.",
    "forbidden_paths": "No edit may touch these.",
    "only_frontmatter": "Only these fields of SKILL.md may change.",
    "hard_constraints": "An edit that breaks one of these is rejected, whatever it gains.",
}
_ON_COLLISIONS = (
    " A collision is a skill firing where it must not, or in the place of the right one. An edit "
    "may have no more of them than its parent; `value: 0.05` would allow 5 points more."
)


def objective_keys(
    evaluation: Evaluation, earlier: Objective | None, *, triggers: bool
) -> dict[str, Any]:
    """A predecessor's own settings go on."""
    kept = earlier.model_dump(mode="json", exclude_defaults=True) if earlier else {}
    for key, value in _FOR_TRIGGERS.items():
        if earlier and earlier.only_frontmatter and kept.get(key) == value:
            del kept[key]
    if final_test := kept.pop("final_test", None):
        own = {k: v for k, v in final_test.items() if k not in ("cases", "corpus_fingerprint")}
        kept |= {"final_test": own} if own else {}
    keys: dict[str, Any] = {
        "evaluation": None,
        "primary_metric": PASS_RATE,
        "min_delta": MIN_DELTA,
        "plateau_limit": PLATEAU_LIMIT,
        "search": {"strategy": earlier.search.strategy if earlier else "pool"},
        "allowed_paths": list(ALLOWED_PATHS),
        **kept,
    }
    keys["evaluation"] = evaluation.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if triggers:
        limits = kept.get("hard_constraints", [])
        is_limited = any(rule["metric"] == "collision_rate" for rule in limits)
        limits = limits if is_limited else [*limits, _NO_MORE_COLLISIONS]
        keys |= {**_FOR_TRIGGERS, "hard_constraints": limits}
    elif evaluation.withheld:
        keys["forbidden_paths"] = sorted({*kept.get("forbidden_paths", []), *evaluation.withheld})
    return keys


def objective_text(keys: dict[str, Any]) -> str:
    parts = [_comment(_OPENING)]
    for key, value in keys.items():
        comment = _COMMENTS.get(key, "")
        if key == "hard_constraints" and _NO_MORE_COLLISIONS in value:
            comment += _ON_COLLISIONS
        parts.append(_comment(comment) + dump_yaml({key: value}))
    return "\n".join(parts)


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 98, break_on_hyphens=False))


def leave_out(cases: Iterable[str], objective: Path) -> None:
    keys = parse_yaml(objective.read_text(encoding="utf-8"), str(objective), "invalid_objective")
    keys["evaluation"]["left_out"] = sorted(cases)
    disk.write_file(objective, objective_text(keys).encode())
