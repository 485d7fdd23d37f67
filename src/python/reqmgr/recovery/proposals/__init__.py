"""These modules propose how to size the resubmission of one failed task, and say when a retry cannot help.

Start at `proposing`, which turns the `Evidence` into a `Proposal` with the help of the others.
"""
