"""A request's WMWorkload."""

from contextlib import suppress

from reqmgr.formats.workload.physics import physics_type
from reqmgr.formats.workload.root import workload_tree
from reqmgr.formats.workload.section import Section
from reqmgr.model.problems import NotFound
from reqmgr.service.config_cache import attached
from reqmgr.service.context import Request, Service


def workload_of(service: Service, request: Request) -> Section:
    physics = {}
    for config_id in request.record.configs:
        with suppress(NotFound):  # It may be in another cache, or have no text.
            physics[config_id] = physics_type(attached(service, config_id, "configFile").decode(errors="replace"))
    return workload_tree(request.record, request.spec, service.settings.url, physics)
