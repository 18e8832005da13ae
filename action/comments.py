"""Keeps one comment on a pull request, through GitHub's API."""

from __future__ import annotations

import itertools
import json
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen

from events import Event


def marker(key: str) -> str:
    """The comment's first line, by which a later run finds it."""
    return f"<!-- skillratchet check{': ' + quote(key) if key else ''} -->"


@dataclass(frozen=True)
class Thread:
    """A pull request's comments, as the owner of one token sees them."""

    event: Event
    token: str

    def publish(self, body: str, *, may_open: bool) -> None:
        """Replaces our comment that has the same first line, or else opens one."""
        repository = f"{os.environ['GITHUB_API_URL']}/repos/{self.event.repository}"
        number = self.event.field("pull_request.number")
        comments = f"{repository}/issues/{number}/comments"
        earlier = self._find(comments, body.partition("\n")[0])
        if earlier:
            # A slow, cancelled or repeated run must not write over a later commit's verdict.
            pull, _ = self._call("GET", f"{repository}/pulls/{number}")
            if pull["head"]["sha"] == self.event.field("pull_request.head.sha"):
                self._call("PATCH", f"{repository}/issues/comments/{earlier}", {"body": body})
        elif may_open:
            self._call("POST", comments, {"body": body})

    def _find(self, comments: str, first_line: str) -> int | None:
        author = self._author()
        for number in itertools.count(1):
            page, has_next = self._call("GET", f"{comments}?per_page=100&page={number}")
            for comment in page:
                is_ours = (comment["user"] or {}).get("login") == author
                if is_ours and (comment["body"] or "").splitlines()[:1] == [first_line]:
                    return int(comment["id"])
            if not has_next:
                break
        return None

    def _author(self) -> str:
        if self.token == os.environ["JOB_TOKEN"]:
            return "github-actions[bot]"
        # REST's /user refuses an app's token, and this answers for a person's and an app's alike.
        reply, _ = self._call(
            "POST", os.environ["GITHUB_GRAPHQL_URL"], {"query": "{viewer{login}}"}
        )
        return str(reply["data"]["viewer"]["login"])

    def _call(self, method: str, url: str, body: object = None) -> tuple[Any, bool]:
        """The reply, and whether it has a next page."""
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = Request(url, data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        with urlopen(request, timeout=30) as reply:
            return json.load(reply), 'rel="next"' in reply.headers.get("Link", "")
