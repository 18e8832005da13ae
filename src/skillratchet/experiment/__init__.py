"""`init`, `stage`, `decide` and `finalize`: they add to the ledger, with no model or network."""
