"""This module makes the WMWorkload of a request, which is the spec in the form that WMCore loads."""

import hashlib
import zlib
from threading import Lock

from cachetools import LRUCache, cached

from reqmgr.formats.workload.physics import physics_type
from reqmgr.formats.workload.root import workload_tree
from reqmgr.formats.workload.section import Section
from reqmgr.model.problems import NotFound
from reqmgr.service.core.context import Request, Service
from reqmgr.service.documents.config_cache import CONFIGS, attached
from reqmgr.store.interface import Document


def workload_of(service: Service, request: Request) -> Section:
    """Return the request's WMWorkload, with the physics type of each configuration whose text is here."""
    physics = {}
    for config in service.store.documents_with_keys(CONFIGS, list(request.record.configs)):
        physics[config.key] = _physics_type_of(service, config)
    return workload_tree(request.record, request.spec, service.settings.url, physics)


# A campaign's requests share a few long configurations. The body of each has the digest of its text.
@cached(LRUCache(maxsize=4096), key=lambda service, config: hashlib.sha256(config.body).digest(), lock=Lock())
def _physics_type_of(service: Service, config: Document) -> str:
    try:
        text = attached(service, config.key, "configFile")
    except NotFound:
        text = b""
    return physics_type(text.decode(errors="replace"))


def workload_inputs(service: Service, request: Request) -> str:
    """Return a checksum of what a workload takes from outside the record: our address, and the configurations."""
    checksum = zlib.crc32(service.settings.url.encode())
    for config in service.store.documents_with_keys(CONFIGS, list(request.record.configs)):
        checksum = zlib.crc32(config.body, checksum)  # The body has the digest of each attachment.
    return f"{checksum:08x}"
