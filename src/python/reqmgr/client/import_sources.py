"""This module reads requests to import, from a running ReqMgr2 or from dumps of its documents. Only JSON is read."""

import base64
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol

import orjson
import requests

from reqmgr.client.transport import DATA, Unreachable, segment, server_root
from reqmgr.model.auxiliary import CONFIG_TYPES

Document = dict[str, Any]

_ACDC_PAGE = 200
_NAMES_AT_ONCE = 30  # They go in the URL.
# ReqMgr2's `workload_config` prints a spec as lines of `path = value`. Paths with these endings hold a parameter.
_PARAMETER_AT = {
    "performance.memoryRequirement": "Memory",
    "multicore.numberOfCores": "Multicore",
    "multicore.eventStreams": "EventStreams",
    "gpu.gpuRequired": "RequiresGPU",
    "Merged.mergedLFNBase": "MergedLFNBase",
}
_TASK_IN_PATH = re.compile(r"\.([\w-]+)\.(input\.splitting|steps\.cmsRun1)\.")


class NotThere(Unreachable):
    """The source answered that it has no such thing."""


class Source(Protocol):
    """A source is a place that holds ReqMgr2's requests."""

    def names(self, statuses: Sequence[str]) -> list[str]:
        """Return the names of the requests in these statuses, or of all requests if no status is given."""

    def documents(self, names: Sequence[str]) -> Iterator[Document]:
        """Yield the document of each named request that the source has."""

    def spec_values(self, document: Document) -> Document:
        """Return the `splitting` and `resources` of a request's spec, if the source has specs."""

    def config(self, config_id: str) -> Document | None:
        """Return a configuration with its attachments inline, or None if the source lacks it."""

    def acdc_documents(self, collections: Collection[str]) -> Iterator[Document]:
        """Yield the documents of failed work in these collections, or raise `NotThere`."""

    def auxiliary_documents(self, kind: str) -> list[Document]:
        """Return the auxiliary documents of one kind, each with its `_id`, or raise `NotThere`."""


class Dump(Source):
    """A dump is JSON that holds ReqMgr2's documents at any depth: in lists, in `result`, or in CouchDB's `rows`."""

    def __init__(self, contents: Iterable[Any]) -> None:
        self._requests: dict[str, Document] = {}
        self._configs: dict[str, Document] = {}
        self._acdc: dict[str, list[Document]] = {}
        self._auxiliary: dict[str, Document] = {}
        for content in contents:
            self._gather(content)

    def _gather(self, value: Any) -> None:
        if isinstance(value, list):
            for item in value:
                self._gather(item)
        elif not isinstance(value, dict):
            return
        elif value.get("ConfigType") in CONFIG_TYPES.values() and isinstance(value.get("_id"), str):
            self._auxiliary[value["_id"]] = value
        elif isinstance(collection := value.get("collection_name"), str) and "files" in value:
            self._acdc.setdefault(collection, []).append(value)
        elif isinstance(name := value.get("RequestName"), str):
            # A view's row may hold a few of a document's fields beside the document itself, so the fullest is kept.
            self._requests[name] = max(value, self._requests.get(name, {}), key=len)
        elif "pset_tweak_details" in value and isinstance(value.get("_id"), str):
            self._configs[value["_id"]] = value
        else:
            self._gather(list(value.values()))

    def names(self, statuses: Sequence[str]) -> list[str]:
        """Return the names of the dumped requests in these statuses, or of all of them."""
        if not statuses:
            return list(self._requests)
        return [name for name, document in self._requests.items() if document.get("RequestStatus") in statuses]

    def documents(self, names: Sequence[str]) -> Iterator[Document]:
        """Yield the document of each named request that the dump has."""
        return (self._requests[name] for name in names if name in self._requests)

    def spec_values(self, document: Document) -> Document:
        """Return no values, since a dump holds no specs."""
        return {}

    def config(self, config_id: str) -> Document | None:
        """Return a configuration, if the dump has it."""
        return self._configs.get(config_id)

    @property
    def collections(self) -> list[str]:
        """Return the names of the dumped collections of failed work."""
        return list(self._acdc)

    @property
    def is_empty(self) -> bool:
        """Return whether the dump holds nothing to import. Configurations come only with their requests."""
        return not (self._requests or self._acdc or self._auxiliary)

    def acdc_documents(self, collections: Collection[str]) -> Iterator[Document]:
        """Yield the dumped documents of failed work in these collections."""
        for collection in collections:
            yield from self._acdc.get(collection, ())

    def auxiliary_documents(self, kind: str) -> list[Document]:
        """Return the dumped auxiliary documents of one kind."""
        return [document for document in self._auxiliary.values() if document["ConfigType"] == CONFIG_TYPES[kind]]


