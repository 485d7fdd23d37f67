"""The work ledger: where every piece of a family's input stands on its way to each output dataset.

It is a pure function of what is recorded of the original request and its resubmissions. Read it in this order:

- `members` is the input: what is recorded of each request.
- `reports` turns the jobs that one request reported for one task into sets of work.
- `accounts` divides that task's input into delivered, running, lost and unknown.
- `chains` joins a task to its resubmissions. What one of them lost, and none delivered or holds, is missing.
- `unrecorded` works out what an older resubmission was given, where no record of that was kept.
- `family` follows the chains down the tree of tasks.
- `progress` counts the result for each dataset.

docs/recovery.md gives the rules in words.
"""
