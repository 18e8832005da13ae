"""The commands that add to the ledger: init, stage, decide and finalize. No model, no network."""
