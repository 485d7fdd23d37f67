"""Where a request and its values came from."""

from reqmgr.formats.explain import explanation, history
from reqmgr.service.reading import comparing, families
from reqmgr.web.routing import DATA, Call, Reply, Routes, result

routes = Routes()


@routes.add("GET", f"{DATA}/explain/{{name}}", query=("task", "field"))
def explain(call: Call) -> Reply:
    """Each value's origin: its layer, who and when, what it replaced, or its formula and inputs."""
    call.allow_query("task", "field")
    return result(*explanation(call.service.load(call.path["name"]).spec, call.text("task"), call.text("field")))


@routes.add("GET", f"{DATA}/history/{{name}}")
def layers(call: Call) -> Reply:
    """Each layer as it was sent, oldest first."""
    return result(*history(call.service.load(call.path["name"]).record))


@routes.add("GET", f"{DATA}/diff/{{before}}/{{after}}")
def diff(call: Call) -> Reply:
    """What differs between two requests. Each is NAME, or NAME@REVISION."""
    changes = comparing.differences(call.service, call.path["before"], call.path["after"])
    return result(*(change._asdict() for change in changes))


@routes.add("GET", f"{DATA}/family/{{name}}")
def family(call: Call) -> Reply:
    """The tree of resubmissions and clones that the request is in, each after the one that it came from."""
    return result(*families.family(call.service, call.path["name"]))


@routes.add("GET", f"{DATA}/orphans")
def orphans(call: Call) -> Reply:
    """Completed resubmissions whose parent has been closed or ended without them."""
    return result(*families.orphans(call.service))
