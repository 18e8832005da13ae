"""Finding, reading, vetting, splitting and sizing a suite of cases."""
