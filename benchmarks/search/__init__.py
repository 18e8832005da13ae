"""Search quality on simulated agents whose true pass rates are known."""
