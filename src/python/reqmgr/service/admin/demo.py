"""The example requests that `reqmgr serve --demo` starts with."""

from importlib.resources import files
from typing import Any

import orjson

from reqmgr.model.caller import Caller, Role
from reqmgr.model.status import route
from reqmgr.service.admin.demo_attempts import add_demo_attempts
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Write
from reqmgr.service.documents.config_cache import save_configs
from reqmgr.service.requests import use_cases
from reqmgr.service.requests.submission import submit
from reqmgr.store.interface import Query

_CALLER = Caller("demo", "/CN=demo", Role.ADMIN)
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
    recoveries = Query({"requestor": [_CALLER.login], "request_type": ["Resubmission"]})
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
    save_configs(service, Write(_CALLER), example_configs())
    names = {example: _submit(service, body) for example, body in example_requests().items()}
    _advance(service, names["rereco"], "completed")
    _advance(service, names["stepchain"], "assignment-approved")

    # A clone runs and has failures, while the example itself stays new.
    clone = {"RequestName": names["taskchain"], "RequestString": "top-pairs-running", "Memory": {"Reco": 12000}}
    assignment = {"Team": "production", "SiteWhitelist": ["T1_XX_Alpha", "T2_XX_Beta", "T2_XX_Gamma"]}
    running = _submit(service, {"cloneRequest": clone, "assignRequest": assignment})
    _advance(service, running, "running-open")
    add_demo_attempts(service, running)

    acdc = {
        "RequestType": "Resubmission",
        "RequestString": "more-memory",
        "OriginalRequestName": names["rereco"],
        "InitialTaskPath": "DataProcessing",
        "Memory": 12000,
        "TimePerEvent": 6,
    }
    use_cases.create(service, Write(_CALLER), acdc)


def _submit(service: Service, body: dict[str, Any]) -> str:
    name: str = submit(service, Write(_CALLER), body)["result"][0]["request"]
    return name


def _advance(service: Service, name: str, status: str) -> None:
    for step in route(service.load(name).spec.status, status):
        use_cases.update(service, Write(_CALLER), name, {"RequestStatus": step})
