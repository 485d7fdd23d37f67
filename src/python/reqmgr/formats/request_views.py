"""ReqMgr2's CouchDB views of request documents, by the rows that each document gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from reqmgr.formats.couch_rows import UNBOUNDED, Row, Selection
from reqmgr.formats.document import Document


class Column(NamedTuple):
    """One part of a view's key."""

    values: Callable[[Document], list[Any]]
    search_key: str | None = None  # One that finds at least the documents which have a value.


@dataclass(frozen=True, slots=True)
class View:
    columns: tuple[Column, ...]
    value: Callable[[Document], Any] = lambda _: None

    def rows(self, document: Document) -> Iterator[Row]:
        for key in product(*(column.values(document) for column in self.columns)):
            yield Row(document["_id"], key if len(key) > 1 else key[0], self.value(document))

    def narrowing(self, selection: Selection) -> dict[str, list[str]]:
        """Search keys that spare reading most of the documents which the selection leaves out."""
        keys = [self._parts(key) for key in selection.keys or ()]
        if selection.keys is None and selection.start is not UNBOUNDED and selection.end is not UNBOUNDED:
            start, end = self._parts(selection.start), self._parts(selection.end)
            keys = [start[:1]] if start[:1] == end[:1] else []
        return {
            column.search_key: [key[place] for key in keys]
            for place, column in enumerate(self.columns)
            if column.search_key and keys and all(len(key) > place and isinstance(key[place], str) for key in keys)
        }

    def _parts(self, key: Any) -> list[Any]:
        return key if len(self.columns) > 1 and isinstance(key, list) else [key]


def _field(name: str, search_key: str | None = None) -> Column:
    return Column(lambda document: [] if document.get(name) is None else [document[name]], search_key)


def _anywhere(name: str, search_key: str) -> Column:
    """At the top level or in any link."""
    return Column(
        lambda document: list(dict.fromkeys(home[name] for home in _homes(document) if home.get(name))), search_key
    )


def _homes(document: Document) -> list[Document]:
    prefix = "Task" if "TaskChain" in document else "Step"
    return [document, *(document[f"{prefix}{number + 1}"] for number in range(document.get(f"{prefix}Chain", 0)))]


def _last_move(document: Document) -> Any:
    return document["RequestTransition"][-1]["UpdateTime"]


def _input_with_parents(document: Document) -> Any:
    first = document.get("Task1") or document.get("Step1") or document
    return first.get("InputDataset") if first.get("IncludeParents", document.get("IncludeParents")) else None


def _dated(document: Document) -> Document:
    return {name: document[name] for name in ("RequestDate", "RequestName", "RequestType", "RequestStatus")}


_STATUS = _field("RequestStatus", "status")
_TYPE = _field("RequestType", "request_type")
_REQUESTOR = _field("Requestor", "requestor")
_PARENT = _field("OriginalRequestName", "parent")

VIEWS = {
    "bystatus": View((_STATUS,), _last_move),
    "bystatusandtime": View((_STATUS, Column(lambda document: [_last_move(document)]))),
    "bystatusandrequestor": View((_STATUS, _REQUESTOR)),
    "bystatusandtypeandrequestor": View((_STATUS, _TYPE, _REQUESTOR)),
    "requestsbystatusandtype": View((_STATUS, _TYPE)),
    "byteamandstatus": View((_field("Team", "team"), _STATUS)),
    "bytype": View((_TYPE,)),
    "byrequest": View((_field("RequestName", "name"),), lambda each: [each["RequestStatus"], each["RequestType"]]),
    "bycampaign": View((_field("Campaign", "campaign"),)),
    "byprepid": View((_anywhere("PrepID", "prep_id"),)),
    "byinputdataset": View((_anywhere("InputDataset", "inputdataset"),)),
    "bymcpileup": View((_anywhere("MCPileup", "mc_pileup"),)),
    "bydatapileup": View((_anywhere("DataPileup", "data_pileup"),)),
    "byoutputdataset": View((Column(lambda document: document["OutputDatasets"], "outputdataset"),)),
    "bydate": View((Column(lambda document: [document["RequestDate"][:4]]),), _dated),
    "byoriginalrequest": View((_PARENT,), lambda document: document["RequestName"]),
    "childresubmissionrequests": View((_PARENT,), lambda document: document["RequestStatus"]),
    "byparentageflag": View((_field("ParentageResolved"), _STATUS), lambda document: document["ChainParentageMap"]),
    "requestsincludeparents": View(
        (Column(lambda document: [document["RequestStatus"]] if _input_with_parents(document) else [], "status"),),
        _input_with_parents,
    ),
}
