"""The report as one HTML file that needs no network."""

from skillratchet.views.page.render import html

__all__ = ["html"]
