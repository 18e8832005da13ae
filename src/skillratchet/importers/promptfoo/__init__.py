"""promptfoo: its results as JSON or CSV, and its tests."""
