"""Review through expert lenses. `review_commands` does the I/O, and the rest is pure."""
