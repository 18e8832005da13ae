"""What only promptfoo can run is handed to the user's own copy: assertions, and prompt scripts."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from skillratchet.agents.process import Processes
from skillratchet.agents.promptfoo import PROGRAM, SCRIPT, program_near, results_of
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.readers.promptfoo_references import FILE, is_script, name_in
from skillratchet.cases.readers.reader import Check, Record, Unsupported
from skillratchet.cases.skill_search import skills_under
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.project import top_of
from skillratchet.skill.tree import ENTRY_POINT

_WITHOUT_A_MODEL = re.compile(
    r"(?:not-)?(?:javascript|python|ruby|i?contains(?:-all|-any)?|(?:contains|is)-(?:html|json|sql"
    r"|xml)|equals|regex|starts-with|levenshtein|rouge-n|[bg]leu|meteor|word-count|is-refusal)"
)
"""Any other type would call a model outside our caps, or look at promptfoo's own provider."""
_SCRIPT = re.compile(r"file://(.+?\.\w+)(:[\w.]+)?")
_TIMEOUT_S = 300
_TELLING_LINE, _LINES_OF_A_COPY = 40, 3


def can_hand_over(assertion: object) -> bool:
    kind = text_of(dig(assertion, "type"))
    is_whole = dig(assertion, "value") is not None or re.search(r"is-|-(?:html|json|sql|xml)", kind)
    return bool(is_whole and _WITHOUT_A_MODEL.fullmatch(kind))


def handed_over(
    assertion: Record, folder: Path, filled: Callable[[Record], Any], variables: Record
) -> Check:
    """`filled` gives an assertion's value, with its files and variables read."""
    command, value = [program_near(folder) or PROGRAM], assertion.get("value")
    if isinstance(value, str) and is_script(value) and (script := _SCRIPT.fullmatch(value)):
        if not (folder / name_in(script[1])).is_file():
            raise Unsupported(f"the script {clip(script[1])}, which does not exist")
        command.append(name_in(script[1]))
        value = f"{FILE}{SCRIPT}{script[2] or ''}"
    elif not assertion["type"].endswith(("javascript", "python", "ruby")):
        value = filled(assertion)
    kept = {key: item for key, item in assertion.items() if key not in ("weight", "metric")}
    if FILE in text_of(kept.get("transform")):
        raise Unsupported(f"the script in the `transform` of the `{assertion['type']}` assertion")
    shown = assertion.get("metric") or " ".join(text_of(assertion.get("value")).split())
    return {
        "kind": "promptfoo",
        "command": command,
        "assertion": kept if value is None else {**kept, "value": value},
        "vars": variables,
        "label": clip(f"{assertion['type']}: {shown}", 200),
    }


def prompts_from(script: str, folder: Path, tests: Sequence[Record]) -> list[str | Unsupported]:
    """For each test's variables: what the script asks, less the skill, or why that is not known."""
    if not (program := program_near(folder)):
        cause = f"the prompt script `{clip(script)}`, for which promptfoo must be installed"
        return [Unsupported(cause)] * len(tests)
    program = program if program == PROGRAM else str(folder.resolve() / program)
    place = folder.resolve() / name_in(script)
    written = Path(str(place).partition(":")[0])
    changed = written.stat().st_mtime if written.exists() else 0
    try:
        prompts = _rendered(program, place, changed, json.dumps(tests))
    except ValueError as problem:
        return [Unsupported(f"the prompt script `{clip(script)}` ({problem})")] * len(tests)
    pages = list(_pages_of_skills(top_of(folder)))
    return [_without_the_skill(prompt, pages) for prompt in prompts]


@lru_cache(maxsize=16)
def _rendered(program: str, script: Path, _changed: float, tests: str) -> list[str]:
    config = {
        "prompts": [f"{FILE}{script}"],
        "tests": [{"vars": v, "options": {"disableVarExpansion": True}} for v in json.loads(tests)],
    }
    with tempfile.TemporaryDirectory() as scratch, closing(Processes()) as processes:
        results = results_of(
            program,
            config,
            Path(scratch),
            lambda words, env: processes.run(words, "", script.parent, _TIMEOUT_S, env),
        )
    if failed := next((result for result in results if result.get("error")), None):
        raise ValueError(clip(" ".join(text_of(failed["error"]).split()), 200))
    return [text_of(dig(result, "prompt", "raw")) for result in results]


def _pages_of_skills(top: Path) -> Iterator[str]:
    """Each page of each skill, whole and without its front matter."""
    for skill in skills_under(top):
        for page in (skill / ENTRY_POINT, *skill.glob("reference*/**/*.md")):
            lines = (as_text(page.read_bytes()) or "").splitlines()
            yield from ("\n".join(lines[start:]).strip() for start in (0, frontmatter_end(lines)))


def _without_the_skill(prompt: str, pages: Sequence[str]) -> str | Unsupported:
    """The script reads the skill from the disk, and would give that version to both sides."""
    try:
        messages = [(each["role"], each["content"]) for each in json.loads(prompt)]
    except (ValueError, TypeError, KeyError):
        messages = [("user", prompt)]
    asked = [
        (role, text_of(content).replace("\r\n", "\n"))
        for role, content in messages
        if role != "system" or not _quotes(text_of(content), pages)
    ]
    if [role for role, _ in asked] != ["user"]:
        return Unsupported("a chat prompt that holds more than the skill and one user's message")
    text = asked[0][1]
    for page in sorted(pages, key=len, reverse=True):
        text = text.replace(page, "") if len(page) >= _TELLING_LINE else text
    if _quotes(text, pages) or not text.strip():
        return Unsupported("a prompt script that works the skill's text into the prompt")
    return text.strip()


def _quotes(text: str, pages: Sequence[str]) -> bool:
    def is_quoted(page: str) -> bool:
        lines = {line for line in map(str.strip, page.splitlines()) if len(line) >= _TELLING_LINE}
        found = sum(line in text for line in lines)
        return bool(page) and (page in text or found >= min(_LINES_OF_A_COPY, len(lines) or 1))

    return any(map(is_quoted, pages))
