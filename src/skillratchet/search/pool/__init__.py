"""The pool: many edits tested in every call. `gate.pool_design` and `gate.pool_fit` do the sums."""
