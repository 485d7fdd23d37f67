"""Attempts, what they say about jobs, and recovery."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from reqmgr.model.caller import Role
from reqmgr.schemas.attempts import batch_schema
from reqmgr.schemas.recovery import RECOVER_SCHEMA
from reqmgr.service.agents import attempts
from reqmgr.service.recovery import failures, recovering
from reqmgr.web.routing import BULK_BODY_LIMIT, DATA, Call, Reply, Routes, json_reply, result

routes = Routes()


@routes.add(
    "POST",
    f"{DATA}/attempts/{{name}}",
    role=Role.OPS,
    body_limit=BULK_BODY_LIMIT,
    query=("lease", "dry_run"),
    body=batch_schema(),
)
def report(call: Call) -> Reply:
    """Store a batch of attempt records, all or none. Sending one again changes nothing."""
    dry_run = call.write("lease").dry_run
    counts = attempts.report(call.service, call.path["name"], call.body, call.text("lease") or None, dry_run)
    return result(counts, warnings=[], changes=[])


@routes.add("GET", f"{DATA}/job/{{name}}/{{task}}/{{job}}")
def job(call: Call) -> Reply:
    """One job's verdict and cause, then each of its attempts."""
    call.allow_query()
    return result(*failures.job(call.service, call.path["name"], call.path["task"], call.path["job"]))


@routes.add("GET", f"{DATA}/jobs/{{name}}", query=("task", "verdict"))
def jobs(call: Call) -> Reply:
    """Every job that has an attempt, with its verdict, its work and its deciding attempt."""
    call.allow_query("task", "verdict")
    return Reply(_streamed(failures.jobs(call.service, call.path["name"], call.text("task"), call.text("verdict"))))


@routes.add("GET", f"{DATA}/failures/{{name}}")
def summary(call: Call) -> Reply:
    """For each task: jobs by verdict and cause, sites, memory and time, what is missing, and truer settings."""
    call.allow_query()
    return result(*failures.summary(call.service, call.path["name"]))


@routes.add("GET", f"{DATA}/work/{{name}}")
def work(call: Call) -> Reply:
    """The files, lumis and events that the first task of a resubmission has to run."""
    call.allow_query()
    return result(*failures.work_to_run(call.service, call.path["name"]))


@routes.write("POST", f"{DATA}/recover/{{name}}", body=RECOVER_SCHEMA)
def recover(call: Call) -> Reply:
    """Resubmit every task that has lost work, sized from the evidence. Repeating it makes no duplicates."""
    return json_reply(recovering.recover(call.service, call.write(), call.path["name"], call.json()))


def _streamed(items: Iterable[Any]) -> Iterator[bytes]:
    waiting, comma = iter(items), b""
    yield b'{"result":['
    while page := list(islice(waiting, 500)):
        yield comma + msgspec.json.encode(page)[1:-1]
        comma = b","
    yield b"]}"
