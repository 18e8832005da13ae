"""The search on a real model and public data, against its rivals."""
