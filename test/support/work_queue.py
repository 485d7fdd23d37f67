"""A global work queue's two databases in a real CouchDB, with views that give the same rows as WMCore's."""

import base64
import uuid

import requests

from support.examples import PLACEMENT
from support.steps import advance, assigned
from support.workload import flattened, loaded

ELEMENT = "WMCore.WorkQueue.DataStructs.WorkQueueElement.WorkQueueElement"
STATISTICS = {"total_jobs": 6, "input_events": 2400, "input_lumis": 24, "input_num_files": 6}


def _view(body, **more):
    return {"map": f'function(doc) {{ var element = doc["{ELEMENT}"]; if (element) {{ {body} }} }}', **more}


_VIEWS = {
    "jobStatusByRequest": _view("emit([element.RequestName, element.Status], element.Jobs);", reduce="_stats"),
    "elementsDetailByWorkflowAndStatus": _view("emit([element.RequestName, element.Status], element);"),
    "openRequests": _view("if (element.OpenForNewData) emit(element.RequestName, null);"),
}


def staged(client, body, **fields):
    """Make a request and take it to where the queue would read it."""
    name = assigned(client, body, **fields)
    advance(client, name, "staged")
    return name


def _call(method, url, body=None):
    reply = requests.request(method, url, json=body, timeout=60)
    reply.raise_for_status()
    return reply


class GlobalQueue:
    """Plays the queue and its agents by writing the documents that they would."""

    def __init__(self, url):
        self.url, self.inbox, self._ids = url, f"{url}_inbox", {}
        for database in (self.url, self.inbox):
            _call("PUT", f"{database}?q=1")
            _call("PUT", f"{database}/_design/WorkQueue", {"views": _VIEWS})

    def cut(self, name, *statuses, is_open=False):
        """Copy a spec, and add an element in each of these statuses."""
        _call("PUT", f"{self.inbox}/{name}", {ELEMENT: {"RequestName": name, "Jobs": 0, "OpenForNewData": is_open}})
        self.save_spec(name, b"as it was cut")
        self.add(name, *statuses)

    def save_spec(self, name, content):
        stored = requests.get(f"{self.url}/{name}", timeout=60)
        attachment = {"content_type": "application/json", "data": base64.b64encode(content).decode()}
        document = stored.json() if stored.ok else {"name": name}
        _call("PUT", f"{self.url}/{name}", document | {"_attachments": {"spec": attachment}})

    def add(self, name, *statuses):
        common = {"RequestName": name, "Jobs": 3, "Priority": 8000, "SiteBlacklist": [], **PLACEMENT}
        documents = [{"_id": uuid.uuid4().hex, ELEMENT: common | _standing(status)} for status in statuses]
        self._ids.setdefault(name, []).extend(document["_id"] for document in documents)
        _call("POST", f"{self.url}/_bulk_docs", {"docs": documents})

    def set_statuses(self, name, *statuses):
        documents = self._documents(name)
        for document, status in zip(documents, statuses, strict=True):
            document[ELEMENT].update(_standing(status))
        _call("POST", f"{self.url}/_bulk_docs", {"docs": documents})

    def delete_elements(self, name):
        deletions = [{"_id": each["_id"], "_rev": each["_rev"], "_deleted": True} for each in self._documents(name)]
        _call("POST", f"{self.url}/_bulk_docs", {"docs": deletions})

    def close(self, name):
        document = _call("GET", f"{self.inbox}/{name}").json()
        document[ELEMENT]["OpenForNewData"] = False
        _call("PUT", f"{self.inbox}/{name}", document)

    def is_open(self, name):
        return _call("GET", f"{self.inbox}/{name}").json()[ELEMENT]["OpenForNewData"]

    def values(self, name, key):
        """Return one member of each element, in the order in which they were added."""
        return [document[ELEMENT][key] for document in self._documents(name)]

    def spec(self, name):
        """Return the values of the queue's copy of the spec, or nothing if it has not been replaced."""
        content = _call("GET", f"{self.url}/{name}/spec").content
        return flattened(loaded(content)) if b"WMWorkload" in content else {}

    def update_sequence(self):
        return _call("GET", self.url).json()["update_seq"]

    def _documents(self, name):
        rows = _call("POST", f"{self.url}/_all_docs?include_docs=true", {"keys": self._ids[name]}).json()["rows"]
        return [row["doc"] for row in rows]


def _standing(status):
    if status in ("Available", "Canceled", "CancelRequested"):
        return {"Status": status}
    return {"Status": status, "ChildQueueUrl": "http://agent.example.org/workqueue"}
