"""Every sentence, next step and view, and the server of `view`."""
