"""Agents call these routes to take requests, to keep them, and to report on their jobs."""

from reqmgr.model.caller import Role
from reqmgr.schemas.attempts import batch_schema
from reqmgr.schemas.calls import Text
from reqmgr.schemas.leases import CLAIM, RENEWAL, ClaimBody, RenewalBody
from reqmgr.service.agents import attempts, claims, leases
from reqmgr.service.core.writes import Write, bind_to_result
from reqmgr.web.core.routes import BULK_BODY_LIMIT, DATA, Call, RawBody, Reply, Routes, result

routes = Routes()


@routes.write("POST", f"{DATA}/claim", role=Role.ADMIN, for_agents=True, body=CLAIM)
def claim(call: Call) -> Reply:
    """Take the team's highest-priority request that is ready or whose lease has expired. There may be none."""
    return claims.claim(call.service, call.write, ClaimBody.of(call.body))


@routes.write("PUT", f"{DATA}/lease/{{name}}", role=Role.ADMIN, for_agents=True, body=RENEWAL)
def renew(call: Call) -> Reply:
    """Renew or release a lease, and move its request on if asked."""
    return claims.renew(call.service, call.write, call.path["name"], RenewalBody(**call.body))


@routes.add("GET", f"{DATA}/lease/{{name}}", for_holders=True)
def lease(call: Call) -> Reply:
    """Show which agent has claimed a request, and whether its lease has expired. The result is empty if none has."""
    shown = leases.shown_lease(call.service, call.service.load(call.path["name"]))
    return result(shown) if shown else result()


@routes.add("GET", f"{DATA}/lease")
def running_leases(call: Call) -> Reply:
    """List the leases of all requests that agents are running."""
    return result(*leases.running_leases(call.service))


@routes.write(
    "POST",
    f"{DATA}/attempts/{{name}}",
    role=Role.OPS,
    for_agents=True,
    writer_only=False,
    query={"lease": Text("The lease under which the jobs ran. The role agent has to give it.", default="")},
    body=RawBody(batch_schema()),  # A batch is decoded and checked in one pass, from the type that is published here.
    body_limit=BULK_BODY_LIMIT,
)
def report(call: Call) -> Reply:
    """Store a batch of attempt records, all or none. Sending one again changes nothing."""
    lease_id = call.query["lease"] or None
    if lease_id is None:
        call.caller.require(Role.OPS, "reporting without a lease")

    def store(write: Write) -> list[dict[str, int]]:
        return [attempts.report(call.service, call.path["name"], call.raw_body, lease_id, write.dry_run)]

    return bind_to_result(call.write, store)
