"""This module finds what keeps assigned requests from running: their agents, their leases, or nothing but time."""

from collections import defaultdict
from collections.abc import Sequence

from reqmgr.formats.search import Summary
from reqmgr.model.sites import SiteLists
from reqmgr.model.status import ABORTED, FORCED, NOT_YET_STAGED, TRANSITIONS, WITH_AGENT
from reqmgr.service.agents import leases
from reqmgr.service.agents.leases import Lease
from reqmgr.service.campaigns.families import FamilySummary
from reqmgr.service.campaigns.findings import Code, Finding, command
from reqmgr.service.core import holds, past_holds, sightings
from reqmgr.service.core.context import Service
from reqmgr.service.core.holders import LEASE_KIND
from reqmgr.service.core.sightings import Sighting


class AgentSurvey:
    """These are the agents and the leases that concern some requests, read once for all of them."""

    def __init__(self, service: Service, families: Sequence[FamilySummary]) -> None:
        requests = [member for family in families for member in family.under_way]
        self._service = service
        self._now = service.clock.now()
        self._corrected = service.clock.corrected
        self._stalled_since = _find_stalled(service, families, self._now)
        self._held_sites = holds.held_sites(service)
        self._agents: defaultdict[str | None, list[Sighting]] = defaultdict(list)
        for sighting in sightings.all_agents_seen(service):
            self._agents[sighting.team].append(sighting)
        self._present = {team: self._seen_lately(agents) for team, agents in self._agents.items()}
        self._sites_served = {team: self._open_sites_of(agents) for team, agents in self._present.items()}

        claimed = [request.name for request in requests if request.status in WITH_AGENT or request.status in ABORTED]
        documents = service.store.documents_with_keys(LEASE_KIND, claimed)
        self._leases = {document.key: leases.parse_lease(document) for document in documents}
        # Site lists are slow to read, and matter only to a request that no agent of every site would take.
        by_site = [
            request.name
            for request in requests
            if request.status not in WITH_AGENT and self._sites_served.get(request.team) is not None
        ]
        self._site_lists = dict(holds.site_lists(service, by_site))

    def examine(self, request: Summary, last_report_at: float | None) -> Finding | None:
        """Return what keeps a request that is under way from moving, if anything does."""
        finding = None
        if lease := self._leases.get(request.name):
            finding = self._examine_lease(request, lease)
        elif self._waits_for_a_claim(request):
            finding = self._examine_agents(request)
        return finding or self._examine_pace(request, last_report_at)

    def _seen_lately(self, agents: list[Sighting]) -> list[Sighting]:
        # A busy agent calls only to renew its leases, and not every call is recorded.
        longest_silence_s = self._service.settings.lease_s + sightings.PRECISION_S
        return [agent for agent in agents if self._now - self._corrected(agent.seen) < longest_silence_s]

    def _open_sites_of(self, agents: list[Sighting]) -> set[str] | None:
        """Return the sites that these agents serve and that are not held, or None if sites make no difference."""
        if not agents or any(not agent.sites for agent in agents):
            return None
        return {site for agent in agents for site in agent.sites}.difference(self._held_sites)

    def _waits_for_a_claim(self, request: Summary) -> bool:
        if request.status in WITH_AGENT or request.status in ABORTED or self._service.settings.workqueue_url:
            return False
        return not self._waits_for_staging(request)

    def _waits_for_staging(self, request: Summary) -> bool:
        settings = self._service.settings
        return request.status in NOT_YET_STAGED and bool(settings.staging_service or settings.workqueue_url)

    def _examine_lease(self, request: Summary, lease: Lease) -> Finding | None:
        if not leases.has_expired(self._service, request.name, lease):
            return None
        since = min(self._corrected(lease.expires), self._now)
        if request.status in ABORTED:
            return None if lease.released else _describe_unfinished_abort(request, lease, since)
        open_sites = [site for site in lease.sites if site not in self._held_sites]
        if lease.sites and not open_sites:
            lists = dict(holds.site_lists(self._service, [request.name]))
            open_sites = self._open_sites_in(lists[request.name])
        start_agent = _agent_command(request, *open_sites[:1])
        for entry in lease.unrunnable:
            if entry.stands_at(request.generation, request.status):
                message = f"{entry.agent} cannot run it: {entry.reason}; mend that, or change the request"
                return Finding(request.name, Code.UNRUNNABLE, message, entry.since, f"{start_agent} --retry-released")
        what = "gave its lease back" if lease.released else "has stopped renewing its lease"
        message = f"{lease.agent} {what}, and no agent has claimed it since"
        return Finding(request.name, Code.LEASE_EXPIRED, message, since, start_agent)

    def _examine_agents(self, request: Summary) -> Finding | None:
        team = request.team
        if not self._present.get(team):
            last_seen = max((agent.seen for agent in self._agents[team]), default=0)
            message = f"no agent of the team {team} has asked for work {'lately' if last_seen else 'yet'}"
            since = max(last_seen, request.status_since)
            return Finding(request.name, Code.NO_AGENT, message, since, _agent_command(request))
        served = self._sites_served[team]
        lists = self._site_lists.get(request.name)
        if served is None or lists is None or lists.allow_any(served):
            return None
        sites = self._open_sites_in(lists)
        message = f"no agent of the team {team} serves a site that is open to it"
        if sites:
            message += f", such as {', '.join(sites[:3])}"
        return Finding(request.name, Code.NO_AGENT, message, request.status_since, _agent_command(request, *sites[:1]))

    def _open_sites_in(self, lists: SiteLists) -> list[str]:
        return [site for site in lists.whitelist if site not in self._held_sites and lists.allow_any([site])]

    def _examine_pace(self, request: Summary, last_report_at: float | None) -> Finding | None:
        since = self._stalled_since.get(request.name)
        if since is None:
            return None
        name = request.name
        moves = TRANSITIONS[request.status]
        if request.status in ABORTED or request.status in FORCED:
            message = f"it is {request.status}, and nobody has said that it has ended; first see that no job still runs"
            mend = command("status", name, moves[0])
        elif self._waits_for_staging(request):
            message = f"it is {request.status}, and its input has not been staged"
            mend = command("status", name, moves[0])
        elif request.status not in WITH_AGENT:
            message = f"it is {request.status}, and nobody has taken it; its team's agents may all be busy"
            mend = _agent_command(request)
        elif "force-complete" not in moves:
            message = "it is acquired, but has started no job; cancel it, and then clone or recover it"
            mend = command("status", name, "aborted")
        elif name in self._leases or last_report_at:
            message = "none of its jobs has reported for a long time; end it, and then recover it"
            mend = command("status", name, "force-complete")
        else:
            return None  # WMCore's agents report no jobs, so their silence means nothing.
        return Finding(name, Code.STALLED, message, since, mend)


