"""Review through expert lenses. `commands` does the I/O; the rest is pure."""
