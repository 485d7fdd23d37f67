"""No two families write one dataset, and no two resubmissions read the same failures.

These are the claims that requests hold while they stand. `service.ledger.moves` adds the datasets that a cancelled
request keeps because it has written to them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from reqmgr.formats.search import claims, claims_on_failures
from reqmgr.model.problems import Clash, Problem
from reqmgr.model.spec import Spec
from reqmgr.model.status import CANCELLED
from reqmgr.service.core.context import Request
from reqmgr.store.interface import Query, Store

_VERSION_IN_DATASET = re.compile(r"(?<=-v)[0-9]+(?=/[^/]+$)")


class Ownership:
    """These are the stored claims, with those of a write's earlier plans on top.

    Use it under the service's write lock.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._planned: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._released: set[str] = set()

    def take(self, before: Request | None, after: Request) -> None:
        """Note the claims that a write gives a request, or raise `Clash` if another request holds one of them."""
        record = after.record
        wanted = claims(record, after.spec)
        held = claims(before.record, before.spec) if before else {}
        if held and not wanted:
            self._released.add(record.name)
        new = {key: [value for value in values if value not in held.get(key, ())] for key, values in wanted.items()}
        # The first of a resubmission's claims is on the collection that it reads. Any other only keeps others out.
        collection = new.get("recovers", [])[:1]
        problems = [*self.taken_datasets(after, new.get("owns", [])), *self.taken_failures(after, collection)]
        if problems:
            raise Clash(*problems)
        for key, values in new.items():
            for value in values:
                self._planned[key, value][record.name] = record.root

    def _holders(self, key: str, values: Sequence[str]) -> dict[str, str]:
        """Return the family of each request that holds one of these claims, by the request's name."""
        names = self._store.find(Query({key: values})) if values else []
        holders = {summary.name: summary.root for summary in self._store.summaries(names)} if names else {}
        for value in values:
            holders |= self._planned.get((key, value), {})
        return {name: root for name, root in holders.items() if name not in self._released}

    def taken_datasets(self, request: Request, datasets: list[str]) -> Iterator[Problem]:
        """Yield a problem for each of these datasets that another family holds."""
        root = request.record.root
        if shares_datasets(request.spec) or set(self._holders("owns", datasets).values()) <= {root}:
            return
        if request.spec.recovery:
            way_out = "a resubmission cannot take other names, so end that request first"
        else:
            way_out = f"the next free ProcessingVersion is {next_free_version(self._store, request.spec)}"
        for dataset in datasets:
            holders = self._holders("owns", [dataset])
            if holders and root not in holders.values():
                message = f"{dataset} belongs to {next(iter(holders))}; {way_out}"
                yield Problem("ProcessingVersion", "dataset-taken", message)

    def taken_failures(self, request: Request, failures: list[str]) -> Iterator[Problem]:
        """Yield a problem for each other request that holds one of these claims on failed work."""
        for name in self._holders("recovers", failures).keys() - {request.record.name}:
            message = f"{name} already recovers {request.spec.top.name}; use recover for what is still missing"
            yield Problem("InitialTaskPath", "already-recovered", message)


def check_claims(store: Store, writes: Iterable[tuple[Request | None, Request]]) -> None:
    """Raise `Clash` unless each request, given as it was and as it will be, can have the claims that it gains."""
    ownership = Ownership(store)
    for before, after in writes:
        ownership.take(before, after)


def datasets_of_others(store: Store, request: Request) -> list[Problem]:
    """Return a problem for each dataset of an unassigned request that would get its assignment refused."""
    return list(Ownership(store).taken_datasets(request, request.spec.output_datasets))


def failures_of_others(store: Store, request: Request) -> list[Problem]:
    """Return a problem if a resubmission's failed work has been given to another."""
    return list(Ownership(store).taken_failures(request, claims_on_failures(request.spec)[:1]))


def clashes_while_held(store: Store, request: Request) -> set[str]:
    """Return the code of each clash that an assigned request is in. Only an import brings such a one about."""
    held = claims(request.record, request.spec)
    if not held:
        return set()
    codes = {problem.code for problem in failures_of_others(store, request)}
    owners = store.summaries(store.find(Query({"owns": held["owns"]})))
    if any(owner.root != request.record.root for owner in owners):
        codes.add("dataset-taken")
    return codes


def shares_datasets(spec: Spec) -> bool:
    """Return whether the request is meant to add to datasets that another family has written."""
    return bool(spec.value("SubRequestType") == "Extension")


def held_by_family(store: Store, root: str, datasets: Sequence[str]) -> set[str]:
    """Return those of the datasets that a standing member of this family owns."""
    return {dataset for dataset in datasets if store.find(Query({"owns": [dataset], "family": [root]}, limit=1))}


def next_free_version(store: Store, spec: Spec) -> int:
    """Return the next ProcessingVersion at which no standing or cancelled request has any of these datasets."""
    datasets = spec.output_datasets
    highest = max(int(version) for dataset in datasets for version in _VERSION_IN_DATASET.findall(dataset))

    def is_free(version: int) -> bool:
        renamed = [_VERSION_IN_DATASET.sub(str(version), dataset) for dataset in datasets]
        cancelled = Query({"outputdataset": renamed, "status": sorted(CANCELLED)}, limit=1)
        return not (store.find(Query({"owns": renamed}, limit=1)) or store.find(cancelled))

    return next(filter(is_free, count(highest + 1)))
