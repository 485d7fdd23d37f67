"""`report`, `attention` and the idle controller, with many active requests whose campaigns have policies."""

import json
import time

import psutil
import requests

from benchmarks import workload
from benchmarks.timing import DATA, Caller, print_table
from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.schemas.leases import ClaimBody, RenewalBody
from reqmgr.service.agents import claims, holding
from reqmgr.service.core.writes import Outcome, Plan, transact
from reqmgr.service.documents import auxiliary
from reqmgr.service.documents.config_cache import save_configs
from support.attempts import ALPHA, entry, failed, succeeded
from support.campaigns import ALL_ACTS
from support.couch import eventually
from support.in_process import WRITE, advanced, created, running_service, updated
from support.server import Server

SIZES = (1000, 10_000)
_CAMPAIGN_SIZE = 100
# Of each campaign's requests, so many wait for an agent, and so many have ended with a decline. The others are running.
_WAITING = 30
_DECLINED = 10
_IDLE_S = 30
_CALLS = 5
_NEW_REQUESTS = 100
LEASE_S = 86400
_GENERATOR = {"RequestNumEvents": 400, "EventsPerLumi": 100, "EventsPerJob": 100}


def _body(campaign):
    body = workload.chain(1, Campaign=campaign)
    return body | {"Task1": body["Task1"] | _GENERATOR}


def _attempt(make, job, *arguments):
    work = {"lumis": {"1": [[job, job]]}, "events": 100, "first_event": 100 * job - 99}
    return entry(make(job, *arguments, task="GEN", work=work, seconds=800), received=time.time())


def _fill_campaign(service, campaign):
    parameters = {"Team": campaign, "SiteWhitelist": [ALPHA]}
    auxiliary.save(service, WRITE, CAMPAIGNS, campaign, {"parameters": parameters, "policy": ALL_ACTS}, replace=True)
    plans = []
    for _ in range(_CAMPAIGN_SIZE):
        plan = advanced(service, created(service, _body(campaign)), "assignment-approved")
        plans.append(Plan(updated(service, plan, {"RequestStatus": "assigned"}).after))
    transact(service, WRITE, lambda: Outcome([], plans))

    for number in range(_CAMPAIGN_SIZE - _WAITING):
        (grant,) = claims.claim(service, WRITE, ClaimBody(team=campaign, agent="a1", sites=(ALPHA,)))["result"]
        if number < _DECLINED:
            status = "completed"
            attempts = [_attempt(failed, job, 8001) for job in (1, 2, 3, 4)]
        else:
            status = "running-open"
            attempts = [_attempt(succeeded, job) for job in (1, 2, 3)]
        service.attempts.add(grant["request"], attempts)
        claims.renew(service, WRITE, grant["request"], RenewalBody(lease=grant["lease"], status=status))


def fill(folder, count):
    """Store campaigns of a hundred requests, which wait, run or have been declined."""
    with running_service(folder, lease_s=LEASE_S) as service:
        save_configs(service, WRITE, workload.CONFIGS)
        for number in range(count // _CAMPAIGN_SIZE):
            _fill_campaign(service, f"Campaign{number}")
        # A site's hold makes `attention` read the site lists of every request.
        holding.hold(service, WRITE, "site", "T2_XX_Drained", "cooling")


def _processor_s(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def wait_until_idle(server):
    """Wait for several passes of the controller in which it finds nothing to do. Asking the server would cost time."""

    def is_quiet():
        before_s = _processor_s(server)
        time.sleep(12)
        return _processor_s(server) - before_s < 1

    eventually(is_quiet, 1800)
    metrics = requests.get(f"{server.url}/metrics", timeout=60).text.splitlines()
    if any(line.startswith("reqmgr_controller_failures_total") and not line.endswith(" 0.0") for line in metrics):
        raise SystemExit(f"the controller has failed:\n{server.log.read_text()[-3000:]}")


def _cost_of_assigning(server, caller):
    """Return the processor milliseconds in which one request is approved, and assigned by its policy."""
    names = [caller.create(_body("Campaign0")) for _ in range(_NEW_REQUESTS)]
    before_s = _processor_s(server)
    for name in names:
        caller.update(name, workload.APPROVAL)
    while server.client.names(status="assignment-approved"):
        time.sleep(0.5)
    return 1000 * (_processor_s(server) - before_s) / _NEW_REQUESTS


def _measure_size(folder, count):
    fill(folder, count)
    with Server(folder, "--dev-user", "ops", env={"REQMGR_LEASE_S": str(LEASE_S)}, configs=None) as server:
        wait_until_idle(server)
        start_s = _processor_s(server)
        time.sleep(_IDLE_S)
        idle_share = (_processor_s(server) - start_s) / _IDLE_S

        caller = Caller(server.url)
        before_s = _processor_s(server)
        for _ in range(_CALLS):
            (row,) = json.loads(caller.call("GET", f"{DATA}/report", label="`report`"))["result"]
            listed = json.loads(caller.call("GET", f"{DATA}/attention", label="`attention`"))["result"]
            caller.call("GET", f"{DATA}/attention?campaign=Campaign0", label="`attention` for a campaign of 100")
            caller.call("GET", f"{DATA}/activity?campaign=Campaign0", label="`activity` for a campaign of 100")
        calls_ms = 1000 * (_processor_s(server) - before_s) / _CALLS
        declined = [each for each in listed if each["code"] == "declined"]
        if (row["families"], len(declined)) != (count, count * _DECLINED // _CAMPAIGN_SIZE):
            raise SystemExit(f"the report has {row['families']} families, and attention {len(declined)} declines")
        return {
            **{f"{label}, ms": ms for label, ms in caller.medians_ms().items()},
            "CPU for those four calls together, ms": calls_ms,
            "CPU to start, read every ledger and tune, s": start_s,
            "CPU while idle, % of a core": 100 * idle_share,
            "CPU to approve one request and assign it by policy, ms": _cost_of_assigning(server, caller),
        }


def measure(folder, sizes=SIZES):
    """Return the figures for each number of active requests."""
    return {count: _measure_size(folder / f"overview-{count}", count) for count in sizes}


def report(figures):
    """Print what `measure` returned."""
    labels = next(iter(figures.values()))
    rows = [[label, *(each[label] for each in figures.values())] for label in labels]
    print_table("Many active requests, on SQLite", ("", *(f"{count:,}" for count in figures)), rows)
