"""What `ablate` stores and returns."""

from typing import Literal

from pydantic import Field

from skillratchet.contracts.model import Model

PartKind = Literal["heading", "bullet", "file"]
PartVerdict = Literal["helps", "harms", "no_effect", "unclear"]


class Part(Model):
    """A piece of a skill that can be taken out alone."""

    path: str
    name: str = Field(description="The heading's text, the bullet's, or the file's path.")
    bytes: int
    lines: tuple[int, int] | None = Field(description="Its first and last. Null for a whole file.")


class Parts(Model):
    parts: list[Part]


class Worth(Model):
    effect: float = Field(description="What the part adds to the primary metric.")
    interval: tuple[float, float] | None = Field(
        description="Those of all the parts hold together, 95% of the time."
    )
    verdict: PartVerdict = Field(
        description="`no_effect`: the interval holds zero, and stays within `min_delta` of it."
    )


class PartWorth(Worth, Part):
    pass


class Cut(Worth):
    """Parts that were taken out all at once, and what they add together."""

    parts: list[str] = Field(description="Their names.")
    pairs: int
