"""Checks names against the catalogues that the settings give."""

from collections.abc import Iterator

from reqmgr.model.links import wire_path
from reqmgr.model.problems import Problem, suggestion
from reqmgr.model.record import Layer
from reqmgr.model.spec import Spec
from reqmgr.service.context import Service


def catalogue_problems(service: Service, spec: Spec, layer: Layer) -> Iterator[Problem]:
    releases = service.settings.releases
    for key, values in {"": layer.values, **layer.links}.items() if releases else ():
        if (release := values.get("CMSSWVersion")) and release not in releases:
            message = f"{release} is not a known release{suggestion(release, releases)}"
            yield Problem(wire_path(key, "CMSSWVersion"), "not-found", message)
