"""These are the calls that find and read requests."""

from typing import TYPE_CHECKING, Any, cast

from reqmgr.client.transport import QueryValue, Transport, segment
from reqmgr.model.replies.generated import SpecJson
from reqmgr.model.replies.requests import (
    LARGEST_PAGE,
    ChangedRequest,
    Explanation,
    HistoryRow,
    Relative,
    SplittingRow,
    SummaryPage,
)
from reqmgr.model.replies.writes import ChangeRow, ProblemRow

if TYPE_CHECKING:
    from reqmgr.model.published import PublishedSpec


class ReadingCalls(Transport):
    """These are the calls that find and read requests. A filter's value may be a list, which means any of its items."""

    def document(self, name: str) -> dict[str, Any] | None:
        """Return ReqMgr2's flat document of a request, or None if there is no such request."""
        return self.documents(name=name).get(name)

    def documents(self, **filters: QueryValue) -> dict[str, dict[str, Any]]:
        """Return the flat documents of the requests that match, by name."""
        result = self.read("request", **filters)
        return dict(result[0]) if result else {}

    def names(self, **filters: QueryValue) -> list[str]:
        """Return the names of the requests that match. With no filter there are none."""
        return self.read("request", detail="false", **filters)

    def page(self, **filters: QueryValue) -> SummaryPage:
        """Return one page of summaries. Besides filters, it takes `sort`, `offset` and `limit`."""
        return cast(SummaryPage, self.call("GET", "list", query=filters))

    def all_pages(self, **filters: QueryValue) -> SummaryPage:
        """Return the summaries of all the requests that match, as one page. Besides filters, it takes `sort`."""
        page = self.page(**filters, limit=LARGEST_PAGE)
        # A request that is created meanwhile pushes others onto the next page, so they are kept by name.
        by_name = {row["name"]: row for row in page["result"]}
        offset = 0
        while len(page["result"]) == LARGEST_PAGE:
            offset += LARGEST_PAGE
            page = self.page(**filters, limit=LARGEST_PAGE, offset=offset)
            by_name.update((row["name"], row) for row in page["result"])
        page["result"] = list(by_name.values())
        return page

    def spec(self, name: str) -> SpecJson:
        """Return a request's spec as JSON."""
        spec: SpecJson = self.read(f"spec/{segment(name)}")[0]
        return spec

    def published_spec(self, name: str) -> "PublishedSpec":
        """Return a request's spec as typed objects, checked against its JSON Schema."""
        # The schema libraries are slow to import, and most commands never need them.
        from reqmgr.client.specs import read_spec

        return read_spec(self.spec(name))

    def splitting(self, name: str) -> list[SplittingRow]:
        """Return how each task is split into jobs."""
        return self.read(f"splitting/{segment(name)}")

    def explain(self, name: str, task: str | None = None, field: str | None = None) -> list[Explanation]:
        """Return where values came from: one field, all of one task's, or by default every task's resources."""
        return self.read(f"explain/{segment(name)}", task=task, field=field)

    def warnings(self, name: str) -> list[ProblemRow]:
        """Return the warnings that are true of a request now, with the minor ones last."""
        return self.read(f"warnings/{segment(name)}")

    def history(self, name: str) -> list[HistoryRow]:
        """Return each layer of a request as it was sent, oldest first."""
        return self.read(f"history/{segment(name)}")

    def family(self, name: str) -> list[Relative]:
        """Return the tree of resubmissions and clones that a request is in."""
        return self.read(f"family/{segment(name)}")

    def orphans(self) -> list[str]:
        """Return the completed resubmissions whose parent was closed or cancelled without them."""
        return self.read("orphans")

    def diff(self, before: str, after: str) -> list[ChangeRow]:
        """Return what differs between two requests. Each is given as NAME or NAME@REVISION."""
        return self.read(f"diff/{segment(before)}/{segment(after)}")

    def changes(self, since: str = "0", wait: float = 0) -> tuple[list[ChangedRequest], str]:
        """Return the requests written after a cursor, and the next cursor. Wait up to `wait` seconds for a write."""
        reply = self.call("GET", "changes", query={"since": since, "wait": wait})
        return reply["result"], reply["cursor"]
