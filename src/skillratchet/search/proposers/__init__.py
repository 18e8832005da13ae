"""Where edits come from, one module for each kind. `proposer` says what they all do."""
