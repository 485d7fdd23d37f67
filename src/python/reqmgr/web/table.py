"""Every route. A module in one of these packages serves some by having `routes = Routes()`."""

import importlib
import pkgutil

import reqmgr.web
from reqmgr.web.routing import Route

_PACKAGES = ("api", "couch", "pages", "system")


def _all_routes() -> list[Route]:
    modules = pkgutil.walk_packages(reqmgr.web.__path__, "reqmgr.web.")
    names = sorted(module.name for module in modules if module.name.split(".")[2] in _PACKAGES)
    return [route for name in names for route in getattr(importlib.import_module(name), "routes", ())]


ROUTES = _all_routes()
