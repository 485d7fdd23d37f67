"""These are the calls on configurations and campaigns."""

from collections.abc import Sequence
from typing import Any, Unpack

from reqmgr.client.transport import Fields, Transport, WriteOptions, Written, segment
from reqmgr.model.auxiliary import CAMPAIGNS, CONFIG_TYPES
from reqmgr.model.replies.writes import UploadRow

_CONFIG_CACHE = "/couchdb/reqmgr_config_cache"


class DocumentCalls(Transport):
    """These are the calls on the documents that requests draw on."""

    def upload_configs(self, documents: Sequence[Fields], *, dry_run: bool = False) -> list[UploadRow]:
        """Upload configurations, and return a row for each. A row has `error` if its id was already taken."""
        query = {"dry_run": "true"} if dry_run else None
        return list(self.send("POST", f"{_CONFIG_CACHE}/_bulk_docs", {"docs": documents}, query).json())

    def config(self, config_id: str) -> dict[str, Any]:
        """Return a configuration's document."""
        return dict(self.send("GET", f"{_CONFIG_CACHE}/{segment(config_id)}").json())

    def campaign(self, name: str) -> dict[str, Any]:
        """Return a campaign's document."""
        return dict(self.read(f"campaignconfig/{segment(name)}")[0])

    def campaigns(self) -> dict[str, dict[str, Any]]:
        """Return the document of every campaign, by name."""
        prefix = f"{CONFIG_TYPES[CAMPAIGNS]}_"
        return {document.pop("_id").removeprefix(prefix): document for document in self.read(f"{CAMPAIGNS}/ALL_DOCS")}

    def save_campaign(self, name: str, document: Fields, **options: Unpack[WriteOptions]) -> Written:
        """Create or replace a campaign's document."""
        return self.write("PUT", f"campaignconfig/{segment(name)}", document, **options)
