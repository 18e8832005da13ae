"""`cases add`: a case from a conversation that went wrong. `adding` is the whole command."""
