"""From results to the `Evidence` that the gate reads: `reading`, `storing`, then `checking`."""
