"""The ledger, objects and snapshots, and the state folded from them. Only this writes them."""
