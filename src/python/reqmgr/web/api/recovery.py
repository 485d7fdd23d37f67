"""These routes show what attempts say about jobs, and recover failed work."""

from reqmgr.schemas.bodies import BULK_RECOVERY
from reqmgr.schemas.calls import Document, Text
from reqmgr.schemas.recovery import RECOVER
from reqmgr.service.ledger.standing import show_progress
from reqmgr.service.recovery import bulk, failures, outputs, recovering
from reqmgr.web.core.replies import streamed_result
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()


@routes.add("GET", f"{DATA}/job/{{name}}/{{task}}/{{job}}")
def job(call: Call) -> Reply:
    """Show one job's verdict and cause, then each of its attempts."""
    return result(*failures.job(call.service, call.path["name"], call.path["task"], call.path["job"]))


@routes.add(
    "GET",
    f"{DATA}/jobs/{{name}}",
    for_holders=True,
    query={"task": Text("Only this task.", default=""), "verdict": Text("Only jobs with this verdict.", default="")},
)
def jobs(call: Call) -> Reply:
    """List every job that has an attempt, with its verdict, its work and its deciding attempt."""
    return streamed_result(failures.jobs(call.service, call.path["name"], call.query["task"], call.query["verdict"]))


@routes.add("GET", f"{DATA}/failures/{{name}}")
def summary(call: Call) -> Reply:
    """Sum up each task of the family: jobs by verdict and cause, sites, sizes, what is missing, and truer settings."""
    return failures.summary_as_json(call.service, call.path["name"])


@routes.add("GET", f"{DATA}/progress/{{name}}")
def progress(call: Call) -> Reply:
    """Show how much of each output dataset the request's family has done, is running and is missing."""
    return result(show_progress(call.service, call.path["name"]))


@routes.add("GET", f"{DATA}/outputs/{{name}}")
def merged_files(call: Call) -> Reply:
    """List the files that the request's family has merged into its datasets."""
    return streamed_result(outputs.merged_files(call.service, call.path["name"]))


@routes.add("GET", f"{DATA}/work/{{name}}", for_holders=True)
def work(call: Call) -> Reply:
    """List the files, lumis and events that the first task of a resubmission has to run."""
    return streamed_result(failures.work_to_run(call.service, call.path["name"]))


@routes.write("POST", f"{DATA}/recover/{{name}}", body=Document(RECOVER.json_schema()))
def recover(call: Call) -> Reply:
    """Resubmit all that the family is missing, sized from the evidence. Repeating it makes no duplicates."""
    return recovering.recover(call.service, call.write, call.path["name"], call.body)


@routes.write("POST", f"{DATA}/bulk/recover", body=BULK_RECOVERY)
def recover_many(call: Call) -> Reply:
    """Recover the families of the requests named, or of those that a query finds. Each has its own result."""
    return bulk.bulk_recover(call.service, call.write, call.body)
