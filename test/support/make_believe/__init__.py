"""A make-believe grid that knows what is really in each dataset, against which the work ledger is judged.

- `grid` has the files, and runs the jobs of a request.
- `agents` has the two kinds of agent. They follow docs/claims.md and what WMCore does, and know nothing of the ledger.
- `operator` does at random all that a person can do to a family.
- `judge` compares what the service says with the truth.
- `life` takes one family from its creation to full datasets.
"""
