lens: security
reviewer: example
author: model
upheld:
  - {invariant: An order id cannot change a statement., evidence: Every value is a bound parameter.}
