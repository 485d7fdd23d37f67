"""The API's calls, made without HTTP so that a test can afford many thousands. Bodies and replies are the API's."""

import msgspec
import orjson

from reqmgr.formats.couch_rows import Selection
from reqmgr.formats.spec_json import publish
from reqmgr.schemas.leases import ClaimBody, RenewalBody
from reqmgr.service.agents import attempts, claims
from reqmgr.service.ledger.standing import progress_of_many, show_progress
from reqmgr.service.recovery import acdc, failures, outputs, recovering
from reqmgr.service.requests import use_cases
from reqmgr.service.wmcore import acdc_views
from support.in_process import WRITE

_DRY_RUN = type(WRITE)(WRITE.caller, dry_run=True)


def _as_json(reply):
    return orjson.loads(msgspec.json.encode(reply))


class Calls:
    def __init__(self, service):
        self._service = service

    def before_next_commit(self, rival):
        """Let a rival in between the next write's decision and its commit. Return a function that calls this off."""
        hooks = self._service.commit_hooks

        def call_off():
            if hook in hooks:
                hooks.remove(hook)

        def hook(draft, plans):
            call_off()
            rival()

        hooks.append(hook)
        return call_off

    def create(self, body):
        return use_cases.create(self._service, WRITE, body)["result"][0]["request"]

    def update(self, name, body, dry_run=False):
        return use_cases.update(self._service, _DRY_RUN if dry_run else WRITE, name, body)

    def cancel(self, name):
        return use_cases.cancel(self._service, WRITE, name)

    def recover(self, name, body, dry_run=False):
        return recovering.recover(self._service, _DRY_RUN if dry_run else WRITE, name, body)

    def status(self, name):
        return self._service.load(name).spec.status

    def spec(self, name):
        return _as_json(publish(self._service.load(name).spec))

    def claim(self, **body):
        granted = claims.claim(self._service, WRITE, ClaimBody(**body))["result"]
        return granted[0] if granted else None

    def renew(self, name, **body):
        claims.renew(self._service, WRITE, name, RenewalBody(**body))

    def report(self, name, records, lease):
        attempts.report(self._service, name, orjson.dumps(records), lease)

    def work(self, name):
        return _as_json(list(failures.work_to_run(self._service, name)))

    def failures(self, name):
        return failures.summary(self._service, name)

    def progress(self, name):
        return show_progress(self._service, name)

    def state_in_list(self, original):
        return progress_of_many(self._service, [original])[original].state

    def outputs(self, name):
        return list(outputs.merged_files(self._service, name))

    def save_acdc_documents(self, documents):
        return acdc.save(self._service, WRITE, documents)

    def acdc_view(self, view, key):
        """Return the documents that a view lists under one key."""
        selection = Selection(keys=[key])
        chosen = acdc_views.view_named(view)
        collections = acdc_views.collections_in(view, selection)
        rows = acdc_views.Listing(self._service, chosen, collections, selection).rows(with_documents=True)
        return [orjson.loads(orjson.dumps(row["doc"])) for row in rows]
