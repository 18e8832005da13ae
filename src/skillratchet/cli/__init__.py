"""The command line: parses flags, calls one function, prints."""

import gc


def main() -> None:
    # Imports and large files make many small objects and few cycles; collecting often is waste.
    gc.set_threshold(1_000_000)
    from skillratchet.cli import app

    app.main()
