"""The pool in the ledger: its edits, its rounds and fits, and the draft. It makes no call."""
