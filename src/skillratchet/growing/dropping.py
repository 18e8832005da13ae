"""Why a draft is not kept."""

from skillratchet.contracts.growing import DropReason


class Dropped(Exception):
    """`detail` is the end of a sentence about the draft, such as "it has no `input`"."""

    def __init__(self, reason: DropReason, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail
