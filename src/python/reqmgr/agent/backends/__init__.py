"""A backend runs jobs, either as processes on this machine or on an HTCondor pool."""
