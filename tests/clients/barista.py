"""A scripted model for examples/cafe. It is the agent, the customer and the proposer.

As the agent it knows only what Claude Code shows it: descriptions, a skill's text and files.
"""

import json
import re

from tests.clients.mock_api import Say, Use

_REWORDED = {
    "order": "Use to buy a coffee, tea, cocoa or latte.",
    "refund": "Use when a customer wants a refund, or money back, or to be paid back.",
}
_COMMON = {"a", "the", "for", "or", "to", "use", "be", "when", "about"}


def serve(request):
    if "Play the user" in request.text:
        return _as_the_customer(request.text)
    if "You are improving an Agent Skill" in request.text:
        return _as_the_proposer(request.text)
    return _as_the_agent(request)


def _material(prompt, first_key):
    start = re.search(rf'{{\s*"{first_key}"', prompt).start()
    return json.JSONDecoder().raw_decode(prompt[start:])[0]


def _as_the_customer(prompt):
    given = _material(prompt, "goal")
    return Say(given["facts"][0] if "?" in given["conversation"][-1]["content"] else "DONE")


def _as_the_proposer(prompt):
    given = _material(prompt, "files")
    operations = [
        {"op": "replace", "path": path, "text": old, "with": new}
        for collision in given["collisions"][:1]
        for name in (collision["skill"], collision["taken_by"])
        for path in [f"{given['skills'][name]}/SKILL.md"]
        for old, new in [(re.search("description: (.*)", given["files"][path])[1], _REWORDED[name])]
        if old != new
    ]
    edits = [{"hypothesis": "Say who takes complaints.", "operations": operations}]
    key = "rewrites" if '{"rewrites"' in prompt else "edits"
    return Say(json.dumps({key: edits if operations else []}))


def _words(text):
    return set(re.findall("[a-z]+", text.lower())) - _COMMON


def _as_the_agent(request):
    content = request.body["messages"][0]["content"]
    asked = content if isinstance(content, str) else content[-1]["text"]
    results, text = request.results, request.text
    if not results:
        offered = dict(re.findall(r"^- (cafe:\w+): (.*)", text, re.MULTILINE))
        # Of two that fit as well, the last wins.
        fit = {name: len(_words(about) & _words(asked)) for name, about in sorted(offered.items())}
        name = max(reversed(fit), key=fit.get, default=None)
        return Use("Skill", {"skill": name}) if name and fit[name] else Say("I cannot help.")
    size = next(iter(re.findall("small|large", " ".join([asked, *results[1:2]]))), None)
    tools = {tool["name"] for tool in request.body["tools"]}
    if "ask which they want" in text and not size and "AskUserQuestion" in tools:
        options = [{"label": label, "description": label} for label in ("Small", "Large")]
        question = {"question": "Which size?", "header": "Size", "multiSelect": False}
        return Use("AskUserQuestion", {"questions": [{**question, "options": options}]})
    if not (price := re.search(rf"\| {size} \| ([\d.]+)", text)):
        folder = re.search(r"Base directory for this skill: (\S+)", text)[1]
        link = re.search(r"[(`](\S+prices\.md)", text)[1]
        path = link if link.startswith("/") else f"{folder}/{link}"
        return Use("Read", {"file_path": path}) if size and len(results) < 3 else Say("Sorry.")
    till = re.search(r"mcp__\w+till__ring_up", text)
    if "`ring_up`" in text and till and "Ticket" not in results[-1]:
        return Use(till[0], {"size": size})
    return Say(f"That is {price[1]}. {results[-1] if 'Ticket' in results[-1] else ''}")
