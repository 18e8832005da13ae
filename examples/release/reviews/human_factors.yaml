lens: human_factors
reviewer: example
author: model
upheld:
  - {invariant: The user agrees to the exact order., evidence: Step 1 asks for its id before any write.}
