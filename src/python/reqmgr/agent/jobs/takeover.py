"""An agent goes on with a request that another has begun only if it can read what that one has made."""

import os
from collections.abc import Iterable
from pathlib import Path

from reqmgr.agent.errors import Unrunnable
from reqmgr.agent.inputs.family import ReportedJob
from reqmgr.agent.jobs.task_run import runs_jobs
from reqmgr.model.published import PublishedSpec
from reqmgr.model.status import WITH_AGENT


def check_outputs_are_in_reach(spec: PublishedSpec, reported: Iterable[ReportedJob], storage: Path) -> None:
    """Raise `Unrunnable` if a later task has to read a file in another agent's storage, and it is not there."""
    if spec.status not in WITH_AGENT:
        return
    tasks_with_readers = {task.parent for task in spec.tasks if runs_jobs(task)}
    for job in reported:
        if job.task not in tasks_with_readers:
            continue
        for output in job.outputs:
            path = Path(output.path or "")
            if not (path.is_relative_to(storage) or os.access(path, os.R_OK)):
                advice = "agents that take over from one another need the same `storage`"
                raise Unrunnable(f"{job.task} has written {path}, which this agent cannot see; {advice}")
