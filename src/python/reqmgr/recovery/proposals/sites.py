"""This module proposes to ban the sites at which a task's jobs keep failing."""

from collections.abc import Collection

from reqmgr.model.spec import TaskType
from reqmgr.recovery.blame import Place, fails_there_alone, successes_by_place
from reqmgr.recovery.facts import SucceededJob, TransferFailure
from reqmgr.recovery.proposals.evidence import Evidence, Proposal, Reason


def propose_sites(evidence: Evidence, proposal: Proposal) -> None:
    """Add to the proposal a ban on each bad site, unless it is the last site or alone holds some input."""
    spec = evidence.spec
    allowed = list(spec.value("SiteWhitelist") or ())
    banned = list(spec.value("SiteBlacklist") or ())
    input_sites = () if spec.value("TrustSitelists") else evidence.input_sites
    for site, what in _find_bad_sites(evidence).items():
        others = set(allowed) - {site}
        alone_holds_input = any(site in sites and sites.isdisjoint(others) for sites in input_sites)
        if site not in allowed:
            proposal.remark(f"{what}; it is not in SiteWhitelist")
        elif not others:
            proposal.remark(f"{what}, but it is the last site")
        elif alone_holds_input or evidence.task.type is TaskType.MERGE:
            proposal.remark(f"{what}, but it alone holds some of the input")
        else:
            proposal.reasons.append(Reason("SiteBlacklist", banned, [*banned, site], what))
            allowed.remove(site)
            banned = [*banned, site]
            proposal.fields |= {"SiteWhitelist": allowed, "SiteBlacklist": banned}
    _remark_on_input_elsewhere(input_sites, allowed, proposal)


def _remark_on_input_elsewhere(input_sites: Collection[frozenset[str]], allowed: list[str], proposal: Proposal) -> None:
    """Name the sites that have the input which no allowed site has."""
    elsewhere: set[str] = set()
    for sites in input_sites:
        if sites.isdisjoint(allowed):
            elsewhere |= sites
    if elsewhere:
        named = ", ".join(sorted(elsewhere)[:10])
        proposal.remark(f"some input is only at {named}; add one of those to SiteWhitelist")


def _find_bad_sites(evidence: Evidence) -> dict[str, str]:
    """Return the sites that are blamed, or where jobs keep failing to read or write, each with an explanation."""
    tally = evidence.tally
    bad = {site: f"jobs keep failing at {site}, while the task succeeds elsewhere" for site in evidence.blame.sites}
    successes = successes_by_place(tally)
    for failure, jobs in tally[TransferFailure].items():
        site = failure.site
        if site not in bad and fails_there_alone(jobs, successes[Place(site)], tally.total(SucceededJob)):
            bad[site] = f"{jobs} jobs could not read or write at {site}, and others succeed elsewhere"
    return bad
