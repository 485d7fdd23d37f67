"""The service layer on a real SQLite store, without HTTP, for tests that make thousands of calls."""

from contextlib import closing, contextmanager
from dataclasses import replace

from reqmgr.model.caller import Caller, Role
from reqmgr.model.status import route
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.documents.config_cache import save_configs
from reqmgr.service.requests.resubmission import plan_resubmission
from reqmgr.service.requests.updates import plan_update
from reqmgr.service.requests.use_cases import plan_new_request
from reqmgr.service.startup import open_service
from reqmgr.settings import Settings
from support.examples import CONFIGS, PLACEMENT

WRITE = Write(Caller("ops", "/CN=ops", Role.ADMIN))
EXACT = replace(WRITE, exact=True)


@contextmanager
def running_service(data_dir, **settings):
    with closing(open_service(Settings(data_dir=data_dir, **settings))) as service:
        save_configs(service, WRITE, CONFIGS)
        yield service


def created(service, body):
    return plan_new_request(service, WRITE, body)


def updated(service, plan, body, write=WRITE):
    """Its warnings are those of this step alone."""
    return plan_update(service, write, Plan.unchanged(plan.after), body)


def advanced(service, plan, status):
    for step in route(plan.after.spec.status, status):
        plan = updated(service, plan, {"RequestStatus": step, **(PLACEMENT if step == "assigned" else {})})
    return plan


def resubmitted(service, plan, task, fields, write=WRITE):
    body = {"RequestType": "Resubmission", "RequestString": "again", "OriginalRequestName": plan.name}
    return plan_resubmission(service, write, body | {"InitialTaskPath": task} | fields, plan.after)
