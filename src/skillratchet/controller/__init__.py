"""The controller: state as a fold over the ledger, and the commands that add to it."""
