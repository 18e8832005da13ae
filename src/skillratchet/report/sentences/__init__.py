"""Results in words, shared by the terminal, Markdown and HTML."""
