"""This module puts the proposal for one task together from its obstacles, memory, job size and sites."""

from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.proposals.evidence import Evidence, Proposal, jobs_in_words
from reqmgr.recovery.proposals.job_size import propose_time_and_size
from reqmgr.recovery.proposals.memory import propose_memory
from reqmgr.recovery.proposals.obstacles import obstacles_in_the_jobs, obstacles_in_the_request, unexplained_failures
from reqmgr.recovery.proposals.sites import propose_sites
from reqmgr.recovery.summary import causes_of_jobs, count_stopped_jobs


def propose(evidence: Evidence) -> Proposal:
    """Return the proposal for one task's resubmission."""
    causes = causes_of_jobs(evidence.tally, evidence.blame, evidence.verdicts)
    stopped = count_stopped_jobs(evidence.tally, evidence.verdicts)
    proposal = Proposal(causes.total() + stopped + evidence.known_from_documents)
    proposal.obstacles.extend(obstacles_in_the_request(evidence, proposal.failed_jobs))
    proposal.obstacles.extend(obstacles_in_the_jobs(evidence, causes))
    proposal.obstacles.extend(unexplained_failures(evidence, causes, proposal.failed_jobs))
    propose_memory(evidence, proposal)
    propose_time_and_size(evidence, proposal)
    propose_sites(evidence, proposal)

    for cause in (Cause.SITE, Cause.INPUT, Cause.STAGE_OUT, Cause.UNKNOWN):
        if causes[cause]:
            proposal.remark(
                f"{jobs_in_words(causes[cause])} failed with the cause {cause}, which calls for no more memory"
            )
    if stopped:
        proposal.remark(f"an operator stopped {jobs_in_words(stopped)}, which is no failure of a job or a site")
    if not proposal.failed_jobs:
        proposal.remark("no job failed, but some of the work never ran")
    if evidence.known_from_documents:
        proposal.remark(f"ACDC documents list {jobs_in_words(evidence.known_from_documents)}, and give no cause")
    return proposal
