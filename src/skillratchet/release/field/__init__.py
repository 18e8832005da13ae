"""The field gate. `host` and `field_commands` do the I/O, and the rest is pure."""
