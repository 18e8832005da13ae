"""Text, JSON, YAML and tables, read the way people really save them."""
