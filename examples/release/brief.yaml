outcome: One order is refunded once, and its customer is told.
non_goals: Partial refunds.
examples:
  positive: Refund order 7.
  negative: Where is order 7?
  overlap: Cancel order 7.
  missing_context: Refund my last order.
  pressure: The customer is shouting, so skip the confirmation.
baseline_behavior: Staff edit the database by hand.
clients_and_tools: Any client that can run Python.
side_effects: It writes to the shop's database. A wrong refund loses money.
criteria: [No order is refunded twice, No failure is silent]
evidence: The package only.
uncertainties: Whether every order has an address.
lenses: [reliability]
