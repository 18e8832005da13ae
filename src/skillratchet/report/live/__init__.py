"""`view`: serving the report to this machine, and keeping it up to date as a night runs."""
