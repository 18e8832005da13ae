# These cases are model-labelled.
- {id: iso, input: "2024-03-09", expected: "2024-03-09", tags: [model-labelled]}
- {id: day-first, input: "9 March 2024", expected: "2024-03-09", tags: [model-labelled]}
- {id: slashes, input: "25/12/2023", expected: "2023-12-25", tags: [model-labelled]}
- {id: march, input: "March 9, 2024", expected: "2024-03-09", tags: [model-labelled]}
- {id: october, input: "October 31, 2021", expected: "2021-10-31", tags: [model-labelled]}
- {id: dots, input: "31.10.2021", expected: "2021-10-31", tags: [model-labelled]}
