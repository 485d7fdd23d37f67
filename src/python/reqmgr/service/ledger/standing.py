"""This module says how families stand: exactly for one, and quickly for ten thousand.

A family's ledger is read once and kept as a digest. Three cheap questions then tell which digests are out of date:
which requests were written, whose attempts have grown, and whose ACDC documents have changed.
"""

import logging
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import msgspec

from reqmgr.model.replies.progress import DatasetRow, ProgressRow
from reqmgr.model.request_types import RESUBMISSION
from reqmgr.model.status import ACTIVE, AWAITING_ASSIGNMENT, LIVE, UNDER_WAY
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.recovery.ledger.progress import RULES, Progress, State, progress_before_any_report, progress_of
from reqmgr.recovery.usage import COST_FACTS, CoreHours, usage_of
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.context import Service
from reqmgr.service.core.digests import Digest, Stamp
from reqmgr.service.ledger.acdc_documents import CHANGES_KIND
from reqmgr.service.ledger.loading import current_stamps, differ_only_in_active_reports, read_family
from reqmgr.store.interface import Query

SAVED_FILE = "progress-cache.json"
_CATCH_UP_S = 0.05  # A call on many families spends about this long on those whose counts lag.
_CHANGES_AT_ONCE = 5000

_log = logging.getLogger(__name__)


class _Saved(msgspec.Struct):
    rules: int
    acdc_server: str | None
    family_memory_mb: int
    digests: list[Digest]


def digest_of(service: Service, root: str) -> Digest:
    """Return the up-to-date digest of the family of this original request."""
    with service.digests.reading_lock(root):
        kept = service.digests.by_root.get(root)
        if kept and kept.took_s and kept.stamps == current_stamps(service, root):
            return kept
        return _make_digest(service, root)


def _make_digest(service: Service, root: str) -> Digest:
    digests = service.digests
    started = time.thread_time()
    try:
        digest = _read_digest(service, root)
    except FamilyTooLarge as refusal:
        digest = _digest_without_ledger(service, root, str(refusal))
    first_task = service.load(root).spec.top.name
    digest = replace(digest, first_task=first_task, took_s=max(time.thread_time() - started, 1e-6))
    with digests.lock:
        now = current_stamps(service, root)
        if differ_only_in_active_reports(digest.stamps, now, digest.active):
            digests.keep(root, digest)
            digests.has_unsaved = True
            if now != digest.stamps:
                digests.lagging[root] = time.monotonic()
    return digest


def _read_digest(service: Service, root: str) -> Digest:
    with read_family(service, root) as family:
        report_times = [member.last_report_at for member in family.ledger.members.values() if member.last_report_at]
        progress = progress_of(family.ledger)
        return Digest(family.stamps, family.active, progress, last_report_at=max(report_times, default=None))


def _digest_without_ledger(service: Service, root: str, why: str) -> Digest:
    """Return what can be said of a family that is too large to count. It is running or unknown, and never complete."""
    stamps = current_stamps(service, root)
    summaries = service.store.summaries([stamp.request for stamp in stamps])
    active = frozenset(summary.name for summary in summaries if summary.status in UNDER_WAY)
    reporting = [stamp.request for stamp in stamps if stamp.attempts]
    cost = CoreHours()
    for name in reporting:
        with suppress(FamilyTooLarge), limited_memory(service, root):
            own = usage_of(service.load(name).spec, service.attempts.tallies(name, COST_FACTS)).total
            cost = CoreHours(cost.used + own.used, cost.wasted + own.wasted)
    state = State.RUNNING if active else State.UNKNOWN
    progress = Progress(root, state, False, round(cost.used, 3), round(cost.wasted, 3), None, (), too_large=why)
    last_report_at = max(filter(None, map(service.attempts.last_received, reporting)), default=None)
    return Digest(stamps, active, progress, last_report_at=last_report_at)


def show_progress(service: Service, name: str) -> ProgressRow:
    """Return the progress of the family that this request belongs to."""
    progress = digest_of(service, service.load(name).record.root).progress
    if progress.too_large:
        raise FamilyTooLarge(progress.too_large)
    return ProgressRow(
        request=progress.request,
        state=progress.state,
        measured=progress.measured,
        core_hours=progress.core_hours,
        eta=progress.eta,
        datasets=msgspec.convert(msgspec.to_builtins(progress.datasets), list[DatasetRow]),
    )


def progress_of_many(service: Service, roots: Collection[str]) -> dict[str, Progress]:
    """Return the progress from each of the digests that `digests_of_many` gives."""
    return {root: digest.progress for root, digest in digests_of_many(service, roots).items()}


def digests_of_many(service: Service, roots: Collection[str]) -> dict[str, Digest]:
    """Return the digest of each of these original requests' families, or of those that still exist.

    Every state is exact. The counts of a running family may lag by some seconds if many have had new reports. A family
    that nothing has been reported on comes without its datasets.
    """
    digests = service.digests
    found = _kept_digests(service, roots)
    unread = [root for root in roots if root not in found]
    if unread:
        for summary in service.store.summaries(unread):
            found[summary.name] = digest_of(service, summary.name)
    deadline = time.monotonic() + _CATCH_UP_S
    for root in digests.lagging.keys() & found.keys():
        if time.monotonic() < deadline and found[root].took_s < _CATCH_UP_S:
            found[root] = digest_of(service, root)
    return found


def roots_to_read(service: Service, roots: Collection[str]) -> list[str]:
    """Return those of these families that have no digest, or one whose counts lag."""
    found = _kept_digests(service, roots)
    return [root for root in roots if root not in found or root in service.digests.lagging]


