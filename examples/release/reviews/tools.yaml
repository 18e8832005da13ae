lens: tools
reviewer: example
author: model
findings:
  - severity: preference
    invariant: A misspelt step should be an error.
    evidence: Any word but `refund` takes the notify branch.
    consequence: A typo queues a message.
    change: Parse the arguments with argparse.
