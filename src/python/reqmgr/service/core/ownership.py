"""No two requests write one dataset, and no two recoveries redo the same failures."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from reqmgr.formats.search import claims
from reqmgr.model.problems import Clash, Problem
from reqmgr.service.core.context import Request
from reqmgr.store.interface import Query, Store


class Ownership:
    """The stored claims, with those of a write's earlier plans on top. Use it under the service's write lock."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._planned: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._released: set[str] = set()

    def take(self, before: Request | None, after: Request) -> None:
        record, wanted = after.record, claims(after.record, after.spec)
        held = claims(before.record, before.spec) if before else {}
        if held and not wanted:
            self._released.add(record.name)
        new = {key: [value for value in values if value not in held.get(key, ())] for key, values in wanted.items()}
        problems = [*self._owned(after, new.get("owns", [])), *self._recovered(after, new.get("recovers", []))]
        if problems:
            raise Clash(*problems)
        for key, values in new.items():
            for value in values:
                self._planned[key, value][record.name] = record.root

    def _holders(self, key: str, values: Sequence[str]) -> dict[str, str]:
        """Each holder's family, by its name."""
        names = self._store.find(Query({key: values})) if values else []
        holders = {summary.name: summary.root for summary in self._store.summaries(names)} if names else {}
        for value in values:
            holders |= self._planned.get((key, value), {})
        return {name: root for name, root in holders.items() if name not in self._released}

    def _owned(self, request: Request, datasets: list[str]) -> Iterator[Problem]:
        root = request.record.root
        if request.spec.value("SubRequestType") == "Extension" or set(self._holders("owns", datasets).values()) <= {
            root
        }:
            return
        version = None
        for dataset in datasets:
            holders = self._holders("owns", [dataset])
            if holders and root not in holders.values():
                version = version or self._next_free_version(request.spec.output_datasets)
                way_out = f"the next free ProcessingVersion is {version}"
                if request.spec.recovery:
                    way_out = "a resubmission cannot take other names, so end that request first"
                yield Problem(
                    "ProcessingVersion", "dataset-taken", f"{dataset} belongs to {next(iter(holders))}; {way_out}"
                )

    def _next_free_version(self, datasets: list[str]) -> int:
        parts = [re.split(r"(?<=-v)([0-9]+)(?=/[^/]+$)", dataset) for dataset in datasets]
        versions = count(max(int(version) for _, version, _ in parts) + 1)
        return next(v for v in versions if not self._holders("owns", [f"{head}{v}{tail}" for head, _, tail in parts]))

    def _recovered(self, request: Request, failures: list[str]) -> Iterator[Problem]:
        for name in self._holders("recovers", failures).keys() - {request.record.name}:
            message = f"{name} already recovers {request.spec.top.name}; resubmit that one, or end it first"
            yield Problem("InitialTaskPath", "already-recovered", message)


def check_claims(store: Store, writes: Iterable[tuple[Request | None, Request]]) -> None:
    ownership = Ownership(store)
    for before, after in writes:
        ownership.take(before, after)
