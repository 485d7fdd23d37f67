"""Where the pages are."""

from urllib.parse import quote, urlencode

HOME = "/reqmgr2"


def request_url(name: str, *below: str) -> str:
    return "/".join([HOME, "requests", *(quote(part, safe="") for part in (name, *below))])


def with_query(path: str, **query: object) -> str:
    """Empty values are left out, and a list repeats its key."""
    said = urlencode({key: value for key, value in query.items() if value}, doseq=True)
    return f"{path}?{said}" if said else path


def list_url(**query: object) -> str:
    return with_query(f"{HOME}/", **query)