class ReqMgr2(Source):
    """This source is a running ReqMgr2. Only the addresses given are called, and never one that a document names."""

    def __init__(self, url: str, couch_url: str | None, session: requests.Session, acdc_url: str | None = None) -> None:
        self._url = server_root(url)
        couch_url = couch_url or f"{self._url}/couchdb"
        self._config_cache = f"{couch_url.rstrip('/')}/reqmgr_config_cache"
        self._auxiliary_index = f"{couch_url.rstrip('/')}/reqmgr_auxiliary/_design/ReqMgrAux/_view/byconfig"
        self._acdc = (acdc_url or f"{couch_url.rstrip('/')}/acdcserver").rstrip("/")
        self._session = session

    def names(self, statuses: Sequence[str]) -> list[str]:
        """Return the names of the server's requests in these statuses, or of all of them."""
        names = []
        for status in statuses or self._result("status"):
            # Without `_nostale`, ReqMgr2 answers from an index that may lack the latest requests.
            names += self._result("request", status=status, detail="false", _nostale="true")
        return names

    def documents(self, names: Sequence[str]) -> Iterator[Document]:
        """Yield the document of each named request that the server has."""
        for start in range(0, len(names), _NAMES_AT_ONCE):
            for by_name in self._result("request", name=names[start : start + _NAMES_AT_ONCE]):
                yield from by_name.values()

    def spec_values(self, document: Document) -> Document:
        """Return the `splitting` and `resources` of a request's spec, or `spec_unread` if ReqMgr2 has lost it."""
        name = segment(document["RequestName"])
        try:
            printed_spec = "".join(self._result(f"workload_config/{name}"))
            splitting = self._result(f"splitting/{name}")
        except NotThere:
            return {"spec_unread": True}
        return {"splitting": splitting, "resources": list(_resources(printed_spec))}

    def config(self, config_id: str) -> Document | None:
        """Return a configuration with its attachments inline, if the server's cache has it."""
        address = f"{self._config_cache}/{segment(config_id)}"
        try:
            document = self._json(address)
        except NotThere:
            return None
        for name, attachment in document.get("_attachments", {}).items():
            content = self._get(f"{address}/{segment(name)}")
            attachment["data"] = base64.b64encode(content).decode()
        return document

    def acdc_documents(self, collections: Collection[str]) -> Iterator[Document]:
        """Yield the server's documents of failed work in these collections."""
        view = f"{self._acdc}/_design/ACDC/_view/byCollectionName"
        for collection in collections:
            query = {"key": orjson.dumps(collection), "reduce": "false", "include_docs": "true", "limit": _ACDC_PAGE}
            for skip in itertools.count(step=_ACDC_PAGE):
                rows = self._json(view, skip=skip, **query)["rows"]
                yield from (row["doc"] for row in rows if row.get("doc"))
                if len(rows) < _ACDC_PAGE:
                    break

    def auxiliary_documents(self, kind: str) -> list[Document]:
        """Return the server's auxiliary documents of one kind."""
        # ReqMgr2 lists them from an index that it brings up to date only after it has answered. This call waits for it.
        with suppress(NotThere):
            self._get(self._auxiliary_index, limit=0)
        return self._result(f"{kind}/ALL_DOCS")

    def _result(self, path: str, **query: Any) -> list[Any]:
        return list(self._json(f"{self._url}{DATA}/{path}", **query).get("result", ()))

    def _json(self, url: str, **query: Any) -> Document:
        try:
            return dict(orjson.loads(self._get(url, **query)))
        except (ValueError, TypeError):
            raise Unreachable(f"{_without_password(url)} did not answer with a JSON object; is it a ReqMgr2?") from None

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
            raise Unreachable(f"no answer from {_without_password(url)} ({type(error).__name__})") from None
        if reply.status_code == 200:
            return reply.content
        message = f"{_without_password(url)} answered HTTP {reply.status_code}"
        if reply.status_code == 404:
            raise NotThere(message)
        if reply.status_code in (401, 403):
            message += "; give a certificate with --cert"
        raise Unreachable(message)


def _resources(printed_spec: str) -> Iterator[Document]:
    """Yield the values that each task and step really has, from the text of `workload_config`."""
    for line in printed_spec.splitlines():
        path, _, value = line.partition(" = ")
        ending = ".".join(path.rsplit(".", 2)[1:])
        if ending not in _PARAMETER_AT or value == "None":
            continue
        task = _TASK_IN_PATH.search(path)
        if task is None:
            continue
        steps = re.findall(r"cmsRun\d+", path[task.end(1) :])
        step = steps[-1] if steps else None
        yield {"task": task[1], "step": step, "field": _PARAMETER_AT[ending], "value": value.strip("'")}


def _without_password(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url)
