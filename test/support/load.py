"""Clients that keep writing while a test breaks things, and then check that nothing acknowledged is lost."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from reqmgr.client import Client, Refused, Unreachable
from support.couch import eventually
from support.examples import rereco


class Writes:
    """Each client creates requests, edits one of its own, and edits a pair of its own in one call."""

    def __init__(self, *urls):
        self.created, self.edits, self.pairs = [], [], []
        self._stop, self._threads = threading.Event(), ThreadPoolExecutor(len(urls))
        self._running = [self._threads.submit(self._write, Client(url, timeout=60)) for url in urls]

    def wait_for(self, more):
        """Until this many more calls are acknowledged."""
        goal = len(self.created) + len(self.edits) + more
        eventually(lambda: len(self.created) + len(self.edits) >= goal or any(each.done() for each in self._running))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        for each in self._running:
            each.result()
        self._threads.shutdown()

    def _write(self, client):
        for priority in count(1, 10):
            names = [self._create(client) for _ in range(3)]
            if self._stop.is_set():
                return
            self.pairs.append(names[1:])
            for offset in range(3):
                fields = {"RequestPriority": priority + offset}
                if self._try(client.update, names[0], fields):
                    self.edits.append((names[:1], fields))
                if self._try(client.bulk, fields, names=names[1:]):
                    self.edits.append((names[1:], fields))

    def _create(self, client):
        """Repeated under one key until it is answered, as a careful caller would."""
        body, key = rereco(Campaign="load"), uuid.uuid4().hex
        while not self._stop.is_set():
            if written := self._try(client.create, body, idempotency_key=key):
                self.created.append(written.name)
                return written.name
        return None

    def _try(self, call, *arguments, **options):
        try:
            return call(*arguments, **options)
        except (Unreachable, Refused) as failure:
            if getattr(failure, "status", 503) != 503:
                raise
        self._stop.wait(0.02)
        return None

    def check(self, client):
        documents = client.documents(campaign="load")
        assert set(self.created) <= documents.keys()
        assert len({document["ProcessingString"] for document in documents.values()}) == len(documents), "made twice"
        sent = {name: [layer["sent"] for layer in client.history(name)] for name in documents}
        for names, fields in self.edits:
            assert all(sent[name].count(fields) == 1 for name in names)
        for first, second in self.pairs:
            assert sent[first][2:] == sent[second][2:], "half of one call was written"
        for summary in client.page(campaign="load", limit=10_000)["result"]:
            name = summary["name"]
            last = sent[name][-1].get("RequestPriority", summary["priority"])
            assert (summary["revision"], summary["priority"]) == (len(sent[name]), last)
            assert documents[name]["RequestPriority"] == last
