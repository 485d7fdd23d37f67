"""Finds the route for a method and a path, with one regular expression for each method."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from reqmgr.web.routing import Route

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Router:
    def __init__(self, routes: Iterable[Route]) -> None:
        by_method: dict[str, list[Route]] = {}
        # Fixed segments go before placeholders, so `request/bynames` is not taken for a request's name.
        for route in sorted(routes, key=lambda route: [part.startswith("{") for part in route.path.split("/")]):
            by_method.setdefault(route.method, []).append(route)
        self._patterns = {method: re.compile("|".join(map(_pattern, each))) for method, each in by_method.items()}
        self._ending_at: dict[tuple[str, int | None], tuple[Route, list[tuple[str, int]]]] = {}
        for method, method_routes in by_method.items():
            group = 1
            for route in method_routes:
                names = _PLACEHOLDER.findall(route.path)
                self._ending_at[method, group + len(names)] = route, [(n, g) for g, n in enumerate(names, group)]
                group += len(names) + 1

    def find(self, method: str, path: str) -> tuple[Route, dict[str, str]] | None:
        """With the values of the route's placeholders."""
        match = self._patterns[method].fullmatch(path) if method in self._patterns else None
        if match is None:
            return None
        route, placeholders = self._ending_at[method, match.lastindex]
        return route, {name: unquote(match[group]) for name, group in placeholders}

    def methods(self, path: str) -> list[str]:
        return sorted(method for method, pattern in self._patterns.items() if pattern.fullmatch(path))


def _pattern(route: Route) -> str:
    """A group for each placeholder, then an empty one whose number tells which route matched."""
    fixed_parts = _PLACEHOLDER.split(route.path.rstrip("/"))[::2]
    return "([^/]+)".join(map(re.escape, fixed_parts)) + "/?()"
