"""MCP servers in a trial: those of its plug-in, and the stand-ins in a case's `mocks`."""
