"""This module decides which sites and nodes take the blame for the failures of a task."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from reqmgr.model.attempt import Attempt
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.facts import AttemptResult, SucceededJob, SuspectJob
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.verdicts import Finding, is_suspect

SEVERAL_JOBS = 3
BLAME_FACTS = (AttemptResult, SucceededJob, SuspectJob)


class Place(NamedTuple):
    """A place is one node of a site, or the whole site if the node is None."""

    site: str | None
    node: str | None = None


def successes_by_place(tally: Tally) -> Counter[Place]:
    """Count the successful attempts on each node, and at each site as a whole."""
    successes: Counter[Place] = Counter()
    for result, attempts in tally[AttemptResult].items():
        if result.cause is None:
            successes[Place(result.site)] += attempts
            if result.node:
                successes[Place(result.site, result.node)] += attempts
    return successes


def fails_there_alone(failed_there: int, succeeded_there: int, succeeded_anywhere: int) -> bool:
    """Say whether several jobs failed at a place, more than succeeded there, while the task succeeds elsewhere."""
    return failed_there >= SEVERAL_JOBS and succeeded_there < failed_there and succeeded_there < succeeded_anywhere


@dataclass(frozen=True, slots=True)
class Blame:
    """Blame holds the places that a task's suspect failures are put down to."""

    places: frozenset[Place]

    @classmethod
    def of(cls, tally: Tally) -> "Blame":
        """Find the places where jobs keep failing at once, or with the cause site, while the task works elsewhere."""
        successes = successes_by_place(tally)
        succeeded_anywhere = tally.total(SucceededJob)
        failing: dict[Place, int] = {}
        for suspect, jobs in tally[SuspectJob].items():
            place = Place(suspect.site, suspect.node)
            if (place.site or place.node) and fails_there_alone(jobs, successes[place], succeeded_anywhere):
                failing[place] = jobs

        failed_on_bad_nodes: Counter[str | None] = Counter()
        for place, jobs in failing.items():
            if place.node:
                failed_on_bad_nodes[place.site] += jobs

        blamed = set()
        for place, jobs in failing.items():
            # One bad node does not condemn a site whose other nodes work.
            failed_on_other_nodes = jobs - failed_on_bad_nodes[place.site]
            if place.node or successes[place] < max(1, failed_on_other_nodes):
                blamed.add(place)
        return cls(frozenset(blamed))

    @property
    def sites(self) -> list[str]:
        """Return the sites that are blamed as a whole."""
        return sorted(place.site for place in self.places if place.site and place.node is None)

    def covers(self, site: str | None, node: str | None) -> bool:
        """Say whether this node is blamed, by itself or with its site."""
        return (site, None) in self.places or (site, node) in self.places

    def cause(self, own_cause: Cause, suspect: bool, site: str | None, node: str | None) -> Cause:
        """Return the cause of a failure once blame is taken into account."""
        if suspect and self.covers(site, node):
            return Cause.SITE
        return own_cause

    def revise(self, record: Attempt, finding: Finding) -> Finding:
        """Return the finding on an attempt once blame is taken into account."""
        if not (is_suspect(record, finding.cause) and self.covers(record.site, record.node)):
            return finding
        place = record.site if Place(record.site) in self.places else record.node
        return Finding(Cause.SITE, f"{finding.why}; jobs keep failing on {place}, while the task succeeds elsewhere")
