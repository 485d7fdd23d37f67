"""A request's WMWorkload."""

from contextlib import suppress

from reqmgr.formats.workload.physics import physics_type
from reqmgr.formats.workload.root import workload_tree
from reqmgr.formats.workload.section import Section
from reqmgr.model.problems import NotFound
from reqmgr.service.core.context import Request, Service
from reqmgr.service.documents.config_cache import attached


def workload_of(service: Service, request: Request) -> Section:
    physics = {}
    for config_id in request.record.configs:
        with suppress(NotFound):  # It may be in another cache, or have no text.
            physics[config_id] = physics_type(attached(service, config_id, "configFile").decode(errors="replace"))
    return workload_tree(request.record, request.spec, service.settings.url, physics)
