lens: reliability
reviewer: example
author: model
findings:
  - severity: blocker
    invariant: No failure is silent.
    evidence: scripts/refund.py inserts into the outbox with `or ignore`.
    consequence: A customer with no address is never told, and nobody finds out.
    change: Use a plain insert, so that the error is seen.
