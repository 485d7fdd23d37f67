"""The reference agent claims requests and runs their jobs. It knows the service through the client alone.

`main` is the loop, and `claim` is all that the agent tells the service about one request. `inputs` finds a task's input
and splits it, `jobs` follows each job from its description to its attempt records, and `backends` runs the jobs.
"""
