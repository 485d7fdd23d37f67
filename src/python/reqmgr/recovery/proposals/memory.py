"""This module proposes more Memory for a task whose jobs ran out of it."""

from reqmgr.recovery.facts import MemoryKill
from reqmgr.recovery.proposals.evidence import Evidence, Obstacle, Proposal, Reason, jobs_in_words


def propose_memory(evidence: Evidence, proposal: Proposal) -> None:
    """Add to the proposal the Memory that the killed jobs need, or an obstacle if they have reached the cap."""
    kills = evidence.jobs(MemoryKill)
    if not kills:
        return
    task = evidence.task
    cap_mb = evidence.memory_cap_mb
    ceiling_mb = max(cap_mb, task.memory_limit_mb)
    if stuck := sum(jobs for kill, jobs in kills.items() if kill.is_latest and kill.limit_mb >= ceiling_mb):
        message = (
            f"{jobs_in_words(stuck)} ran out of memory at {ceiling_mb:g} MB or more, and proposals stop at {cap_mb} MB"
        )
        proposal.obstacles.append(Obstacle("memory-cap", message, stuck, lifted_by=("Memory",)))

    worst = max(kills, key=lambda kill: (kill.needed_mb, kill.limit_mb))
    memory_mb = min(worst.needed_mb, cap_mb)
    killed = f"{jobs_in_words(kills.total())} ran out of memory under a limit of {worst.limit_mb:g} MB"
    if memory_mb > task.memory_limit_mb:
        message = f"{killed}: 1.3 x the limit or 1.1 x the peak, whichever is more, rounded up to 100 MB"
        if worst.needed_mb > cap_mb:
            message += f", would be {worst.needed_mb} MB, but the cap is {cap_mb} MB"
        proposal.change(task, Reason("Memory", task.memory_limit_mb, memory_mb, message))
    elif worst.limit_mb < task.memory_limit_mb:
        proposal.remark(f"{killed}, and the task has been raised to {task.memory_limit_mb:g} MB since")