def follow_changes(service: Service) -> list[str]:
    """Mark the digests that are out of date, and return the families of those that had to be dropped."""
    digests = service.digests
    with digests.lock:
        before = set(digests.by_root)
        _follow_changes(service)
        return list(before - digests.by_root.keys())


def save_digests(service: Service) -> None:
    """Write the digests to the data folder, so that the first list after a restart need not read every ledger."""
    digests = service.digests
    with digests.lock:
        if not digests.has_unsaved:
            return
        digests.has_unsaved = False
        worth_saving = [digest for digest in digests.by_root.values() if digest.took_s]
    path = service.settings.data_dir / SAVED_FILE
    partial = path.with_suffix(".partial")
    try:
        partial.write_bytes(msgspec.json.encode(_Saved(*_basis_of_digests(service), worth_saving)))
        partial.replace(path)
    except OSError as error:
        _log.warning("%s cannot be written: %s", path, error.strerror)


def _kept_digests(service: Service, roots: Collection[str]) -> dict[str, Digest]:
    digests = service.digests
    with digests.lock:
        _follow_changes(service)
        if unread := [root for root in roots if root not in digests.by_root]:
            _keep_those_without_reports(service, unread)
        return {root: digest for root in roots if (digest := digests.by_root.get(root))}


def _follow_changes(service: Service) -> None:
    digests = service.digests
    is_first_time = digests.cursor is None
    written = []
    while True:
        changes, digests.cursor = service.store.changes(digests.cursor or "now", _CHANGES_AT_ONCE)
        written += [change.name for change in changes]
        if len(changes) < _CHANGES_AT_ONCE:
            break
    active = service.store.find(Query({"status": sorted(ACTIVE)})) if is_first_time else []
    attempt_counts = service.attempts.counts(to_verify=active)
    document_changes = {each.key: each.version for each in service.store.documents(CHANGES_KIND)}
    reported = _changed(digests.attempt_counts, attempt_counts) | _changed(digests.document_changes, document_changes)
    digests.attempt_counts = attempt_counts
    digests.document_changes = document_changes
    if is_first_time:
        _check_again(service, [*_read_saved(service), *digests.by_root.values()])
        return
    reporting_roots = {digests.root_of[name] for name in reported if name in digests.root_of}
    digests.reports_noticed_at.update(dict.fromkeys(reporting_roots, time.time()))
    roots = {digests.root_of.get(name) for name in (*written, *reported)}
    strangers = [name for name in written if name not in digests.root_of]
    roots.update(summary.root for summary in service.store.summaries(strangers))
    _check_again(service, [digests.by_root[root] for root in roots if root in digests.by_root])


def _changed(before: Mapping[str, int], after: Mapping[str, int]) -> set[str]:
    return set() if before == after else {name for name, _ in after.items() - before.items()}


def _check_again(service: Service, candidates: list[Digest]) -> None:
    """Keep those of the digests that still hold, and drop the others."""
    digests = service.digests
    stamps = _stamps_by_root(service, [digest.progress.request for digest in candidates])
    for digest in candidates:
        root = digest.progress.request
        now = stamps.get(root, ())
        if now == digest.stamps:
            digests.keep(root, digest)
        elif digest.took_s and differ_only_in_active_reports(digest.stamps, now, digest.active):
            since = digests.lagging.get(root, time.monotonic())
            digests.keep(root, digest)
            digests.lagging[root] = since
        else:
            digests.drop(root)


def _stamps_by_root(service: Service, roots: Iterable[str]) -> dict[str, tuple[Stamp, ...]]:
    digests = service.digests
    stamps: dict[str, list[Stamp]] = {}
    waiting = iter(roots)
    while batch := list(islice(waiting, _CHANGES_AT_ONCE)):
        for summary in service.store.summaries(service.store.find(Query({"family": batch}))):
            attempts = digests.attempt_counts.get(summary.name, 0)
            stamp = Stamp(summary.name, summary.revision, attempts, digests.document_changes.get(summary.name, 0))
            stamps.setdefault(summary.root, []).append(stamp)
    return {root: tuple(sorted(each)) for root, each in stamps.items()}


def _keep_those_without_reports(service: Service, roots: list[str]) -> None:
    """Most requests in a long list have had no report and no resubmission, and their ledgers need not be read."""
    digests = service.digests
    silent = [root for root in roots if root not in digests.attempt_counts and root not in digests.document_changes]
    resubmitted: set[str] = set()
    for start in range(0, len(silent), _CHANGES_AT_ONCE):
        query = Query({"family": silent[start : start + _CHANGES_AT_ONCE], "request_type": [RESUBMISSION]})
        resubmitted.update(summary.root for summary in service.store.summaries(service.store.find(query)))
    for summary in service.store.summaries([root for root in silent if root not in resubmitted]):
        if summary.status in LIVE or summary.status in AWAITING_ASSIGNMENT:
            stamps = (Stamp(summary.name, summary.revision, 0, 0),)
            progress = progress_before_any_report(summary.name, summary.status)
            digests.keep(summary.name, Digest(stamps, frozenset(), progress))


def _read_saved(service: Service) -> list[Digest]:
    try:
        saved = msgspec.json.decode((service.settings.data_dir / SAVED_FILE).read_bytes(), type=_Saved)
    except (OSError, msgspec.DecodeError):
        return []  # It is only a cache.
    has_same_basis = (saved.rules, saved.acdc_server, saved.family_memory_mb) == _basis_of_digests(service)
    return saved.digests if has_same_basis else []


def _basis_of_digests(service: Service) -> tuple[int, str | None, int]:
    return RULES, service.settings.acdc_server, service.settings.family_memory_mb
