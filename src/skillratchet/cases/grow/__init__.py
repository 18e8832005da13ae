"""`cases grow`: a writer model drafts cases, and each one is vetted.

`growing.grow_suite` is the whole command. Nothing that the writer says is trusted: it is parsed,
bounded and compared, and never run.
"""
