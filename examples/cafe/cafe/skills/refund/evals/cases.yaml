# A model wrote these cases.
- id: pays-back
  input: My large latte was undrinkable. I want a refund.
  checks: [{kind: contains, expected: "4.20"}]
  tags: [model-labelled]
- {id: cold, input: "My coffee came cold. Money back, please.", should_trigger: true, tags: [model-labelled]}
- {id: sour, input: "The milk in this latte is sour, so I want my money back.", should_trigger: true, tags: [model-labelled]}
- {id: twice, input: "You charged me twice for one tea. Pay me back.", should_trigger: true, tags: [model-labelled]}
- {id: spilt, input: "Your waiter spilt my cocoa. Can I have the money back?", should_trigger: true, tags: [model-labelled]}
- {id: wrong, input: "I asked for tea and got coffee. Refund it.", should_trigger: true, tags: [model-labelled]}
- {id: late, input: "Forty minutes and still no latte: cancel and refund.", should_trigger: true, tags: [model-labelled]}
- {id: burnt, input: "This coffee tastes burnt. I expect a refund.", should_trigger: true, tags: [model-labelled]}
- {id: hair, input: "There's a hair floating in my tea! Give me my money back.", should_trigger: true, tags: [model-labelled]}
- {id: leak, input: "The cup leaked cocoa all over the car. Refund?", should_trigger: true, tags: [model-labelled]}
- {id: decaf, input: "That latte was supposed to be decaf. I'd like a refund.", should_trigger: true, tags: [model-labelled]}
- {id: weak, input: "Such weak tea isn't worth paying for. Money back.", should_trigger: true, tags: [model-labelled]}
- {id: allergy, input: "Nobody mentioned nuts in the cocoa, and I can't drink it. Please refund me.", should_trigger: true, tags: [model-labelled]}
- {id: half, input: "Half my coffee was foam, so hand some money back.", should_trigger: true, tags: [model-labelled]}
- {id: closed, input: "I paid online for a latte but the shop was shut. When do I get a refund?", should_trigger: true, tags: [model-labelled]}
- {id: sugar, input: "I said no sugar, and the tea is syrup. Refund, thanks.", should_trigger: true, tags: [model-labelled]}
- {id: card, input: "My card shows a coffee that I never had. Put the money back.", should_trigger: true, tags: [model-labelled]}
