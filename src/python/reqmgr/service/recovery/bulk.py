"""This module recovers many families in one call, with a result for each."""

from dataclasses import replace

from reqmgr.model.caller import Role
from reqmgr.model.replies.writes import ProblemRow, Skipped
from reqmgr.model.status import CANCELLED
from reqmgr.schemas.bodies import BulkUpdate
from reqmgr.schemas.recovery import RECOVER, read_recover_options
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Outcome, Write, WriteReply
from reqmgr.service.recovery.exit_codes import ExitCodes
from reqmgr.service.recovery.recovering import decide_recovery
from reqmgr.service.requests.batches import accepted_row, write_to_each
from reqmgr.service.requests.bulk import chosen_names, refuse_what_fits_no_type


def bulk_recover(service: Service, write: Write, body: BulkUpdate) -> WriteReply:
    """Recover the family of each chosen request once. A family's row has the name of its original request."""
    write.caller.require(Role.PPD, "recovering a request")
    RECOVER.read(body["set"])
    refuse_what_fits_no_type({key: value for key, value in body["set"].items() if key not in RECOVER.members})
    exit_codes = ExitCodes(service.settings)

    def recover(write: Write, root: str) -> Outcome:
        original = service.load(root).spec
        row = accepted_row(root)
        if original.status in CANCELLED:
            # A query for a campaign finds these too, and somebody has ended them on purpose.
            reason = f"it is {original.status}, so it is recovered only by a call for it alone"
            row["skipped"] = [Skipped(request=root, status=original.status, reason=reason)]
            return Outcome([row])
        outcome = decide_recovery(service, write, root, read_recover_options(body["set"], original), exit_codes)
        row["created"] = [each["request"] for each in outcome.result if each["created"]]
        row["declined"] = [
            ProblemRow(field=each["task"], code=each["code"], message=each["message"])
            for each in outcome.extra_keys["declined"]
        ]
        return replace(outcome, result=[row], extra_keys={})

    return write_to_each(service, write, lambda: _originals(service, chosen_names(service, body)), recover, singly=True)


def _originals(service: Service, names: list[str]) -> list[str]:
    """Return the original request of each family. An unknown name stays, to be refused in its own row."""
    roots = {summary.name: summary.root for summary in service.store.summaries(names)}
    return list(dict.fromkeys(roots.get(name, name) for name in names))
