"""This module says where the pages are."""

from urllib.parse import quote, urlencode

from reqmgr.web.core.routes import DATA

HOME = "/reqmgr2"


def request_url(name: str, *below: str) -> str:
    """Return the address of a request's page, or of a page below it."""
    segments = [quote(part, safe="") for part in (name, *below)]
    return "/".join([HOME, "requests", *segments])


def campaign_url(name: str) -> str:
    """Return the address of a campaign's page."""
    return f"{HOME}/campaigns/{quote(name, safe='')}"


def hold_api_url(kind: str, name: str) -> str:
    """Return the address in the API at which a hold is put and released."""
    return f"{DATA}/hold/{kind}/{quote(name, safe='')}"


def with_query(path: str, **query: object) -> str:
    """Return the path with a query. Empty values are left out, and a list repeats its key."""
    encoded = urlencode({key: value for key, value in query.items() if value}, doseq=True)
    return f"{path}?{encoded}" if encoded else path


def list_url(**query: object) -> str:
    """Return the address of the list of requests, with these filters."""
    return with_query(f"{HOME}/requests", **query)
