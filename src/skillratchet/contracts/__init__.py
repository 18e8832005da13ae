"""The shapes that every layer shares: inputs, events, outputs and errors."""
