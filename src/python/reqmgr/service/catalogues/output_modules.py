"""This module finds out which output modules a configuration has, which is all that a request needs to know of it."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import orjson
import requests

from reqmgr.compiler.shape import Configs
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.model.record import OutputModule
from reqmgr.service.core.context import Service
from reqmgr.service.documents.config_cache import CONFIGS


def output_modules(service: Service, config_ids: Iterable[str]) -> Configs:
    """Return the modules of each of these configurations that exists, here or in a cache that the settings list."""
    wanted = list(dict.fromkeys(config_ids))
    found = {}
    for stored in service.store.documents_with_keys(CONFIGS, wanted):
        found[stored.key] = modules_of(orjson.loads(stored.body))
    for config_id in wanted:
        if config_id not in found and (document := _from_listed_caches(service, config_id)) is not None:
            found[config_id] = modules_of(document)
    return found


def _from_listed_caches(service: Service, config_id: str) -> Any:
    for position, cache in enumerate(service.settings.config_caches, start=1):
        try:
            reply = requests.get(f"{cache}/reqmgr_config_cache/{quote(config_id)}", timeout=5, allow_redirects=False)
            if reply.status_code != 404:
                reply.raise_for_status()
                return reply.json()
        except requests.RequestException:
            # Its address may hold a password, so it is named by position.
            message = f"configuration cache {position} in the settings does not answer"
            raise Unavailable(Problem("ConfigCacheID", "unavailable", message)) from None
    return None


def modules_of(document: Any) -> tuple[OutputModule, ...]:
    """Return the output modules that a configuration's document lists.

    What is missing or malformed comes out as empty text, which the checks on a new request then name.
    """
    process = _member(_member(document, "pset_tweak_details"), "process")
    listed = _member(process, "outputModules_")
    if not isinstance(listed, list):
        return ()
    modules = []
    for name in dict.fromkeys(map(str, listed)):
        dataset = _member(_member(process, name), "dataset")
        tier = _member(dataset, "dataTier") or ""
        filter_name = _member(dataset, "filterName") or ""
        modules.append(OutputModule(name, str(tier), str(filter_name)))
    return tuple(modules)


def _member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
