"""These are the calls on many families at once, and on the policies of campaigns."""

from collections.abc import Mapping
from typing import Unpack, cast

from reqmgr.client.transport import QueryValue, Transport, WriteOptions, Written, segment
from reqmgr.model.replies.campaigns import ActivityRow, AttentionRow, CampaignRow, PastActRow, PolicyRow, ReportRow


class CampaignCalls(Transport):
    """These are the calls for running a campaign. Their filters are those that find requests."""

    def report(self, **filters: QueryValue) -> ReportRow:
        """Return how far the families that match are, what they have cost, and when they will finish."""
        return cast(ReportRow, self.read("report", **filters)[0])

    def report_by_campaign(self, **filters: QueryValue) -> list[CampaignRow]:
        """Return a report for each campaign of the families that match."""
        return self.read("report", by="campaign", **filters)

    def attention(self, **filters: QueryValue) -> list[AttentionRow]:
        """Return the families that are not moving by themselves. Besides filters, it takes `code`."""
        return self.read("attention", **filters)

    def activity(self, **filters: QueryValue) -> ActivityRow:
        """Return what the jobs of the families that match have done, by hour, by cause of failure and by site."""
        return cast(ActivityRow, self.read("activity", **filters)[0])

    def acts(self, **filters: QueryValue) -> list[PastActRow]:
        """Return what policies have done, newest first. Besides filters, it takes `limit`."""
        return self.read("acts", **filters)

    def policy(self, campaign: str) -> PolicyRow:
        """Return a campaign's policy, with what it would do now."""
        return cast(PolicyRow, self.read(f"policy/{segment(campaign)}")[0])

    def change_policy(self, campaign: str, switches: Mapping[str, bool], **options: Unpack[WriteOptions]) -> Written:
        """Switch acts of a campaign's policy on or off. A dry run lists what the policy would then do."""
        return self.write("PUT", f"policy/{segment(campaign)}", switches, **options)
