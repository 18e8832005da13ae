"""What every package needs: refusals, limits, hashes, and text, JSON, YAML and tables."""
