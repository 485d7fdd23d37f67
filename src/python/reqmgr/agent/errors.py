"""These are the things that can go wrong in an agent, apart from failing jobs."""


class GaveUp(Exception):
    """The agent cannot go on at all."""


class Unrunnable(Exception):
    """This agent cannot run a request as it stands, so it releases the request for another agent or a person."""


class NothingToRun(Unrunnable):
    """No agent could run the request, so it is failed if it has not started."""


class Outage(Exception):
    """The batch system or the catalogue does not answer now, but it may later."""
