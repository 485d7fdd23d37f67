"""This module makes the WMWorkload of a request, which is the spec in the form that WMCore loads."""

import zlib
from contextlib import suppress

from reqmgr.formats.workload.physics import physics_type
from reqmgr.formats.workload.root import workload_tree
from reqmgr.formats.workload.section import Section
from reqmgr.model.problems import NotFound
from reqmgr.service.core.context import Request, Service
from reqmgr.service.documents.config_cache import CONFIGS, attached


def workload_of(service: Service, request: Request) -> Section:
    """Return the request's WMWorkload, with the physics type of each configuration whose text is here."""
    physics = {}
    for config_id in request.record.configs:
        with suppress(NotFound):  # It may be in another cache, or have no text.
            physics[config_id] = physics_type(attached(service, config_id, "configFile").decode(errors="replace"))
    return workload_tree(request.record, request.spec, service.settings.url, physics)


def workload_inputs(service: Service, request: Request) -> str:
    """Return a checksum of what a workload takes from outside the record: our address, and the configurations."""
    checksum = zlib.crc32(service.settings.url.encode())
    for config in service.store.documents_with_keys(CONFIGS, list(request.record.configs)):
        checksum = zlib.crc32(config.body, checksum)  # The body has the digest of each attachment.
    return f"{checksum:08x}"
