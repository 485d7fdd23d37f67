"""What can go wrong in an agent, apart from its jobs."""


class GaveUp(Exception):
    """The agent cannot go on, and says why."""


class Unrunnable(Exception):
    """A request that this agent will never be able to run."""


class Outage(Exception):
    """The batch system or the catalogue does not answer. Later it may."""
