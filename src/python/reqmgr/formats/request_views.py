"""This module gives the rows that a request's document has in each of ReqMgr2's CouchDB views."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from reqmgr.formats.couch_rows import UNBOUNDED, Row, Selection
from reqmgr.formats.document import Document, chain_links


class Column(NamedTuple):
    """This is one part of a view's key."""

    values: Callable[[Document], list[Any]]
    search_key: str | None = None  # Searching by it finds every document that has the value.


@dataclass(frozen=True, slots=True)
class View:
    """A view has the parts of its key, and the value of its rows."""

    columns: tuple[Column, ...]
    value: Callable[[Document], Any] = lambda _: None

    def rows(self, document: Document) -> Iterator[Row]:
        """Yield a row for each combination of the values that the document has in the columns."""
        for key in product(*(column.values(document) for column in self.columns)):
            yield Row(document["_id"], key if len(key) > 1 else key[0], self.value(document))

    def narrowing(self, selection: Selection) -> dict[str, list[str]]:
        """Return search filters that find every selected document, and spare reading most of the others."""
        keys = self._fixed_parts(selection)
        filters = {}
        for position, column in enumerate(self.columns):
            if not keys or column.search_key is None:
                continue
            if all(len(key) > position and isinstance(key[position], str) for key in keys):
                filters[column.search_key] = [key[position] for key in keys]
        return filters

    def _fixed_parts(self, selection: Selection) -> list[list[Any]]:
        """Return the parts of each key that is asked for, or the first part of a range if it has only one."""
        if selection.keys is not None:
            return [self._parts(key) for key in selection.keys]
        if selection.start is UNBOUNDED or selection.end is UNBOUNDED:
            return []
        first_part = self._parts(selection.start)[:1]
        return [first_part] if first_part == self._parts(selection.end)[:1] else []

    def _parts(self, key: Any) -> list[Any]:
        return key if len(self.columns) > 1 and isinstance(key, list) else [key]


def _field(name: str, search_key: str | None = None) -> Column:
    return Column(lambda document: [] if document.get(name) is None else [document[name]], search_key)


def _anywhere(name: str, search_key: str) -> Column:
    """Return the column of a field that may stand at the top level or in any link."""

    def values(document: Document) -> list[Any]:
        found = (fields.get(name) for fields in (document, *chain_links(document)))
        return list(dict.fromkeys(filter(None, found)))

    return Column(values, search_key)


def _last_move(document: Document) -> Any:
    return document["RequestTransition"][-1]["UpdateTime"]


def _input_with_parents(document: Document) -> Any:
    first = document.get("Task1") or document.get("Step1") or document
    if first.get("IncludeParents", document.get("IncludeParents")):
        return first.get("InputDataset")
    return None


def _status_if_reading_parents(document: Document) -> list[str]:
    return [document["RequestStatus"]] if _input_with_parents(document) else []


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
    "requestsincludeparents": View((Column(_status_if_reading_parents, "status"),), _input_with_parents),
}