def _find_stalled(service: Service, families: Sequence[FamilySummary], now: float) -> dict[str, float]:
    """Return the requests that have made no progress for `stalled_s`, holds aside, each with when it last did."""
    corrected = service.clock.corrected
    stalled_s = service.settings.stalled_s
    silent_since = {}
    for family in families:
        reported_at = (family.digest.last_report_at, service.digests.reports_noticed_at.get(family.name))
        for member in family.under_way:
            since = max(corrected(moment) for moment in (member.status_since, *reported_at) if moment is not None)
            if now - since >= stalled_s:
                silent_since[member.name] = since
    if not silent_since:
        return {}
    spans = past_holds.spans_by_request(service, list(silent_since), min(silent_since.values()))
    return {
        name: since
        for name, since in silent_since.items()
        if now - since - past_holds.seconds_held(spans[name], since) >= stalled_s
    }


def _describe_unfinished_abort(request: Summary, lease: Lease, since: float) -> Finding:
    """Leave the abort to a person, since the agent may have merged files that it has yet to report."""
    message = (
        f"it is aborted, and {lease.agent} has stopped renewing its lease; "
        "start that agent again to hear what it has made, or end the abort if it is gone for good"
    )
    mend = command("status", request.name, "aborted-completed")
    return Finding(request.name, Code.LEASE_EXPIRED, message, since, mend)


def _agent_command(request: Summary, site: str | None = None) -> str:
    words = ["agent", "--team", request.team or ""]
    if site:
        words += ["--site", site]
    return command(*words)
