"""Where requests are imported from: a running ReqMgr2, or dumps of its documents. Only JSON is read."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import orjson
import requests

from reqmgr.client.transport import DATA, Unreachable, segment

Document = dict[str, Any]

_NAMES_AT_ONCE = 30  # They go in the URL.
# The ends of the lines of `workload_config` that hold a parameter's true value.
_FIELDS = {
    "performance.memoryRequirement": "Memory",
    "multicore.numberOfCores": "Multicore",
    "multicore.eventStreams": "EventStreams",
    "gpu.gpuRequired": "RequiresGPU",
    "Merged.mergedLFNBase": "MergedLFNBase",
}


class Source(Protocol):
    def names(self, statuses: Sequence[str]) -> list[str]: ...

    def documents(self, names: Sequence[str]) -> Iterator[Document]:
        """Of those that it has."""

    def spec_values(self, document: Document) -> Document:
        """`splitting` and `resources`, as far as it can tell them."""

    def config(self, config_id: str) -> Document | None:
        """With its attachments inline."""


class Dump:
    """Requests and configurations, wherever they stand in the JSON: in lists, in `result`, or in CouchDB's `rows`."""

    def __init__(self, contents: Iterable[Any]) -> None:
        self._requests: dict[str, Document] = {}
        self._configs: dict[str, Document] = {}
        for content in contents:
            self._gather(content)

    def _gather(self, value: Any) -> None:
        if isinstance(value, dict) and isinstance(value.get("RequestName"), str):
            # A view's row may hold a few of a document's fields beside the document itself.
            self._requests[value["RequestName"]] = max(value, self._requests.get(value["RequestName"], {}), key=len)
        elif isinstance(value, dict) and "pset_tweak_details" in value and isinstance(value.get("_id"), str):
            self._configs[value["_id"]] = value
        elif isinstance(value, dict | list):
            for member in value.values() if isinstance(value, dict) else value:
                self._gather(member)

    def names(self, statuses: Sequence[str]) -> list[str]:
        return [name for name, each in self._requests.items() if not statuses or each.get("RequestStatus") in statuses]

    def documents(self, names: Sequence[str]) -> Iterator[Document]:
        return (self._requests[name] for name in names if name in self._requests)

    def spec_values(self, document: Document) -> Document:
        return {}

    def config(self, config_id: str) -> Document | None:
        return self._configs.get(config_id)


class ReqMgr2:
    """Calls only the two addresses that it is given, and none that a document names."""

    def __init__(self, url: str, couch_url: str | None, session: requests.Session) -> None:
        self._url = url.rstrip("/").removesuffix(DATA).removesuffix("/reqmgr2")
        self._configs = f"{(couch_url or self._url + '/couchdb').rstrip('/')}/reqmgr_config_cache"
        self._session = session

    def names(self, statuses: Sequence[str]) -> list[str]:
        every = statuses or self._result("status")
        # Unless it is told otherwise, ReqMgr2 answers from an index that may lack the latest requests.
        return [
            name for each in every for name in self._result("request", status=each, detail="false", _nostale="true")
        ]

    def documents(self, names: Sequence[str]) -> Iterator[Document]:
        for start in range(0, len(names), _NAMES_AT_ONCE):
            for by_name in self._result("request", name=names[start : start + _NAMES_AT_ONCE]):
                yield from by_name.values()

    def spec_values(self, document: Document) -> Document:
        name = segment(document["RequestName"])
        try:
            resources = _resources("".join(self._result(f"workload_config/{name}")))
            return {"splitting": self._result(f"splitting/{name}"), "resources": list(resources)}
        except _Refused as refusal:
            # ReqMgr2 has lost the spec, or cannot load it. The document can still be taken.
            if refusal.status != 404:
                raise
            return {"spec_unread": True}

    def config(self, config_id: str) -> Document | None:
        address = f"{self._configs}/{segment(config_id)}"
        try:
            document = self._json(address)
        except _Refused as refusal:
            if refusal.status == 404:
                return None
            raise
        for name, stub in document.get("_attachments", {}).items():
            stub["data"] = base64.b64encode(self._get(f"{address}/{segment(name)}")).decode()
        return document

    def _result(self, path: str, **query: Any) -> list[Any]:
        return list(self._json(f"{self._url}{DATA}/{path}", **query).get("result", ()))

    def _json(self, url: str, **query: Any) -> Document:
        try:
            return dict(orjson.loads(self._get(url, **query)))
        except (ValueError, TypeError):
            raise Unreachable(f"{_shown(url)} did not answer with a JSON object; is it a ReqMgr2?") from None

    def _get(self, url: str, **query: Any) -> bytes:
        try:
            reply = self._session.get(
                url,
                params=query,
                headers={"Accept": "application/json"},
                timeout=300,
                allow_redirects=False,
                verify=self._session.verify,
            )
        except (requests.RequestException, OSError) as error:
            raise Unreachable(f"no answer from {_shown(url)} ({type(error).__name__})") from None
        if reply.status_code != 200:
            raise _Refused(reply.status_code, url)
        return reply.content


class _Refused(Unreachable):
    def __init__(self, status: int, url: str) -> None:
        hint = "; give a certificate with --cert" if status in (401, 403) else ""
        super().__init__(f"{_shown(url)} answered HTTP {status}{hint}")
        self.status = status


def _resources(dotted_text: str) -> Iterator[Document]:
    for line in dotted_text.splitlines():
        path, _, value = line.partition(" = ")
        field = _FIELDS.get(".".join(path.rsplit(".", 2)[1:]))
        if field and value != "None" and (task := re.search(r"\.([\w-]+)\.(input\.splitting|steps\.cmsRun1)\.", path)):
            steps = re.findall(r"cmsRun\d+", path[task.end(1) :])
            yield {"task": task[1], "step": steps[-1] if steps else None, "field": field, "value": value.strip("'")}


def _shown(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url)
