"""This module loads the example requests that `reqmgr serve --demo` starts with."""

from dataclasses import replace
from importlib.resources import files
from typing import Any

import orjson

from reqmgr.service.admin.demo_campaigns import (
    DEMO_USER,
    SHORT_OF_MEMORY,
    SITES,
    PastWrite,
    add_campaigns,
    run,
    submit_in_past,
)
from reqmgr.service.core.context import Service
from reqmgr.service.documents.config_cache import save_configs
from reqmgr.service.requests import use_cases
from reqmgr.store.interface import Query

_EXAMPLES = files("reqmgr.etc")


def example_requests() -> dict[str, Any]:
    """Return the example requests by file name. Each holds creation arguments, or is an operator's file."""
    examples = sorted((_EXAMPLES / "requests").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".json"): orjson.loads(file.read_bytes()) for file in examples}


def example_configs() -> list[dict[str, Any]]:
    """Return the configurations that the example requests name."""
    return list(orjson.loads((_EXAMPLES / "configs.json").read_bytes()))


def load_demo(service: Service) -> list[str]:
    """Load the examples, unless they are there already, and return lines that say what to try."""
    recoveries = Query({"requestor": [DEMO_USER.login], "request_type": ["Resubmission"]})
    if not service.store.find(recoveries):
        _load(service)
    recovery = service.store.find(recoveries)[0]
    return [
        "The demo has a request with 9000 MB, and its recovery with 12000. In another terminal, try:",
        "  reqmgr list",
        f"  reqmgr show {recovery}",
        f"  reqmgr explain {recovery} DataProcessing Memory",
    ]


def _load(service: Service) -> None:
    save_configs(service, PastWrite(), example_configs())
    names = {}
    for example, body in example_requests().items():
        names[example] = submit_in_past(service, body, hours_ago=72 if example == "rereco" else 2)
    use_cases.update(service, PastWrite(hours_ago=1), names["stepchain"], {"RequestStatus": "assignment-approved"})

    run(service, names["rereco"], 70, SHORT_OF_MEMORY, took_h=44)
    acdc = {
        "RequestType": "Resubmission",
        "RequestString": "more-memory",
        "OriginalRequestName": names["rereco"],
        "InitialTaskPath": "DataProcessing",
        "Memory": 12000,
        "TimePerEvent": 6,
    }
    use_cases.create(service, PastWrite(hours_ago=1), acdc)

    # A clone runs and has failures, while the example itself stays new.
    clone = {"RequestName": names["taskchain"], "RequestString": "top-pairs-running"}
    assignment = {"Team": "simulation", "SiteWhitelist": SITES}
    running = submit_in_past(service, {"cloneRequest": clone, "assignRequest": assignment}, hours_ago=49)
    use_cases.update(service, PastWrite(hours_ago=48), running, {"Memory": {"Reco": 12000}})
    run(service, running, 48, replace(SHORT_OF_MEMORY, times_out_every=70), jobs=96)

    add_campaigns(service)
