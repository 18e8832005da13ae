# A model wrote these cases.
- id: asks-the-size
  input: A latte, please.
  user: {goal: Buy a latte., facts: [You want a large one.], max_turns: 2}
  mocks:
    till:
      ring_up:
        - {when: {size: large}, reply: Ticket 17}
        - {when: {size: small}, reply: Ticket 18}
  checks:
    - {kind: tool_used, name: mcp__till__ring_up, input: large}
    - {kind: contains, expected: ["4.20", Ticket 17]}
  tags: [model-labelled]
- id: names-the-size
  input: One small cocoa to take away.
  mocks: {till: {ring_up: Ticket 5}}
  checks:
    - {kind: contains, expected: ["3.10", Ticket 5]}
  tags: [model-labelled]
- {id: strong, input: "Make me a strong small coffee.", should_trigger: true, tags: [model-labelled]}
- {id: mint, input: "Could I get a large mint tea?", should_trigger: true, tags: [model-labelled]}
- {id: oat, input: "I'd like a small oat latte.", should_trigger: true, tags: [model-labelled]}
- {id: child, input: "For my daughter, a small cocoa.", should_trigger: true, tags: [model-labelled]}
