"""The report as Markdown, short enough for a pull request's description."""

from skillratchet.views.markdown.report import MARK, markdown

__all__ = ["MARK", "markdown"]
