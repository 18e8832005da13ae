"""Filling a page's template. Jinja escapes all text, and scripts set only `textContent`."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import jinja2

from skillratchet.contracts.errors import count
from skillratchet.rules.metrics import format_number
from skillratchet.views.pieces import visible


@dataclass(frozen=True, kw_only=True)
class Page:
    """A template that extends `base.html`, and all that goes into it."""

    template: str
    values: Mapping[str, Any]
    styles: Sequence[str] = ("report.css",)
    scripts: Sequence[str] = ()
    filters: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    is_served: bool = False
    """A page may fetch from its own server. A file may fetch nothing."""


def _asset(name: str) -> str:
    return (files("skillratchet.views.page") / name).read_text(encoding="utf-8")


def fill(page: Page) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters.update(format_number=format_number, count=count, **page.filters)
    script = "\n".join(map(_asset, page.scripts))
    return environment.get_template(page.template).render(
        **page.values,
        is_served=page.is_served,
        style="\n".join(map(_asset, page.styles)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
