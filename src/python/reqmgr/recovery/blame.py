"""Which sites and nodes take the blame for the failures of a task."""

from collections import Counter
from dataclasses import dataclass

from reqmgr.model.attempt import Attempt
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.tally import Kind, Tally
from reqmgr.recovery.verdicts import Finding, is_suspect

SEVERAL_JOBS = 3

Place = tuple[str | None, str | None]  # A site, and one of its nodes or None for all of it.


@dataclass(frozen=True, slots=True)
class Blame:
    places: frozenset[Place]

    @classmethod
    def of(cls, tally: Tally) -> "Blame":
        """A place where several jobs failed at once, more than succeeded there, while the task succeeds elsewhere."""
        succeeded: Counter[Place] = Counter()
        for (cause, _, site, node), count in tally[Kind.ATTEMPT]:
            if cause is None:
                succeeded.update(dict.fromkeys({(site, node), (site, None)}, count))
        anywhere = tally.total(Kind.SUCCEEDED_JOB)
        failing = {
            place: jobs
            for place, jobs in tally[Kind.SUSPECT_JOB]
            if place != (None, None) and jobs >= SEVERAL_JOBS and succeeded[place] < min(jobs, anywhere)
        }
        on_bad_nodes: Counter[str | None] = Counter()
        for (site, node), jobs in failing.items():
            on_bad_nodes[site] += jobs if node else 0
        # One node that eats jobs does not condemn a site whose other nodes work.
        cleared = {
            (site, None)
            for (site, node), jobs in failing.items()
            if node is None and succeeded[site, None] >= max(1, jobs - on_bad_nodes[site])
        }
        return cls(frozenset(failing.keys() - cleared))

    @property
    def sites(self) -> list[str]:
        return sorted(site for site, node in self.places if site and node is None)

    def covers(self, site: str | None, node: str | None) -> bool:
        return (site, None) in self.places or (site, node) in self.places

    def cause(self, own: str, suspect: bool, site: str | None, node: str | None) -> Cause:
        return Cause.SITE if suspect and self.covers(site, node) else Cause(own)

    def revised(self, record: Attempt, finding: Finding) -> Finding:
        if not (is_suspect(record, finding.cause) and self.covers(record.site, record.node)):
            return finding
        place = record.site if (record.site, None) in self.places else record.node
        return Finding(Cause.SITE, f"{finding.why}; jobs keep failing on {place}, while the task succeeds elsewhere")
