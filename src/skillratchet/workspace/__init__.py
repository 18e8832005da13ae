"""The ledger, objects, copies and locks. Nothing else writes in a workspace."""
