"""The versioned rules: objective and evidence in, decision out. No file, clock or prose."""
