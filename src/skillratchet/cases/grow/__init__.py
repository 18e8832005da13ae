"""`cases grow`: a writer model drafts cases, and each one is vetted.

Nothing that the writer says is trusted. It is parsed, bounded and compared, and never run.
"""
