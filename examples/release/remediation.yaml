phase: refund
cause: domain_assumption
explanation: The order had no address on file, so the insert was dropped silently.
checks: [notified]
payload: [notify 7 seven@example.com]
budgets: {executions: 1, child_executions: 0, writes: 1}
retry: {max_retries: 0}
