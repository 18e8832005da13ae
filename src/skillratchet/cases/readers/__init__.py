"""Case files, one reader for each format."""
