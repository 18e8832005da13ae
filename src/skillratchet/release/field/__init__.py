"""The field gate. `host` and `commands` do the I/O; the rest is pure."""
